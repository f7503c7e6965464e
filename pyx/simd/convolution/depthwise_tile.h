/* The tile of depthwise convolution: a few outputs along a row, by a few vectors of channels. */
#ifndef CAFFELITE_DEPTHWISE_TILE_H
#define CAFFELITE_DEPTHWISE_TILE_H

#include "simd/convolution/epilogue.h"

enum { TILE_PIXELS = 4 };

/* Windows whose rows have code of their own. Neighbouring outputs then share their loads. */
enum { UNROLLED_TAPS = 5, UNROLLED_STRIDE = 2 };

/* Input `index` of each group of `size` channels. With no size, each channel has its input in the
 * same place of a section, which starts at `start`. */
struct member {
    int size, index;
    int64_t start;
};

/* What the lanes of a destination's vector `v` take from a pixel. */
INLINE vec load_inputs(const float *pixel, struct member member, struct destination to, int v)
{
    int64_t channel = to.channel + v * VEC_LANES;
    if (!member.size)
        return vec_load_upto(pixel + member.start + channel, to.columns);
    if (VEC_LANES <= 8 && member.size >= VEC_LANES)
        return vec_splat(pixel[(channel & -member.size) + member.index]);
    vec values = vec_load_upto(pixel + channel, to.columns);
    ivec lanes = (lane_numbers() & -member.size) + member.index;
#if defined(ISA_IS_AVX512)
    return _mm512_permutexvar_ps((__m512i)lanes, values);
#elif defined(ISA_IS_AVX2)
    return _mm256_permutevar8x32_ps(values, (__m256i)lanes);
#else
    return (vec){values[lanes[0]], values[lanes[1]], values[lanes[2]], values[lanes[3]]};
#endif
}

/* Adds one row of taps, whose weights lie `width` apart. `sources` are the pixels under it. */
INLINE void add_unrolled_row(int taps, int stride, int vectors, tile_sums sums,
                             const float *const sources[], struct member member,
                             const float *weights, int64_t width, struct destination to)
{
    vec filter[UNROLLED_TAPS][PANEL_VECTORS];
    UNROLL for (int t = 0; t < taps; t++)
        UNROLL for (int v = 0; v < vectors; v++)
            filter[t][v] = vec_load(weights + t * width + v * VEC_LANES);
    UNROLL for (int i = 0; i < (TILE_PIXELS - 1) * stride + taps; i++)
        UNROLL for (int v = 0; v < vectors; v++) {
            vec value = load_inputs(sources[i], member, to, v);
            UNROLL for (int r = 0; r < TILE_PIXELS; r++)
                if (i - r * stride >= 0 && i - r * stride < taps)
                    sums[r][v] += value * filter[i - r * stride][v];
        }
}

#endif
