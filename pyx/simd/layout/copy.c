/* A copy that the threads share. A task takes a stretch of the runs, laid end to end. */
#include "simd/layout/layout.h"
#include "simd/patches.h"

enum {
    TASK_BYTES = 64 * 1024,
    SHORT_RUN = 1024, /* Up to so many bytes, calling memcpy costs more than it gains. */
};

static int64_t total_bytes(const struct copy_job *job)
{
    int64_t bytes = job->run;
    for (int axis = 0; axis < job->axes; axis++)
        bytes *= job->runs[axis];
    return bytes;
}

/* `count` whole runs along the last axis. */
static void copy_runs(const struct copy_job *job, const char *from, char *to, int64_t count)
{
    const int64_t from_step = job->from_step[job->axes - 1], to_step = job->to_step[job->axes - 1];
    const int64_t run = job->run;
    if (run == sizeof(float))
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_step, from + i * from_step, sizeof(float));
    else if (job->holds_words && run <= SHORT_RUN)
        for (int64_t i = 0; i < count; i++) {
            const float *source = (const float *)(from + i * from_step);
            float *target = (float *)(to + i * to_step);
            FOR_VECTORS(c, lanes, 0, run >> 2,
                        vec_store_upto(target + c, vec_load_upto(source + c, lanes), lanes););
        }
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_step, from + i * from_step, (size_t)run);
}

static void copy_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct copy_job *job = shared;
    const int64_t line = job->runs[job->axes - 1];
    int64_t at = task * TASK_BYTES, end = min64(at + TASK_BYTES, total_bytes(job));
    while (at < end) {
        int64_t index = at / job->run, skipped = at % job->run, from = skipped, to = skipped;
        int64_t whole_runs = skipped ? 0 : min64(line - index % line, (end - at) / job->run);
        for (int axis = job->axes - 1; axis >= 0; index /= job->runs[axis--]) {
            from += index % job->runs[axis] * job->from_step[axis];
            to += index % job->runs[axis] * job->to_step[axis];
        }
        int64_t size = whole_runs ? whole_runs * job->run : min64(job->run - skipped, end - at);
        if (whole_runs)
            copy_runs(job, job->from + from, job->to + to, whole_runs);
        else
            memcpy(job->to + to, job->from + from, (size_t)size);
        at += size;
    }
}

int KERNEL(copy_box)(const struct copy_job *job)
{
    return parallel_for(copy_task, job, ceil_div(total_bytes(job), TASK_BYTES), 0);
}
