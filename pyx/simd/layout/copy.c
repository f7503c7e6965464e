/* A copy that the threads share. A task takes a stretch of the runs, laid end to end. */
#include <string.h>

#include "simd/layout/layout.h"

enum { TASK_BYTES = 128 * 1024 };

static int64_t total_bytes(const struct copy_job *job)
{
    return job->runs[0] * job->runs[1] * job->runs[2] * job->run;
}

static void copy_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct copy_job *job = shared;
    int64_t at = task * TASK_BYTES, end = min64(at + TASK_BYTES, total_bytes(job));
    while (at < end) {
        int64_t index = at / job->run, from = at % job->run, to = from;
        int64_t size = min64(job->run - from, end - at);
        for (int axis = 2; axis >= 0; index /= job->runs[axis--]) {
            from += index % job->runs[axis] * job->from_step[axis];
            to += index % job->runs[axis] * job->to_step[axis];
        }
        memcpy(job->to + to, job->from + from, (size_t)size);
        at += size;
    }
}

int KERNEL(copy_box)(const struct copy_job *job)
{
    return parallel_for(copy_task, job, ceil_div(total_bytes(job), TASK_BYTES), 0);
}
