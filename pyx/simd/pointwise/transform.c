#include "simd/pointwise/activation.h"

INLINE void transform_bundle(const struct transform_job *job, int64_t p, struct bundle b)
{
    vec x[BUNDLE];
    EACH_VECTOR(v, b) x[v] = load_in(b, v, &job->x, p);
    if (job->mean)
        EACH_VECTOR(v, b)
            x[v] = (x[v] - per_channel(b, v, job->mean)) * per_channel(b, v, job->inverse_std);
    if (job->kept.data)
        EACH_VECTOR(v, b) store_in(b, v, &job->kept, p, x[v]);
    if (job->scale)
        EACH_VECTOR(v, b) x[v] *= per_channel(b, v, job->scale);
    if (job->shift)
        EACH_VECTOR(v, b) x[v] += per_channel(b, v, job->shift);
    if (job->residual.data)
        EACH_VECTOR(v, b) x[v] += load_in(b, v, &job->residual, p);
    store_activated(&job->activation, x, &job->y, p, b);
}

static void transform_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct transform_job job = *(const struct transform_job *)arguments;
    const struct patch patch = patch_at(&job.x, task);
    FOR_PATCH_BUNDLES(p, b, patch, transform_bundle(&job, p, b););
}

int KERNEL(transform)(const struct transform_job *job)
{
    return parallel_for(transform_task, job, patch_count(&job->x), 0);
}

INLINE void gradient_bundle(const struct gradient_job *job, int64_t p, struct bundle b)
{
    vec dx[BUNDLE];
    load_gradient(&job->g, p, b, dx);
    if (job->scale)
        EACH_VECTOR(v, b) dx[v] *= per_channel(b, v, job->scale);
    if (job->z.data)
        EACH_VECTOR(v, b)
            dx[v] += per_channel(b, v, job->z_scale) * load_in(b, v, &job->z, p) +
                     per_channel(b, v, job->shift);
    EACH_VECTOR(v, b) store_in(b, v, &job->dx, p, dx[v]);
}

static void gradient_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct gradient_job job = *(const struct gradient_job *)arguments;
    const struct patch patch = patch_at(&job.dx, task);
    FOR_PATCH_BUNDLES(p, b, patch, gradient_bundle(&job, p, b););
}

int KERNEL(transform_gradient)(const struct gradient_job *job)
{
    return parallel_for(gradient_task, job, patch_count(&job->dx), 0);
}
