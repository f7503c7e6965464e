/* One vector of floats, as wide as the instruction set that is being compiled for.
 *
 * Arithmetic and comparisons use C's operators, also with a scalar on one side, and `a * b + c`
 * becomes one fused instruction where there is one. No address needs to be aligned. */
#ifndef CAFFELITE_VECTOR_H
#define CAFFELITE_VECTOR_H

#include <string.h>

#include "simd/kernel.h"

#if defined(ISA_IS_AVX512)
#include <immintrin.h>
#define VEC_LANES 16
#define VEC_REGISTERS 32
#elif defined(ISA_IS_AVX2)
#include <immintrin.h>
#define VEC_LANES 8
#define VEC_REGISTERS 16
#elif defined(ISA_IS_NEON)
#include <arm_neon.h>
#define VEC_LANES 4
#define VEC_REGISTERS 32
#else
#define VEC_LANES 4
#define VEC_REGISTERS 16
#endif

typedef float vec __attribute__((vector_size(4 * VEC_LANES)));
/* Also the result of a comparison: -1 in the lanes where it holds, otherwise 0. */
typedef int32_t ivec __attribute__((vector_size(4 * VEC_LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * VEC_LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * VEC_LANES), aligned(4)));

INLINE vec vec_zero(void) { return (vec){0}; }
INLINE vec vec_splat(float x) { return x - vec_zero(); } /* Unlike x + 0, this keeps -0. */
INLINE vec vec_load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void vec_store(float *to, vec v) { *(unaligned_vec *)to = v; }

/* 0, 1, 2, ... */
INLINE ivec lane_numbers(void)
{
    ivec numbers = {0};
    UNROLL for (int lane = 0; lane < VEC_LANES; lane++) numbers[lane] = lane;
    return numbers;
}

/* vec_load_first and vec_store_first touch only the first `count` floats, 0 <= count <= VEC_LANES.
 * The other lanes load as 0. */
#if defined(ISA_IS_AVX512)

INLINE __mmask16 first_lanes(int64_t count) { return (__mmask16)((1u << count) - 1); }

INLINE vec vec_load_first(const float *from, int64_t count)
{
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void vec_store_first(float *to, vec v, int64_t count)
{
    _mm512_mask_storeu_ps(to, first_lanes(count), v);
}

#elif defined(ISA_IS_AVX2) && !defined(__SANITIZE_ADDRESS__) /* ASan does not see masked loads. */

INLINE vec vec_load_first(const float *from, int64_t count)
{
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < (int32_t)count));
}

/* A masked store takes about 40 micro-operations on AMD's Zen 1 to 3. */
INLINE void vec_store_first(float *to, vec v, int64_t count)
{
    if (count == VEC_LANES) {
        vec_store(to, v);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(v);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(v, 1);
        to += 4;
    }
    if (count & 2) {
        memcpy(to, &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
        to += 2;
    }
    if (count & 1)
        _mm_store_ss(to, rest);
}

#else

INLINE vec vec_load_first(const float *from, int64_t count)
{
    vec v = vec_zero();
    for (int lane = 0; lane < VEC_LANES; lane++)
        if (lane < count)
            v[lane] = from[lane];
    return v;
}

INLINE void vec_store_first(float *to, vec v, int64_t count)
{
    for (int lane = 0; lane < VEC_LANES; lane++)
        if (lane < count)
            to[lane] = v[lane];
}

#endif

/* A whole vector if `left` floats are enough for one, otherwise the first `left`, for left >= 0. */
INLINE vec vec_load_upto(const float *from, int64_t left)
{
    return __builtin_expect(left >= VEC_LANES, 1) ? vec_load(from) : vec_load_first(from, left);
}

INLINE void vec_store_upto(float *to, vec v, int64_t left)
{
    if (__builtin_expect(left >= VEC_LANES, 1))
        vec_store(to, v);
    else
        vec_store_first(to, v, left);
}

/* Lane by lane, mask ? a : b, where `mask` comes from a comparison. */
INLINE vec vec_select(ivec mask, vec a, vec b)
{
#if defined(ISA_IS_AVX2)
    return _mm256_blendv_ps(b, a, (vec)mask);
#else
    return (vec)((mask & (ivec)a) | (~mask & (ivec)b));
#endif
}

/* Lane by lane, mask ? a : 0. */
INLINE vec vec_keep(ivec mask, vec a) { return (vec)(mask & (ivec)a); }

/* a > b ? a : b and a < b ? a : b. So a NaN in `b` comes through, and one in `a` does not:
 * ReLU is vec_max(vec_zero(), x). */
#if defined(ISA_IS_AVX512)
INLINE vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }
#elif defined(ISA_IS_AVX2)
INLINE vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
#else
INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }
#endif

INLINE ivec ivec_max(ivec a, ivec b)
{
#if defined(ISA_IS_AVX512)
    return (ivec)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(ISA_IS_AVX2)
    return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return (ivec)vec_select(a > b, (vec)a, (vec)b);
#endif
}

/* All bits set, which is a NaN, in the lanes where `a` or `b` is a NaN; otherwise 0. */
INLINE vec vec_either_nan(vec a, vec b)
{
#if defined(ISA_IS_AVX2)
    return _mm256_cmp_ps(a, b, _CMP_UNORD_Q);
#elif defined(ISA_IS_AVX512)
    return (vec)_mm512_movm_epi32(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q));
#else
    return (vec)((a != a) | (b != b));
#endif
}

INLINE vec vec_sqrt(vec v)
{
#if defined(ISA_IS_AVX512)
    return _mm512_sqrt_ps(v);
#elif defined(ISA_IS_AVX2)
    return _mm256_sqrt_ps(v);
#elif defined(ISA_IS_NEON)
    return vsqrtq_f32(v);
#else
    UNROLL for (int lane = 0; lane < VEC_LANES; lane++) v[lane] = __builtin_sqrtf(v[lane]);
    return v;
#endif
}

/* The sum of the lanes, pairwise. */
INLINE float vec_sum(vec v)
{
    UNROLL for (int half = VEC_LANES / 2; half; half /= 2)
        UNROLL for (int lane = 0; lane < half; lane++) v[lane] += v[lane + half];
    return v[0];
}

/* min(max(x, 0) + slope * min(x, 0), ceiling); a NaN stays a NaN. */
INLINE vec vec_activate(vec x, vec slope, vec ceiling)
{
    return vec_min(ceiling, vec_max(vec_zero(), x) + slope * vec_min(x, vec_zero()));
}

#endif
