/* The tile of depthwise convolution: a few outputs along a row, by a few vectors of channels. */
#ifndef CAFFELITE_DEPTHWISE_TILE_H
#define CAFFELITE_DEPTHWISE_TILE_H

#include "simd/convolution/epilogue.h"

enum { TILE_PIXELS = 4 };

/* Windows whose rows have code of their own. Neighbouring outputs then share their loads. */
enum { UNROLLED_TAPS = 5, UNROLLED_STRIDE = 2 };

/* Adds one row of taps, whose weights lie `width` apart. `sources` are the pixels under it. */
INLINE void add_unrolled_row(int taps, int stride, int vectors, tile_sums sums,
                             const float *const sources[], const float *weights, int64_t width,
                             struct destination to)
{
    vec filter[UNROLLED_TAPS][PANEL_VECTORS];
    UNROLL for (int t = 0; t < taps; t++)
        UNROLL for (int v = 0; v < vectors; v++)
            filter[t][v] = vec_load(weights + t * width + v * VEC_LANES);
    UNROLL for (int i = 0; i < (TILE_PIXELS - 1) * stride + taps; i++)
        UNROLL for (int v = 0; v < vectors; v++) {
            vec value = vec_load_upto(sources[i] + to.channel + v * VEC_LANES, to.columns);
            UNROLL for (int r = 0; r < TILE_PIXELS; r++)
                if (i - r * stride >= 0 && i - r * stride < taps)
                    sums[r][v] += value * filter[i - r * stride][v];
        }
}

#endif
