/* bfloat16 times bfloat16, summed in float32. element.h says what each function is for.
 * Without an instruction for it, both are widened in registers, which saves only memory traffic. */
#ifndef CAFFELITE_NARROW_BFLOAT16_H
#define CAFFELITE_NARROW_BFLOAT16_H

#include "simd/narrow/bytes.h"

typedef uint16_t element;
typedef vec sum_vec;
typedef int16_t halves __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t unsigned_halves __attribute__((vector_size(VEC_BYTES)));
#define WORD_ELEMENTS 2
#define CENTRE 0
#define PAIR_LIMIT 0

INLINE ivec centred(ivec x) { return x; }

INLINE sum_vec dot(sum_vec sum, ivec x, ivec weights)
{
#if defined(VARIANT_HAS_DOT) /* gcc surrounds the intrinsic with copies of the sums. */
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(weights));
    return sum;
#else
    sum += (vec)((uvec)x & 0xffff0000) * (vec)((uvec)weights & 0xffff0000);
    return sum + (vec)((uvec)x << 16) * (vec)((uvec)weights << 16);
#endif
}

INLINE vec sum_as_floats(sum_vec sum) { return sum; }

INLINE vec widen(ivec v)
{
#if defined(ISA_IS_AVX512)
    return (vec)((uvec)_mm512_cvtepu16_epi32(_mm512_castsi512_si256((native)v)) << 16);
#elif defined(ISA_IS_AVX2)
    return (vec)((uvec)_mm256_cvtepu16_epi32(_mm256_castsi256_si128((native)v)) << 16);
#else
    return (vec)vshll_n_u16(vget_low_u16((uint16x8_t)v), 16);
#endif
}

INLINE vec within_range(vec v) { return v; }

INLINE void interleave(const ivec taps[2], ivec words[2])
{
    words[0] = ZIP(lo, 16, taps[0], taps[1]);
    words[1] = ZIP(hi, 16, taps[0], taps[1]);
}

#if defined(VARIANT_HAS_DOT)

INLINE ivec round_in_order(const vec v[2]) { return (ivec)_mm512_cvtne2ps_pbh(v[1], v[0]); }

INLINE ivec round_interleaved(const vec v[2])
{
    native from = _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
    return (ivec)_mm512_permutexvar_epi64(from, (native)round_in_order(v));
}

#else

/* In the lower half of each lane. Rounding a NaN could carry it over into a number. */
INLINE uvec rounded(vec v)
{
    uvec bits = (uvec)v, nearest = bits + 0x7fff + (bits >> 16 & 1);
    return (uvec)vec_select(v != v, (vec)(bits | 0x400000), (vec)nearest) >> 16;
}

INLINE ivec round_interleaved(const vec v[2])
{
#ifdef X86
    return (ivec)X86(packus_epi32)((native)rounded(v[0]), (native)rounded(v[1]));
#else
    return (ivec)vuzp1q_u16((uint16x8_t)rounded(v[0]), (uint16x8_t)rounded(v[1]));
#endif
}

INLINE ivec round_in_order(const vec v[2])
{
#ifdef X86
    return (ivec)_mm256_permute4x64_epi64((native)round_interleaved(v), 0xd8);
#else
    return round_interleaved(v);
#endif
}

#endif

/* Compared as integers, positive numbers keep their order, and negative ones reverse it. */
struct maximum {
    halves signed_most;
    unsigned_halves least, most;
};

INLINE struct maximum maximum_of(ivec x)
{
    return (struct maximum){(halves)x, (unsigned_halves)x, (unsigned_halves)x};
}

INLINE struct maximum raise_maximum(struct maximum m, ivec x)
{
#ifdef X86
    return (struct maximum){(halves)X86(max_epi16)((native)m.signed_most, (native)x),
                            (unsigned_halves)X86(min_epu16)((native)m.least, (native)x),
                            (unsigned_halves)X86(max_epu16)((native)m.most, (native)x)};
#else
    return (struct maximum){(halves)vmaxq_s16((int16x8_t)m.signed_most, (int16x8_t)x),
                            (unsigned_halves)vminq_u16((uint16x8_t)m.least, (uint16x8_t)x),
                            (unsigned_halves)vmaxq_u16((uint16x8_t)m.most, (uint16x8_t)x)};
#endif
}

INLINE ivec maximum_elements(struct maximum m)
{
    halves all_negative = m.signed_most >> 15, negative_nan = m.most > 0xff80;
    halves number = (all_negative & (halves)m.least) | (~all_negative & m.signed_most);
    return (ivec)(number | negative_nan);
}

#endif
