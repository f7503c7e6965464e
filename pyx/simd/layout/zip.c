#include "simd/layout/layout.h"
#include "simd/patches.h"

#if VEC_LANES == 16
#define FIRST_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define SECOND_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif VEC_LANES == 8
#define FIRST_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define SECOND_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define FIRST_HALVES 0, 4, 1, 5
#define SECOND_HALVES 2, 6, 3, 7
#endif

#ifdef __clang__
#define PICK(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define PICK(a, b, lanes) __builtin_shuffle(a, b, (ivec){lanes})
#endif

enum { LEAST_SHARED_FLOATS = 4096 };

INLINE void zip_vectors(const struct zip_job *job, int64_t p, int64_t c, int64_t lanes)
{
    const vec even = load_at(&job->even, p, c, lanes), odd = load_at(&job->odd, p, c, lanes);
    store_at(&job->to, p, 2 * c, 2 * lanes, PICK(even, odd, FIRST_HALVES));
    if (2 * lanes > VEC_LANES)
        store_at(&job->to, p, 2 * c + VEC_LANES, 2 * lanes - VEC_LANES,
                 PICK(even, odd, SECOND_HALVES));
}

struct plan {
    struct zip_job job;
    int64_t tasks;
};

/* A pixel's last vector overlaps the one before it, which is faster than a partial one. */
static void zip_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct plan plan = *(const struct plan *)arguments;
    const int64_t pixels = pixel_count(&plan.job.to), channels = plan.job.even.channels;
    for (int64_t p = pixels * task / plan.tasks; p < pixels * (task + 1) / plan.tasks; p++)
        if (channels < VEC_LANES)
            zip_vectors(&plan.job, p, 0, channels);
        else
            for (int64_t c = 0; c < channels; c += VEC_LANES)
                zip_vectors(&plan.job, p, min64(c, channels - VEC_LANES), VEC_LANES);
}

/* Equal shares, so that a thread takes the pixels that it has just written and will read next. */
int KERNEL(zip_channels)(const struct zip_job *job)
{
    const int64_t floats = pixel_count(&job->to) * job->to.channels;
    const int64_t tasks = ceil_div(floats, PATCH_FLOATS);
    const int is_shared = floats >= LEAST_SHARED_FLOATS * thread_count();
    const struct plan plan = {*job, is_shared ? round_up(tasks, thread_count()) : tasks};
    return parallel_for(zip_task, &plan, plan.tasks, 0);
}
