/* Which instructions the CPU and the operating system can run. */
#ifndef CAFFELITE_ISA_H
#define CAFFELITE_ISA_H

#include "runtime/runtime.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* __builtin_cpu_supports would need a runtime library, which not every toolchain has. */
struct cpuid {
    unsigned a, b, c, d;
};

static inline struct cpuid ask_cpu(unsigned leaf, unsigned subleaf)
{
    struct cpuid answer = {0, 0, 0, 0}; /* Stays so for a leaf that the CPU lacks. */
    __get_cpuid_count(leaf, subleaf, &answer.a, &answer.b, &answer.c, &answer.d);
    return answer;
}

static inline int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* The registers that the operating system keeps across a switch of threads: XCR0. */
static inline unsigned saved_registers(void)
{
    unsigned low = 0, high;
    if (ask_cpu(1, 0).c & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static inline unsigned cpu_features(void)
{
    enum { YMM = 0x06, ZMM = 0xe6 };
    enum { AVX512VNNI = 1 << 11, AVXVNNI = 1 << 4, AVX512BF16 = 1 << 5 }; /* Not in older headers. */
    unsigned saved = saved_registers(), found = 0;
    struct cpuid extended = ask_cpu(7, 0);
    unsigned more = extended.a >= 1 ? ask_cpu(7, 1).a : 0;
#ifdef BUILD_EMULATES_AVXVNNI
    more |= AVXVNNI;
#endif
    if (has_all(saved, YMM) && has_all(ask_cpu(1, 0).c, bit_AVX | bit_FMA) && extended.b & bit_AVX2)
        found |= FEATURE_AVX2 | (more & AVXVNNI ? FEATURE_AVXVNNI : 0);
    if (has_all(saved, ZMM) &&
        has_all(extended.b, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW))
        found |= FEATURE_AVX512 | (extended.c & AVX512VNNI ? FEATURE_AVX512VNNI : 0) |
                 (more & AVX512BF16 ? FEATURE_AVX512BF16 : 0);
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
    return ask_cpu(0, 0).b == signature_AMD_ebx;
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
