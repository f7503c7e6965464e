/* The micro-kernel. A tile of sums, some pixels by one panel, stays in registers from the first
 * word of its patches to the store. Each step broadcasts one word per pixel. */
#include <math.h>

#include "simd/narrow/kernels.h"

enum { SHORT_ROWS = 2 }; /* Of the tiles that finish a task, and of InnerProduct at batch 1. */

enum { STREAM_AHEAD = 3072 };

typedef sum_vec tile_sums[TILE_ROWS][PANEL_VECTORS];

/* The commonest epilogues never leave the registers. */
enum finish { NARROW, NARROW_WITH_RESIDUAL, AS_FLOATS, IN_MEMORY };

/* All that the tiles of one panel share. */
struct strip {
    vec scale[PANEL_VECTORS], shift[PANEL_VECTORS], residual_scale[PANEL_VECTORS], floor;
    const struct narrow_convolution *job;
    struct panel panel;
    struct pixels pixels;
    int64_t words, group_offset;
    char *output;
    const char *residual;
    int64_t output_step, residual_step;
    uintptr_t ahead; /* Where prefetching has got to. It may run past the end of the weights. */
    int64_t ahead_step;
    enum finish finish;
};

INLINE void prefetch_to_l2(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }

INLINE void accumulate(int rows, int vectors, tile_sums sums, struct strip *s, int64_t pixel)
{
    const char *patches[TILE_ROWS], *weights = s->panel.weights;
    UNROLL for (int r = 0; r < rows; r++) {
        /* The last tile may have one row too many. */
        int64_t index = r + 1 < rows ? pixel + r : min64(pixel + r, s->pixels.count - 1);
        patches[r] = s->pixels.patches[index] + s->group_offset;
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = (sum_vec){0};
    }
    const int32_t *offset = s->job->offsets, *end = offset + s->words;
    uintptr_t ahead = s->ahead, ahead_step = s->ahead_step;
    do {
        ivec row[PANEL_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) row[v] = load_bytes(weights + v * VEC_BYTES);
        if (rows > SHORT_ROWS)
            prefetch_to_l2(ahead);
        else /* As a rule this is an InnerProduct, which waits for nothing but its weights. */
            UNROLL for (int i = 0; i < vectors * VEC_BYTES; i += CACHE_LINE)
                prefetch_to_l2((uintptr_t)weights + STREAM_AHEAD + i);
        int64_t at = *offset;
        UNROLL for (int r = 0; r < rows; r++) {
            ivec x = centred(splat_word(patches[r] + at));
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = dot(sums[r][v], x, row[v]);
        }
        weights += vectors * VEC_BYTES;
        ahead += ahead_step;
    } while (++offset < end);
    s->ahead = ahead;
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++) PIN(sums[r][v]);
}

INLINE void finish_narrow(int rows, int vectors, bool residual, tile_sums sums,
                                const struct strip *s, int64_t pixel)
{
    int64_t columns = HAS_BYTE_MASKS ? s->panel.columns : vectors * VEC_LANES;
    int64_t output_step = s->output_step, residual_step = s->residual_step;
    char *to = s->output + pixel * output_step;
    const char *added = residual ? s->residual + pixel * residual_step : NULL;
    UNROLL for (int r = 0; r < rows; r++) {
        vec values[PANEL_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) {
            values[v] = sum_as_floats(sums[r][v]) * s->scale[v] + s->shift[v];
            if (residual) {
                const char *from = added + r * residual_step + v * VEC_LANES * ELEMENT_BYTES;
                int64_t count = v + 1 < vectors ? VEC_LANES : columns - v * VEC_LANES;
                values[v] += load_narrow(from, count) * s->residual_scale[v];
            }
            if (!IS_INT8) /* Bytes are clipped at zero anyway. */
                values[v] = vec_max(s->floor, values[v]);
        }
        store_narrow(vectors, to + r * output_step, values, columns);
    }
}

INLINE void finish_as_floats(int rows, int vectors, tile_sums sums, const struct strip *s,
                             int64_t pixel)
{
    int64_t columns = HAS_BYTE_MASKS ? s->panel.columns : vectors * VEC_LANES;
    int64_t output_step = s->output_step;
    char *to = s->output + pixel * output_step;
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++) {
            vec value = vec_max(s->floor, sum_as_floats(sums[r][v]) * s->scale[v] + s->shift[v]);
            int64_t count = v + 1 < vectors ? VEC_LANES : columns - v * VEC_LANES;
            store_first_bytes(to + r * output_step + v * VEC_BYTES, (ivec)value, 4 * count, VEC_BYTES);
        }
}

