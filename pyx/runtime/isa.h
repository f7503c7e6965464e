/* Which instructions the CPU and the operating system can run. */
#ifndef CAFFELITE_ISA_H
#define CAFFELITE_ISA_H

#include "runtime/runtime.h"

#if defined(__x86_64__)
#include <cpuid.h>

static inline unsigned cpu_features(void)
{
    /* Older compilers do not know the newer names, so those come from CPUID's leaf 7. */
    unsigned a = 0, b, c = 0, more = 0, d, found = 0;
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1)
        __get_cpuid_count(7, 1, &more, &b, &a, &d);
#ifdef BUILD_EMULATES_AVXVNNI
    more |= 1 << 4;
#endif
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        found |= FEATURE_AVX2 | (more >> 4 & 1 ? FEATURE_AVXVNNI : 0);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
        found |= FEATURE_AVX512 | (c >> 11 & 1 ? FEATURE_AVX512VNNI : 0) |
                 (more >> 5 & 1 ? FEATURE_AVX512BF16 : 0);
    return found;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static inline unsigned cpu_features(void)
{
    return FEATURE_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? FEATURE_NEONDOT : 0);
}

#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD) /* Every Apple processor. */
static inline unsigned cpu_features(void) { return FEATURE_NEON | FEATURE_NEONDOT; }
#elif defined(__aarch64__)
static inline unsigned cpu_features(void) { return FEATURE_NEON; }
#else
static inline unsigned cpu_features(void) { return 0; }
#endif

static inline int cpu_is_amd(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return 0;
#endif
}

/* Whether the kernels were built for `isa`, and can run. */
static inline int isa_is_supported(enum isa isa)
{
    unsigned built = 0;
#ifdef BUILD_HAS_AVX2
    built |= FEATURE_AVX2;
#endif
#ifdef BUILD_HAS_AVX512
    built |= FEATURE_AVX512;
#endif
#ifdef BUILD_HAS_NEON
    built |= FEATURE_NEON;
#endif
    return isa == ISA_BASELINE || (built & cpu_features() & 1u << isa);
}

/* The features that choosing `isa` leaves in use: its extensions, and narrower ones. */
static inline unsigned features_within(enum isa isa)
{
    unsigned widest = FEATURE_AVX512 | FEATURE_AVX512VNNI | FEATURE_AVX512BF16;
    return isa == ISA_BASELINE ? 0 : isa == ISA_AVX2 ? ~widest : ~0u;
}

#endif
