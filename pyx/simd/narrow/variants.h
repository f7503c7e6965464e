/* The variants that were built, slowest first, and the features that each needs. */
#ifndef CAFFELITE_NARROW_VARIANTS_H
#define CAFFELITE_NARROW_VARIANTS_H

#include "simd/narrow/narrow.h"

struct variant_row {
    const char *name;
    unsigned features;
    const struct narrow_variant *kernels;
};

extern const struct narrow_variant variant_int8_avx2, variant_int8_avxvnni, variant_int8_avx512vnni,
    variant_int8_neon, variant_int8_neondot, variant_bfloat16_avx2, variant_bfloat16_avx512bf16,
    variant_bfloat16_neon;

#define VARIANT_ROW(name, features) {#name, features, &variant_##name}

static const struct variant_row variant_rows[] = {
#ifdef BUILD_HAS_AVX2
    VARIANT_ROW(int8_avx2, FEATURE_AVX2),
    VARIANT_ROW(bfloat16_avx2, FEATURE_AVX2),
#endif
#ifdef BUILD_HAS_AVXVNNI
    VARIANT_ROW(int8_avxvnni, FEATURE_AVX2 | FEATURE_AVXVNNI),
#endif
#ifdef BUILD_HAS_AVX512VNNI
    VARIANT_ROW(int8_avx512vnni, FEATURE_AVX512 | FEATURE_AVX512VNNI),
#endif
#ifdef BUILD_HAS_AVX512BF16
    VARIANT_ROW(bfloat16_avx512bf16, FEATURE_AVX512 | FEATURE_AVX512BF16),
#endif
#ifdef BUILD_HAS_NEON
    VARIANT_ROW(int8_neon, FEATURE_NEON),
    VARIANT_ROW(bfloat16_neon, FEATURE_NEON),
#endif
#ifdef BUILD_HAS_NEONDOT
    VARIANT_ROW(int8_neondot, FEATURE_NEON | FEATURE_NEONDOT),
#endif
    {NULL, 0, NULL},
};

#endif
