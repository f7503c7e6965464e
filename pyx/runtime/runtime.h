/* What every compiled module shares: the process's thread pool and its instruction set. */
#ifndef CAFFELITE_RUNTIME_H
#define CAFFELITE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

enum isa { ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_NEON, ISA_COUNT };

/* What a CPU can do. Float kernels need the first three only, so for them it is a ladder: `isa`. */
enum feature {
    FEATURE_AVX2 = 1 << ISA_AVX2,
    FEATURE_AVX512 = 1 << ISA_AVX512,
    FEATURE_NEON = 1 << ISA_NEON,
    FEATURE_AVXVNNI = 1 << 4,
    FEATURE_AVX512VNNI = 1 << 5,
    FEATURE_AVX512BF16 = 1 << 6,
    FEATURE_NEONDOT = 1 << 7,
};

enum { CACHE_LINE = 64, MAX_THREADS = 256 };

/* What kernels and parallel_for return. Statuses combine with `|`. */
enum { KERNEL_OK = 0, KERNEL_OUT_OF_MEMORY = 1 };

/* One task of a job. `scratch` is the running thread's, and aligned to a cache line. It keeps its
 * contents between that thread's tasks of one job. Its first line starts as zeros; the rest is not
 * cleared. */
typedef void (*task_fn)(const void *job, int64_t task, void *scratch);

/* The module `runtime` owns the one instance, and lends it to the others in a capsule. */
struct runtime {
    int (*parallel_for)(task_fn run, const void *job, int64_t tasks, size_t scratch_bytes);
    int (*thread_count)(void);
    enum isa isa;
    void *(*shared_scratch)(size_t bytes);
};

extern const struct runtime *caffelite_runtime;

/* Runs tasks 0 to `tasks` - 1 with denormals flushed to zero, and returns when all are done.
 * Each thread starts on a contiguous share, in rising order, and then helps the others, so a result
 * must not depend on which thread runs a task. A task must not call parallel_for. */
static inline int parallel_for(task_fn run, const void *job, int64_t tasks, size_t scratch_bytes)
{
    return caffelite_runtime->parallel_for(run, job, tasks, scratch_bytes);
}

static inline int thread_count(void) { return caffelite_runtime->thread_count(); }

/* A second block of the calling thread, for what the tasks of one kernel share. It is aligned to a
 * cache line, not cleared, and good until this thread asks again. NULL: out of memory. */
static inline void *shared_scratch(size_t bytes)
{
    return caffelite_runtime->shared_scratch(bytes);
}

#endif