INLINE void finish_in_memory(int rows, int vectors, tile_sums sums, const struct strip *s,
                             int64_t pixel)
{
    vec spilled[TILE_ROWS][PANEL_VECTORS];
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++) spilled[r][v] = sum_as_floats(sums[r][v]);
    struct sums all = {(const float *)spilled, s->pixels.first + pixel,
                       min64(rows, s->pixels.count - pixel), s->panel.channel,
                       s->panel.columns, PANEL_WIDTH};
    KERNEL(finish_sums)(&s->job->epilogue, &s->job->output, &all);
}

INLINE void convolve_tile(int rows, int vectors, struct strip *s, int64_t pixel)
{
    tile_sums sums;
    accumulate(rows, vectors, sums, s, pixel);
    if (s->finish == IN_MEMORY || pixel + rows > s->pixels.count)
        finish_in_memory(rows, vectors, sums, s, pixel);
    else if (s->finish == NARROW)
        finish_narrow(rows, vectors, false, sums, s, pixel);
    else if (s->finish == NARROW_WITH_RESIDUAL)
        finish_narrow(rows, vectors, true, sums, s, pixel);
    else
        finish_as_floats(rows, vectors, sums, s, pixel);
}

INLINE void convolve_tiles(int vectors, struct strip *s)
{
    int64_t pixel = 0, count = s->pixels.count;
    for (; pixel + TILE_ROWS <= count + 1; pixel += TILE_ROWS)
        convolve_tile(TILE_ROWS, vectors, s, pixel);
    for (; pixel < count; pixel += SHORT_ROWS)
        convolve_tile(SHORT_ROWS, vectors, s, pixel);
}

#define TILES_OF(vectors)                                                                          \
    static __attribute__((noinline)) void tiles_of_##vectors(struct strip *s)                      \
    {                                                                                              \
        if (vectors <= PANEL_VECTORS)                                                              \
            convolve_tiles(vectors, s);                                                            \
    }
TILES_OF(1) TILES_OF(2) TILES_OF(3) TILES_OF(4)

static enum finish finish_for(const struct narrow_convolution *job, int64_t columns)
{
    const struct tensor *residual = &job->epilogue.residual;
    if (job->epilogue.activation == LEAKY || (!HAS_BYTE_MASKS && columns % VEC_LANES))
        return IN_MEMORY;
    if (residual->data)
        return residual->narrow && job->output.narrow ? NARROW_WITH_RESIDUAL : IN_MEMORY;
    return job->output.narrow ? NARROW : AS_FLOATS;
}

static void load_epilogue(struct strip *s)
{
    const struct narrow_epilogue *e = &s->job->epilogue;
    const struct tensor *output = &s->job->output, *residual = &e->residual;
    s->finish = finish_for(s->job, s->panel.columns);
    s->output = address_in(output, s->pixels.first, s->panel.channel);
    s->output_step = output->pixel_step;
    s->residual = residual->data ? address_in(residual, s->pixels.first, s->panel.channel) : NULL;
    s->residual_step = residual->pixel_step;
    s->floor = vec_splat(e->activation == RECTIFIED ? 0 : -INFINITY);
    for (int v = 0; v * VEC_LANES < s->panel.columns; v++) {
        int64_t c = s->panel.channel + v * VEC_LANES, left = s->panel.columns - v * VEC_LANES;
        s->scale[v] = vec_load_upto(e->scale + c, left);
        s->shift[v] = vec_load_upto(e->shift + c, left);
        if (s->residual)
            s->residual_scale[v] = vec_load_upto(e->residual_scale + c, left);
    }
}

void KERNEL(convolve_panel)(const struct narrow_convolution *job, struct panel panel,
                            const struct pixels *pixels, const char *next)
{
    struct strip s;
    s.job = job;
    s.panel = panel;
    s.pixels = *pixels;
    s.words = filter_words(&job->filters);
    s.group_offset = panel.group * job->filters.inputs * ELEMENT_BYTES;
    /* At this pace the next panel has arrived when this one is done. */
    int64_t pace = ceil_div(PANEL_WIDTH * 4, ceil_div(pixels->count, TILE_ROWS));
    s.ahead = (uintptr_t)(next ? next : panel.weights);
    s.ahead_step = next ? min64(pace, CACHE_LINE) : 0;
    load_epilogue(&s);
    static void (*const tiles[])(struct strip *) = {tiles_of_1, tiles_of_2, tiles_of_3, tiles_of_4};
    tiles[(panel.columns - 1) / VEC_LANES](&s);
}
