/* The lanes of a vector are classes of one pixel. */
#include "simd/softmax/softmax.h"

#include "simd/softmax/sums.h"

/* The lanes past `lanes` are minus infinity: never the largest, and with no weight. */
INLINE vec logits_at(const struct image *x, int64_t p, int64_t c, int64_t lanes)
{
    vec v = load_at(x, p, c, lanes);
    if (lanes == VEC_LANES)
        return v;
    return vec_select(lane_numbers() < (int32_t)lanes, v, vec_splat(-INFINITY));
}

INLINE float largest_logit(const struct image *x, int64_t p)
{
    vec best = vec_splat(-INFINITY);
    FOR_VECTORS(c, lanes, 0, x->channels, best = vec_max(logits_at(x, p, c, lanes), best););
    UNROLL for (int half = VEC_LANES / 2; half; half /= 2)
        UNROLL for (int lane = 0; lane < half; lane++)
            best[lane] = best[lane] > best[lane + half] ? best[lane] : best[lane + half];
    return best[0];
}

static int64_t task_pixels(const struct softmax_job *job)
{
    return pixels_per_task(EXP_COST * round_up(job->input.channels, VEC_LANES));
}

static void forward_task(const void *arguments, int64_t task, void *scratch)
{
    const struct softmax_job job = *(const struct softmax_job *)arguments;
    float *weights = scratch; /* Whole vectors, which unlike partial ones reload without a stall. */
    int64_t pixels = task_pixels(&job), channels = job.input.channels;
    for (int64_t p = task * pixels; p < min64((task + 1) * pixels, pixel_count(&job.input)); p++) {
        float largest = largest_logit(&job.input, p);
        struct running_sum sum = {0};
        FOR_VECTORS(c, lanes, 0, channels, {
            vec weight = vec_exp(logits_at(&job.input, p, c, lanes) - largest);
            vec_store(weights + c, weight);
            add_to(&sum, weight);
        });
        float total = vec_sum(sum.total);
        FOR_VECTORS(c, lanes, 0, channels,
                    store_at(&job.output, p, c, lanes, vec_load(weights + c) / total););
    }
}

static void backward_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct softmax_job job = *(const struct softmax_job *)arguments;
    int64_t pixels = task_pixels(&job), channels = job.input.channels;
    for (int64_t p = task * pixels; p < min64((task + 1) * pixels, pixel_count(&job.input)); p++) {
        struct running_sum sum = {0};
        FOR_VECTORS(c, lanes, 0, channels,
                    add_to(&sum, load_at(&job.input, p, c, lanes) * load_at(&job.y, p, c, lanes)););
        float mean = vec_sum(sum.total);
        FOR_VECTORS(c, lanes, 0, channels, {
            vec dx = load_at(&job.y, p, c, lanes) * (load_at(&job.input, p, c, lanes) - mean);
            store_at(&job.output, p, c, lanes, dx);
        });
    }
}

static int64_t task_count(const struct softmax_job *job)
{
    return ceil_div(pixel_count(&job->input), task_pixels(job));
}

int KERNEL(softmax_forward)(const struct softmax_job *job)
{
    size_t scratch_bytes = round_up(job->input.channels, VEC_LANES) * sizeof(float);
    return parallel_for(forward_task, job, task_count(job), scratch_bytes);
}

int KERNEL(softmax_backward)(const struct softmax_job *job)
{
    return parallel_for(backward_task, job, task_count(job), 0);
}
