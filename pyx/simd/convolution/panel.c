#include "simd/convolution/panel.h"

#include "simd/convolution/epilogue.h"

enum {
    SHALLOW = 64,    /* Up to this depth, a full tile's other instructions hold up its sums. */
    MOST_AT_ONCE = 8 /* Lines to prefetch. With more, the core waits for some to arrive. */
};

/* Has gcc compute from a pointer afresh. It would otherwise keep addresses on the stack during the
 * reduction, and those stores queue behind the last tile's, which wait for memory. */
#define FORGET(pointer) __asm__("" : "+r"(pointer))

INLINE int row_lines(int vectors) { return ceil_div(vectors * VEC_LANES, LINE_FLOATS); }

/* All the prefetches that `accumulate` would spread over so many steps, with no line twice. */
INLINE void prefetch_at_once(int vectors, struct lookahead *ahead, int64_t steps)
{
    uintptr_t line = ahead->address;
    ahead->address += steps * row_lines(vectors) * ahead->step;
    for (; line < ahead->address; line += CACHE_LINE)
        prefetch_to_l2(line);
}

INLINE void accumulate_shallow(int vectors, tile_sums sums, const float *const left[],
                               const float *weights, int64_t depth)
{
    if (depth < 1)
        __builtin_unreachable();
    _Pragma("GCC unroll 4") for (int64_t k = 0; k < depth; k++)
        add_step(TILE_ROWS, vectors, sums, left, k, weights + k * vectors * VEC_LANES);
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

INLINE void convolve_shallow_tile(int vectors, const struct forward_job *job,
                                  const struct table *table, const struct panel *panel,
                                  int64_t pixel, struct lookahead *ahead)
{
    struct destination to = destination_of(TILE_ROWS, table, panel, pixel);
    prefetch_destination(TILE_ROWS, vectors, job->epilogue.residual.data, job, to);
    prefetch_at_once(vectors, ahead, table->runs * table->run_length);
    tile_sums sums;
    clear_tile(TILE_ROWS, vectors, sums);
    for (int64_t run = 0; run < table->runs; run++) {
        const float *left[TILE_ROWS];
        const float *weights = find_run(TILE_ROWS, vectors, left, table, panel, pixel, run);
        accumulate_shallow(vectors, sums, left, weights, table->run_length);
    }
    FORGET(to.pixels);
    finish_tile(TILE_ROWS, vectors, sums, job, to);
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
INLINE int64_t shallow_tiles_as(int vectors, bool plain, const struct forward_job *shared,
                                struct table table, struct panel panel, struct lookahead *ahead)
{
    struct forward_job job;
    job.correlation.output = shared->correlation.output;
    job.epilogue = shared->epilogue;
    if (plain)
        panel.columns = vectors * VEC_LANES;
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
        convolve_shallow_tile(vectors, &job, &table, &panel, pixel, &moving);
    *ahead = moving;
    return pixel;
}

INLINE void shallow_tiles_of(int vectors, int64_t *done, const struct forward_job *job,
                             const struct table *table, const struct panel *panel,
                             struct lookahead *ahead)
{
    *done = is_plain(job) && panel->columns == vectors * VEC_LANES
                ? shallow_tiles_as(vectors, true, job, *table, *panel, ahead)
                : shallow_tiles_as(vectors, false, job, *table, *panel, ahead);
}

static __attribute__((noinline)) int64_t shallow_tiles(const struct forward_job *job,
                                                       const struct table *table,
                                                       const struct panel *panel,
                                                       struct lookahead *ahead)
{
    int64_t done = 0;
    WITH_VECTORS(panel_vectors(panel->columns), shallow_tiles_of, &done, job, table, panel, ahead)
    return done;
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
    int vectors = panel_vectors(panel->columns);
    bool shallow = depth > 0 && depth * vectors <= SHALLOW * PANEL_VECTORS &&
                   depth * vectors * ahead->step <= MOST_AT_ONCE * PANEL_VECTORS * CACHE_LINE;
    shallow &= job->epilogue.activation != ACTIVATION_FORMULA;
    if (shallow || (panel->columns == PANEL_WIDTH && table->runs == 1))
        done = (shallow ? shallow_tiles : one_run_tiles)(job, table, panel, ahead);
    struct lookahead moving = *ahead; /* A local can stay in a register. */
    WITH_VECTORS(vectors, convolve_tiles, job, table, panel, done, &moving)
    *ahead = moving;
}
