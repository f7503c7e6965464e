#include "simd/pointwise/activation.h"
#include "simd/pointwise/folding.h"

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

enum { RUN_PIXELS = 8 };

INLINE void affine_run(const struct transform_job *job, int64_t p, int64_t pixels, struct bundle b)
{
    const vec mean = per_channel(b, 0, job->mean), factor = per_channel(b, 0, job->inverse_std);
    const vec scale = per_channel(b, 0, job->scale), shift = per_channel(b, 0, job->shift);
    const float *from = job->x.data + p * job->x.stride + b.c;
    float *to = job->y.data + p * job->y.stride + b.c;
    for (int64_t i = 0; i < pixels; i++, from += job->x.stride, to += job->y.stride)
        vec_store_upto(to, (vec_load_upto(from, b.lanes) - mean) * factor * scale + shift, b.lanes);
}

/* A lone BatchNorm or Scale would spend most of its loads on coefficients. Here each load of them
 * serves several pixels. */
static void affine_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct transform_job job = *(const struct transform_job *)arguments;
    const struct patch patch = patch_at(&job.x, task);
    for (int64_t p = patch.pixel; p < patch.pixel_stop; p += RUN_PIXELS) {
        const int64_t pixels = min64(RUN_PIXELS, patch.pixel_stop - p);
        FOR_VECTORS(c, lanes, patch.channel, patch.channel_stop,
                    affine_run(&job, p, pixels, (struct bundle){c, 1, lanes}););
    }
}

static int is_only_affine(const struct transform_job *job)
{
    return job->mean && job->scale && job->shift &&
           !(job->kept.data || job->residual.data || job->activation.slopes);
}

static void transform_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct transform_job job = *(const struct transform_job *)arguments;
    const struct patch patch = patch_at(&job.x, task);
    FOR_PATCH_BUNDLES(p, b, patch, transform_bundle(&job, p, b););
}

int KERNEL(transform)(const struct transform_job *job)
{
    const task_fn task = is_only_affine(job) ? affine_task : transform_task;
    struct transform_job part = *job;
    struct image *const images[] = {&part.x, &part.y, &part.kept, &part.residual};
    struct folding folding;
    int status = KERNEL_OK;
    if (start_folding(&folding, images, 4)) {
        fold_images(&folding, images, 4);
        fold_array(&folding, &part.mean);
        fold_array(&folding, &part.inverse_std);
        fold_array(&folding, &part.scale);
        fold_array(&folding, &part.shift);
        fold_activation(&folding, &part.activation);
        status = parallel_for(task, &part, patch_count(&part.x), 0);
        part = *job;
        keep_the_rest(&folding, images, 4);
    }
    return status | parallel_for(task, &part, patch_count(&part.x), 0);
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
    struct gradient_job part = *job;
    struct image *const images[] = {&part.dx, &part.g.dy, &part.g.gate, &part.z};
    struct folding folding;
    int status = KERNEL_OK;
    if (start_folding(&folding, images, 4)) {
        fold_images(&folding, images, 4);
        fold_array(&folding, &part.scale);
        fold_array(&folding, &part.z_scale);
        fold_array(&folding, &part.shift);
        fold_activation(&folding, &part.g.activation);
        status = parallel_for(gradient_task, &part, patch_count(&part.dx), 0);
        part = *job;
        keep_the_rest(&folding, images, 4);
    }
    return status | parallel_for(gradient_task, &part, patch_count(&part.dx), 0);
}
