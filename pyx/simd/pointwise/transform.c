#include "simd/pointwise/activation.h"

static void transform_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct transform_job job = *(const struct transform_job *)arguments;
    const struct patch patch = patch_at(&job.x, task);
    FOR_PATCH(p, c, lanes, patch, {
        vec v = load_at(&job.x, p, c, lanes);
        if (job.mean)
            v = (v - vec_load_upto(job.mean + c, lanes)) * vec_load_upto(job.inverse_std + c, lanes);
        if (job.kept.data)
            store_at(&job.kept, p, c, lanes, v);
        if (job.scale)
            v *= vec_load_upto(job.scale + c, lanes);
        if (job.shift)
            v += vec_load_upto(job.shift + c, lanes);
        if (job.residual.data)
            v += load_at(&job.residual, p, c, lanes);
        store_at(&job.y, p, c, lanes, activate(&job.activation, v, c, lanes));
    });
}

int KERNEL(transform)(const struct transform_job *job)
{
    return parallel_for(transform_task, job, patch_count(&job->x), 0);
}

static void gradient_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct gradient_job job = *(const struct gradient_job *)arguments;
    const struct patch patch = patch_at(&job.dx, task);
    FOR_PATCH(p, c, lanes, patch, {
        vec v = gradient_at(&job.g, p, c, lanes);
        if (job.scale)
            v *= vec_load_upto(job.scale + c, lanes);
        if (job.z.data)
            v += vec_load_upto(job.z_scale + c, lanes) * load_at(&job.z, p, c, lanes) +
                 vec_load_upto(job.shift + c, lanes);
        store_at(&job.dx, p, c, lanes, v);
    });
}

int KERNEL(transform_gradient)(const struct gradient_job *job)
{
    return parallel_for(gradient_task, job, patch_count(&job->dx), 0);
}
