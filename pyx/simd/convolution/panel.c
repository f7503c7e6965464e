#include "simd/convolution/panel.h"

#include "simd/convolution/epilogue.h"

enum {
    SHALLOW = 64,    /* Up to this depth, a tile's other instructions hold up its arithmetic. */
    MOST_AT_ONCE = 8 /* Lines to prefetch. With more, the core waits for some to arrive. */
};

/* Has gcc compute from a pointer afresh. It would otherwise keep addresses on the stack during the
 * reduction, and those stores queue behind the last tile's, which wait for memory. */
#define FORGET(pointer) __asm__("" : "+r"(pointer))

/* All the prefetches that `accumulate` would spread over so many steps, with no line twice. */
INLINE void prefetch_at_once(struct lookahead *ahead, int64_t steps)
{
    uintptr_t line = ahead->address;
    ahead->address += steps * PANEL_LINES * ahead->step;
    for (; line < ahead->address; line += CACHE_LINE)
        prefetch_to_l2(line);
}

INLINE void accumulate_shallow(tile_sums sums, const float *const left[], const float *weights,
                               int64_t depth)
{
    if (depth < 1)
        __builtin_unreachable();
    _Pragma("GCC unroll 4") for (int64_t k = 0; k < depth; k++)
        add_step(TILE_ROWS, PANEL_VECTORS, sums, left, k, weights + k * PANEL_WIDTH);
}

INLINE struct destination destination_of(int rows, const struct table *table,
                                         const struct panel *panel, int64_t pixel)
{
    return (struct destination){table->targets + pixel, rows, panel->output, panel->columns};
}

/* Finds one run of each of a tile's pixels, and returns its weights. */
INLINE const float *find_run(int rows, int vectors, const float *left[], const struct table *table,
                             const struct panel *panel, int64_t pixel, int64_t run)
{
    UNROLL for (int r = 0; r < rows; r++)
        left[r] = table->sources[run * table->pixels + pixel + r] + panel->input;
    return panel->weights + table->panel_rows[run] * vectors * VEC_LANES;
}

INLINE void convolve_tile(int rows, int vectors, bool one_run, const struct forward_job *job,
                          const struct table *table, const struct panel *panel, int64_t pixel,
                          struct lookahead *ahead)
{
    FORGET(job);
    FORGET(table);
    FORGET(panel);
    prefetch_destination(rows, vectors, true, job, destination_of(rows, table, panel, pixel));
    tile_sums sums;
    clear_tile(rows, vectors, sums);
    for (int64_t run = 0; run < (one_run ? 1 : table->runs); run++) {
        const float *left[TILE_ROWS];
        const float *weights = find_run(rows, vectors, left, table, panel, pixel, run);
        accumulate(rows, vectors, sums, left, 1, weights, vectors * VEC_LANES, table->run_length,
                   ahead);
    }
    FORGET(job);
    FORGET(table);
    FORGET(panel);
    finish_tile(rows, vectors, sums, job, destination_of(rows, table, panel, pixel));
}

INLINE void convolve_shallow_tile(const struct forward_job *job, const struct table *table,
                                  const struct panel *panel, int64_t pixel, struct lookahead *ahead)
{
    struct destination to = destination_of(TILE_ROWS, table, panel, pixel);
    prefetch_destination(TILE_ROWS, PANEL_VECTORS, job->epilogue.residual.data, job, to);
    prefetch_at_once(ahead, table->runs * table->run_length);
    tile_sums sums;
    clear_tile(TILE_ROWS, PANEL_VECTORS, sums);
    for (int64_t run = 0; run < table->runs; run++) {
        const float *left[TILE_ROWS];
        const float *weights = find_run(TILE_ROWS, PANEL_VECTORS, left, table, panel, pixel, run);
        accumulate_shallow(sums, left, weights, table->run_length);
    }
    FORGET(to.pixels);
    finish_tile(TILE_ROWS, PANEL_VECTORS, sums, job, to);
}

/* The commonest shallow layer: one group, with a shift and a ReLU. */
static bool is_plain(const struct forward_job *job)
{
    const struct epilogue *epilogue = &job->epilogue;
    return job->correlation.groups == 1 && epilogue->scale && !epilogue->residual.data &&
           epilogue->activation == ACTIVATION_RELU;
}

/* The tiles of full size, which come first; returns their pixels. It works on copies, which the
 * compiler can keep in registers, or replace by what is known of them. */
INLINE int64_t shallow_tiles_as(bool plain, const struct forward_job *shared, struct table table,
                                struct panel panel, struct lookahead *ahead)
{
    struct forward_job job;
    job.correlation.output = shared->correlation.output;
    job.epilogue = shared->epilogue;
    panel.columns = PANEL_WIDTH;
    if (table.runs < 1 || (plain && !job.epilogue.scale) ||
        job.epilogue.activation == ACTIVATION_FORMULA)
        __builtin_unreachable();
    if (plain) {
        panel.input = 0;
        job.epilogue.residual.data = NULL;
        job.epilogue.activation = ACTIVATION_RELU;
    }
    struct lookahead moving = *ahead;
    int64_t pixel = 0;
    for (; tile_rows(table.pixels - pixel) == TILE_ROWS; pixel += TILE_ROWS)
        convolve_shallow_tile(&job, &table, &panel, pixel, &moving);
    *ahead = moving;
    return pixel;
}

static __attribute__((noinline)) int64_t shallow_tiles(const struct forward_job *job,
                                                       const struct table *table,
                                                       const struct panel *panel,
                                                       struct lookahead *ahead)
{
    return is_plain(job) ? shallow_tiles_as(true, job, *table, *panel, ahead)
                         : shallow_tiles_as(false, job, *table, *panel, ahead);
}

/* The same for a deep 1x1 window. On its own, this loop has the registers to itself. */
static __attribute__((noinline)) int64_t one_run_tiles(const struct forward_job *job,
                                                       const struct table *table,
                                                       const struct panel *panel,
                                                       struct lookahead *ahead)
{
    struct lookahead moving = *ahead;
    int64_t pixel = 0;
    for (; tile_rows(table->pixels - pixel) == TILE_ROWS; pixel += TILE_ROWS)
        convolve_tile(TILE_ROWS, PANEL_VECTORS, true, job, table, panel, pixel, &moving);
    *ahead = moving;
    return pixel;
}

INLINE void convolve_tiles(int vectors, const struct forward_job *job, const struct table *table,
                           const struct panel *panel, int64_t pixel, struct lookahead *ahead)
{
    for (int64_t rows; pixel < table->pixels; pixel += rows) {
        rows = tile_rows(table->pixels - pixel);
        WITH_ROWS(rows, convolve_tile, vectors, false, job, table, panel, pixel, ahead)
    }
}

void KERNEL(convolve_panel)(const struct forward_job *job, const struct table *table,
                            const struct panel *panel, struct lookahead *ahead)
{
    int64_t depth = table->runs * table->run_length, done = 0;
    bool shallow =
        depth > 0 && depth <= SHALLOW && depth * ahead->step <= MOST_AT_ONCE * CACHE_LINE;
    shallow &= job->epilogue.activation != ACTIVATION_FORMULA;
    if (panel->columns == PANEL_WIDTH && (shallow || table->runs == 1))
        done = (shallow ? shallow_tiles : one_run_tiles)(job, table, panel, ahead);
    struct lookahead moving = *ahead; /* A local can stay in a register. */
    WITH_VECTORS(panel_vectors(panel->columns), convolve_tiles, job, table, panel, done, &moving)
    *ahead = moving;
}
