/* How a tile of finished sums passes through the epilogue and into the output image. */
#ifndef CAFFELITE_EPILOGUE_H
#define CAFFELITE_EPILOGUE_H

#include "simd/convolution/tile.h"

/* Where a tile goes: row r to output pixel pixels[r], as `columns` channels from `channel` on.
 * Rows past `rows` are dropped. */
struct destination {
    const int64_t *pixels;
    int64_t rows, channel, columns;
};

INLINE void apply_affine(int rows, int vectors, tile_sums sums, const struct epilogue *epilogue,
                         struct destination to)
{
    UNROLL for (int v = 0; v < vectors; v++) {
        int64_t channel = to.channel + v * VEC_LANES, left = to.columns - v * VEC_LANES;
        vec scale = vec_load_upto(epilogue->scale + channel, left);
        vec shift = vec_load_upto(epilogue->shift + channel, left);
        UNROLL for (int r = 0; r < rows; r++) sums[r][v] = sums[r][v] * scale + shift;
    }
}

INLINE void apply_residual(int rows, int vectors, tile_sums sums, const struct image *residual,
                           struct destination to)
{
    UNROLL for (int r = 0; r < rows; r++) {
        if (r >= to.rows)
            break;
        const float *from = residual->data + to.pixels[r] * residual->stride + to.channel;
        UNROLL for (int v = 0; v < vectors; v++)
            sums[r][v] += vec_load_upto(from + v * VEC_LANES, to.columns - v * VEC_LANES);
    }
}

INLINE void apply_activation(int rows, int vectors, tile_sums sums,
                             const struct epilogue *epilogue, struct destination to)
{
    if (epilogue->activation == ACTIVATION_RELU) {
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vec_max(vec_zero(), sums[r][v]);
    } else if (epilogue->activation == ACTIVATION_GENERAL) {
        UNROLL for (int v = 0; v < vectors; v++) {
            const float *slopes = epilogue->slope + to.channel + v * VEC_LANES;
            vec slope = vec_load_upto(slopes, to.columns - v * VEC_LANES);
            UNROLL for (int r = 0; r < rows; r++)
                sums[r][v] = vec_activate(sums[r][v], slope, vec_splat(epilogue->ceiling));
        }
    }
}

/* The epilogue of one vector of channels, as a local. A loop over tiles can keep it in registers,
 * where it would have to load a job's again after every store. */
struct held_epilogue {
    vec scale, shift, slope, ceiling;
    enum activation activation;
};

INLINE struct held_epilogue hold_epilogue(const struct epilogue *epilogue, int64_t channel,
                                          int64_t left)
{
    return (struct held_epilogue){
        epilogue->scale ? vec_load_upto(epilogue->scale + channel, left) : vec_splat(1),
        epilogue->scale ? vec_load_upto(epilogue->shift + channel, left) : -vec_zero(),
        epilogue->slope ? vec_load_upto(epilogue->slope + channel, left) : vec_zero(),
        vec_splat(epilogue->ceiling),
        epilogue->activation,
    };
}

/* To a tile of one vector. It leaves out any residual or formula. */
INLINE void apply_held(int rows, tile_sums sums, const struct held_epilogue *held)
{
    UNROLL for (int r = 0; r < rows; r++) sums[r][0] = sums[r][0] * held->scale + held->shift;
    if (held->activation == ACTIVATION_RELU) {
        UNROLL for (int r = 0; r < rows; r++) sums[r][0] = vec_max(vec_zero(), sums[r][0]);
    } else if (held->activation == ACTIVATION_GENERAL) {
        UNROLL for (int r = 0; r < rows; r++)
            sums[r][0] = vec_activate(sums[r][0], held->slope, held->ceiling);
    }
}

INLINE int64_t channel_offset(const struct epilogue *epilogue, uint64_t channel)
{
    return channel + channel / PANEL_WIDTH * epilogue->panel_gap;
}

INLINE void finish_columns(int rows, int vectors, tile_sums sums, const struct forward_job *job,
                           struct destination to)
{
    const struct epilogue *epilogue = &job->epilogue;
    if (epilogue->scale)
        apply_affine(rows, vectors, sums, epilogue, to);
    if (epilogue->residual.data)
        apply_residual(rows, vectors, sums, &epilogue->residual, to);
    apply_activation(rows, vectors, sums, epilogue, to);

    float *output = job->correlation.output.data + channel_offset(epilogue, to.channel);
    int64_t stride = job->correlation.output.stride;
    UNROLL for (int r = 0; r < rows; r++) {
        if (r >= to.rows)
            break;
        float *pixel = output + to.pixels[r] * stride;
        UNROLL for (int v = 0; v < vectors; v++)
            vec_store_upto(pixel + v * VEC_LANES, sums[r][v], to.columns - v * VEC_LANES);
    }
}

/* The sums are [row][vector]. Out of line, which keeps the common case small. */
void KERNEL(finish_formula)(vec sums[], int vectors, const struct forward_job *job,
                            const struct destination *to);

/* To the first pixels of an output that is scratch, whose pixels are whole, aligned vectors. */
void KERNEL(apply_formula_in_place)(const struct forward_job *job, int64_t pixels);

/* For sums that lie in the output already. */
void KERNEL(finish_in_place)(const struct forward_job *job, struct range pixels);

/* Only the last vector may be partly outside the destination's columns. */
INLINE void finish_tile(int rows, int vectors, tile_sums sums, const struct forward_job *job,
                        struct destination to)
{
    if (__builtin_expect(job->epilogue.activation == ACTIVATION_FORMULA, 0)) {
        vec spilled[TILE_ROWS * PANEL_VECTORS]; /* Copies: the originals can stay in registers. */
        struct destination spilled_to = to;
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++) spilled[r * vectors + v] = sums[r][v];
        KERNEL(finish_formula)(spilled, vectors, job, &spilled_to);
        return;
    }
    if (to.columns <= (vectors - 1) * VEC_LANES)
        __builtin_unreachable();
    finish_columns(rows, vectors, sums, job, to);
}

INLINE void prefetch_pixels(int rows, int vectors, bool further, const struct image *image,
                            struct destination to)
{
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int i = 0; i < vectors * VEC_LANES; i += LINE_FLOATS) {
            int64_t index = to.pixels[r] * image->stride + to.channel + i;
            prefetch(image->data, index);
            if (further)
                prefetch_to_l2((uintptr_t)image->data + (index + PANEL_WIDTH) * sizeof(float));
        }
}

/* Asks for the lines that finish_tile will touch, so that they arrive during the reduction. From
 * memory they take longer than that, so it can ask `further`, for those of the next panel too. */
INLINE void prefetch_destination(int rows, int vectors, bool further, const struct forward_job *job,
                                 struct destination to)
{
    if (!job->epilogue.panel_gap) /* Otherwise it is scratch, and in cache. */
        prefetch_pixels(rows, vectors, further, &job->correlation.output, to);
    if (job->epilogue.residual.data)
        prefetch_pixels(rows, vectors, further, &job->epilogue.residual, to);
}

#endif
