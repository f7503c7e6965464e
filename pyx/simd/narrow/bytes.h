/* Vectors of raw bytes: partial loads and stores, and the shuffles that both element types use. */
#ifndef CAFFELITE_NARROW_BYTES_H
#define CAFFELITE_NARROW_BYTES_H

#include "simd/narrow/narrow.h"
#include "simd/vector.h"

enum { VEC_BYTES = 4 * VEC_LANES };

#if defined(ISA_IS_AVX512)
#define X86(operation) _mm512_##operation
typedef __m512i native;
#elif defined(ISA_IS_AVX2)
#define X86(operation) _mm256_##operation
typedef __m256i native;
#endif

INLINE ivec load_bytes(const void *from)
{
    ivec v;
    memcpy(&v, from, sizeof v);
    return v;
}

/* Four bytes, at any address, in every lane. */
INLINE ivec splat_word(const void *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (ivec){0} + word;
}

/* These touch only the first `count` bytes. `most` is a constant, with 0 < count <= most. */
#if defined(ISA_IS_AVX512) && !defined(__SANITIZE_ADDRESS__) /* ASan does not see masks. */
#define HAS_BYTE_MASKS 1

INLINE uint64_t first_bytes(int64_t count) { return ~UINT64_C(0) >> (64 - count); }

INLINE ivec load_first_bytes(const void *from, int64_t count, int most)
{
    if (most <= 16)
        return (ivec)_mm512_castsi128_si512(_mm_maskz_loadu_epi8(first_bytes(count), from));
    if (most <= 32)
        return (ivec)_mm512_castsi256_si512(_mm256_maskz_loadu_epi8(first_bytes(count), from));
    return (ivec)_mm512_maskz_loadu_epi8(first_bytes(count), from);
}

INLINE void store_first_bytes(void *to, ivec v, int64_t count, int most)
{
    if (most <= 16)
        _mm_mask_storeu_epi8(to, first_bytes(count), _mm512_castsi512_si128((native)v));
    else if (most <= 32)
        _mm256_mask_storeu_epi8(to, first_bytes(count), _mm512_castsi512_si256((native)v));
    else
        _mm512_mask_storeu_epi8(to, first_bytes(count), (native)v);
}

#else
#define HAS_BYTE_MASKS 0

INLINE ivec load_first_bytes(const void *from, int64_t count, int most)
{
    ivec v = {0};
    if (__builtin_expect(count == most, 1)) {
#if defined(ISA_IS_AVX2) /* Through memory, the wider load would wait for the narrower store. */
        if (most == 8)
            return (ivec)_mm256_castsi128_si256(_mm_loadl_epi64(from));
        if (most == 16)
            return (ivec)_mm256_castsi128_si256(_mm_loadu_si128(from));
#endif
        memcpy(&v, from, most);
        return v;
    }
    ivec part = {0};
    memcpy(&part, from, count);
    return part;
}

INLINE void store_first_bytes(void *to, ivec v, int64_t count, int most)
{
    if (__builtin_expect(count == most, 1)) {
        memcpy(to, &v, most);
    } else {
        ivec copy = v; /* So that `v` can stay in a register. */
        memcpy(to, &copy, count);
    }
}

#endif

/* The elements of the lower or upper halves of a and b, alternating. On x86 each 16 bytes are
 * shuffled on their own. */
#ifdef X86
#define ZIP(half, bits, a, b) ((ivec)X86(unpack##half##_epi##bits)((native)(a), (native)(b)))
#else
#define ZIP_lo(bits) vzip1q_u##bits
#define ZIP_hi(bits) vzip2q_u##bits
#define LANES_8 uint8x16_t
#define LANES_16 uint16x8_t
#define ZIP(half, bits, a, b) ((ivec)ZIP_##half(bits)((LANES_##bits)(a), (LANES_##bits)(b)))
#endif

#endif
