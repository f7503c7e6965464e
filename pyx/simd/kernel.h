/* How one source becomes one function per instruction set.
 *
 *     header:  DECLARE_KERNEL(int, relu, (const struct relu_job *job));
 *     source:  int KERNEL(relu)(const struct relu_job *job) { ... }
 *     Cython:  int (*relu[])(const relu_job *job) noexcept nogil
 *              relu[self.isa](&self.job)
 *
 * Whatever else a source does not keep static needs KERNEL() around its name too. */
#ifndef CAFFELITE_KERNEL_H
#define CAFFELITE_KERNEL_H

#include "runtime/runtime.h"

#define JOIN_EXPANDED(name, isa) name##_##isa
#define JOIN(name, isa) JOIN_EXPANDED(name, isa)
#define KERNEL(name) JOIN(name, ISA)

#ifdef BUILD_HAS_AVX2
#define AVX2_ENTRY(name) [ISA_AVX2] = name##_avx2,
#else
#define AVX2_ENTRY(name)
#endif
#ifdef BUILD_HAS_AVX512
#define AVX512_ENTRY(name) [ISA_AVX512] = name##_avx512,
#else
#define AVX512_ENTRY(name)
#endif
#ifdef BUILD_HAS_NEON
#define NEON_ENTRY(name) [ISA_NEON] = name##_neon,
#else
#define NEON_ENTRY(name)
#endif

#ifdef ISA
#define DECLARE_KERNEL(result, name, parameters) result KERNEL(name) parameters
#else
#define DECLARE_KERNEL(result, name, parameters)                                                   \
    result name##_baseline parameters, name##_avx2 parameters, name##_avx512 parameters,           \
        name##_neon parameters;                                                                    \
    __attribute__((unused)) static result(*const name[ISA_COUNT]) parameters = {                   \
        [ISA_BASELINE] = name##_baseline, AVX2_ENTRY(name) AVX512_ENTRY(name) NEON_ENTRY(name)}
#endif

/* For functions whose constant arguments select a variant, and the loops over a register tile. */
#define INLINE static inline __attribute__((always_inline))
#ifdef __SANITIZE_ADDRESS__
#define UNROLL /* With a check on every access, unrolled tiles take minutes to compile. */
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define UNUSED __attribute__((unused))

/* Puts a vector in a register and hides its past. Without it, gcc keeps some sums on the stack, and
 * loads a value again for each use. */
#if defined(__x86_64__)
#define PIN(vector) __asm__ volatile("" : "+v"(vector))
#elif defined(__aarch64__)
#define PIN(vector) __asm__ volatile("" : "+w"(vector))
#else
#define PIN(vector) (void)(vector)
#endif

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/* A channels-last image, or a window of channels in a wider one; call.pxi fills it in.
 * Element (n, h, w, c) is data[((n * height + h) * width + w) * stride + c]. */
struct image {
    float *data;
    int64_t num, height, width, channels, stride;
};

static inline int64_t pixel_count(const struct image *image)
{
    return image->num * image->height * image->width;
}

#endif
