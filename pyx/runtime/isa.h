#ifndef CAFFELITE_ISA_H
#define CAFFELITE_ISA_H

#include "runtime/runtime.h"

/* Whether the kernels were built for `isa`, and the CPU and the operating system can run it. */
static inline int isa_is_supported(enum isa isa)
{
    switch (isa) {
    case ISA_BASELINE:
        return 1;
#ifdef BUILD_HAS_AVX2
    case ISA_AVX2:
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
#ifdef BUILD_HAS_AVX512
    case ISA_AVX512:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#endif
#ifdef BUILD_HAS_NEON
    case ISA_NEON:
        return 1;
#endif
    default:
        return 0;
    }
}

#endif
