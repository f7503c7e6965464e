#include "runtime/thread_state.h"

#include "runtime/platform.h"
#include "runtime/runtime.h"

/* A thread's block holds its capacity in the first cache line; the scratch follows. */
static thread_block task_key, shared_key;

bool scratch_init(void) { return thread_block_init(&task_key) && thread_block_init(&shared_key); }

static int scratch_fits(size_t capacity, size_t bytes)
{
#ifdef __SANITIZE_ADDRESS__
    return capacity == bytes; /* No slack in which an overrun could hide. */
#else
    return capacity >= bytes;
#endif
}

static void *reserve(thread_block key, size_t bytes)
{
    void *block = thread_block_get(key);
    if (block && scratch_fits(*(size_t *)block, bytes))
        return (char *)block + CACHE_LINE;

    void *larger = bytes > SIZE_MAX / 2 ? NULL : aligned_allocate(CACHE_LINE, CACHE_LINE + bytes);
    if (!larger || !thread_block_set(key, larger)) {
        aligned_free(larger);
        return NULL;
    }
    aligned_free(block);
    *(size_t *)larger = bytes;
    return (char *)larger + CACHE_LINE;
}

void *reserve_task_scratch(size_t bytes) { return reserve(task_key, bytes); }
void *reserve_shared_scratch(size_t bytes) { return reserve(shared_key, bytes); }

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { FLUSH_BITS = 0x8040 }; /* MXCSR: flush results to zero, and read denormal inputs as zero. */
static uint64_t float_mode(void) { return _mm_getcsr(); }
void restore_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }

#elif defined(__aarch64__)

enum { FLUSH_BITS = 1 << 24 }; /* FPCR.FZ covers inputs and results. */
static uint64_t float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
void restore_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#else

enum { FLUSH_BITS = 0 };
static uint64_t float_mode(void) { return 0; }
void restore_float_mode(uint64_t mode) { (void)mode; }

#endif

uint64_t flush_denormals(void)
{
    uint64_t mode = float_mode();
    restore_float_mode(mode | FLUSH_BITS);
    return mode;
}
