/* Unsigned bytes times signed bytes, summed exactly in 32 bits. element.h says what each is for. */
#ifndef CAFFELITE_NARROW_INT8_H
#define CAFFELITE_NARROW_INT8_H

#include "simd/narrow/bytes.h"

typedef uint8_t element;
typedef ivec sum_vec;
#define WORD_ELEMENTS 4

#if defined(ISA_IS_NEON)
#define CENTRE 128 /* Arm multiplies bytes of one signedness only. */
#else
#define CENTRE 0
#endif

#if defined(ISA_IS_AVX2) && !defined(VARIANT_HAS_DOT)
#define PAIR_LIMIT 128 /* vpmaddubsw saturates at 32,767, and 255 * 128 is less. */
#else
#define PAIR_LIMIT 254
#endif

INLINE ivec centred(ivec x) { return CENTRE ? x ^ (int32_t)0x80808080 : x; }

/* In assembly, since gcc surrounds the intrinsics with copies of the sums. */
INLINE sum_vec dot(sum_vec sum, ivec x, ivec weights)
{
#if defined(ISA_IS_AVX512)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(weights));
#elif defined(ISA_IS_AVX2) && defined(VARIANT_HAS_DOT) && defined(BUILD_EMULATES_AVXVNNI)
    for (int shift = 0; shift < 32; shift += 8)
        sum += (x >> shift & 255) * ((ivec)((uvec)weights << (24 - shift)) >> 24);
#elif defined(ISA_IS_AVX2) && defined(VARIANT_HAS_DOT)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(weights));
#elif defined(ISA_IS_AVX2)
    native pairs = _mm256_maddubs_epi16((native)x, (native)weights);
    native fours = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(fours));
#elif defined(VARIANT_HAS_DOT)
    sum = (sum_vec)vdotq_s32((int32x4_t)sum, (int8x16_t)x, (int8x16_t)weights);
#else
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)x), vget_low_s8((int8x16_t)weights));
    int16x8_t high = vmull_high_s8((int8x16_t)x, (int8x16_t)weights);
    sum = (sum_vec)vpadalq_s16((int32x4_t)sum, vpaddq_s16(low, high));
#endif
    return sum;
}

INLINE vec sum_as_floats(sum_vec sum) { return __builtin_convertvector(sum, vec); }

INLINE vec widen(ivec v)
{
#if defined(ISA_IS_AVX512)
    return sum_as_floats((ivec)_mm512_cvtepu8_epi32(_mm512_castsi512_si128((native)v)));
#elif defined(ISA_IS_AVX2)
    return sum_as_floats((ivec)_mm256_cvtepu8_epi32(_mm256_castsi256_si128((native)v)));
#else
    return sum_as_floats((ivec)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)v)))));
#endif
}

INLINE vec within_range(vec v) { return vec_min(v, vec_splat(255)); }

INLINE void interleave(const ivec taps[4], ivec words[4])
{
    ivec low = ZIP(lo, 8, taps[0], taps[1]), high = ZIP(hi, 8, taps[0], taps[1]);
    ivec next_low = ZIP(lo, 8, taps[2], taps[3]), next_high = ZIP(hi, 8, taps[2], taps[3]);
    words[0] = ZIP(lo, 16, low, next_low);
    words[1] = ZIP(hi, 16, low, next_low);
    words[2] = ZIP(lo, 16, high, next_high);
    words[3] = ZIP(hi, 16, high, next_high);
}

INLINE ivec round_interleaved(const vec v[4])
{
#ifdef X86
    native low = X86(packs_epi32)(X86(cvtps_epi32)(v[0]), X86(cvtps_epi32)(v[1]));
    native high = X86(packs_epi32)(X86(cvtps_epi32)(v[2]), X86(cvtps_epi32)(v[3]));
    return (ivec)X86(packus_epi16)(low, high);
#else
    int16x8_t low = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(v[0])), vcvtnq_s32_f32(v[1]));
    int16x8_t high = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(v[2])), vcvtnq_s32_f32(v[3]));
    return (ivec)vqmovun_high_s16(vqmovun_s16(low), high);
#endif
}

INLINE ivec round_in_order(const vec v[4])
{
    ivec bytes = round_interleaved(v);
    UNUSED ivec lane = lane_numbers(), from = lane % (VEC_LANES / 4) * 4 + lane / (VEC_LANES / 4);
#if defined(ISA_IS_AVX512)
    return (ivec)_mm512_permutexvar_epi32((native)from, (native)bytes);
#elif defined(ISA_IS_AVX2)
    return (ivec)_mm256_permutevar8x32_epi32((native)bytes, (native)from);
#else
    return bytes;
#endif
}

struct maximum {
    ivec bytes;
};

INLINE struct maximum maximum_of(ivec x) { return (struct maximum){x}; }
INLINE ivec maximum_elements(struct maximum m) { return m.bytes; }

INLINE struct maximum raise_maximum(struct maximum m, ivec x)
{
#ifdef X86
    return maximum_of((ivec)X86(max_epu8)((native)m.bytes, (native)x));
#else
    return maximum_of((ivec)vmaxq_u8((uint8x16_t)m.bytes, (uint8x16_t)x));
#endif
}

#endif
