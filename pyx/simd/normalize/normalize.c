#include "simd/normalize/normalize.h"
#include "simd/patches.h"

enum { RUN = 16 }; /* Pixels whose roots are taken together, so that their latencies overlap. */

static void normalize_run(struct normalize_job job, int64_t first, int64_t count)
{
    float factors[RUN] = {0};
    for (int64_t i = 0; i < count; i++) {
        vec squares = vec_zero();
        FOR_VECTORS(c, lanes, 0, job.x.channels, {
            vec x = load_at(&job.x, first + i, c, lanes);
            squares += x * x;
        });
        factors[i] = vec_sum(squares);
    }
    for (int i = 0; i < RUN; i += VEC_LANES)
        vec_store(factors + i, 1 / vec_sqrt(vec_load(factors + i) + job.eps));
    for (int64_t i = 0; i < count; i++)
        FOR_VECTORS(c, lanes, 0, job.x.channels, {
            vec unit = load_at(&job.x, first + i, c, lanes) * factors[i];
            store_at(&job.y, first + i, c, lanes, unit * vec_load_upto(job.scale + c, lanes));
        });
}

static void normalize_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct normalize_job *job = arguments;
    int64_t share = pixels_per_task(job->x.channels);
    int64_t stop = min64((task + 1) * share, pixel_count(&job->x));
    for (int64_t pixel = task * share; pixel < stop; pixel += RUN)
        normalize_run(*job, pixel, min64(RUN, stop - pixel));
}

int KERNEL(normalize_pixels)(const struct normalize_job *job)
{
    int64_t tasks = ceil_div(pixel_count(&job->x), pixels_per_task(job->x.channels));
    return parallel_for(normalize_task, job, tasks, 0);
}
