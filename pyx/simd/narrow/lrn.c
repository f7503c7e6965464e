/* LRN across channels. Squares lie in scratch with zeros between the pixels, so a sum over
 * neighbours is a few unaligned loads. A task does each stage for all its pixels, since loads that
 * straddle recent stores stall. */
#include "simd/narrow/kernels.h"
#include "simd/patches.h"

enum { TASK_FLOATS = 3072 }; /* The values and their squares fit the first cache. */

struct plan {
    const struct narrow_lrn *job;
    int64_t gap, row, pixels; /* A table is a gap, then rows that each end in a gap. */
};

/* Good to 11 bits, which is more than a narrow element has. */
INLINE vec inverse_root(vec x)
{
#if defined(ISA_IS_AVX512)
    return _mm512_rsqrt14_ps(x);
#elif defined(ISA_IS_AVX2)
    return _mm256_rsqrt_ps(x);
#else
    vec guess = vrsqrteq_f32(x);
    return guess * vrsqrtsq_f32(x * guess, guess);
#endif
}

INLINE void normalize(const struct narrow_lrn *job, int64_t radius, float *values,
                      const float *squares, int64_t count)
{
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        vec sum = vec_load(squares + i);
        for (int64_t away = 1; away <= radius; away++)
            sum += vec_load(squares + i - away) + vec_load(squares + i + away);
        vec root = inverse_root(job->bias + job->weight * sum);
        vec_store(values + i, vec_load(values + i) * (root * root * inverse_root(root)));
    }
}

static void lrn_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan plan = *(const struct plan *)shared;
    const struct narrow_lrn job = *plan.job;
    int64_t first = task * plan.pixels, channels = job.input.channels;
    int64_t pixels = min64(plan.pixels, tensor_pixels(&job.input) - first);
    float *values = scratch, *squares = values + plan.pixels * plan.row + plan.gap;
    for (int64_t p = 0; p <= pixels; p++)
        for (int64_t i = VEC_LANES; i <= plan.gap; i += VEC_LANES)
            vec_store(squares + p * plan.row - i, vec_zero());
    for (int64_t p = 0; p < pixels; p++)
        FOR_VECTORS(c, lanes, 0, channels, {
            vec x = load_from(&job.input, first + p, c, lanes);
            x = x * vec_load_upto(job.scale + c, lanes) + vec_load_upto(job.shift + c, lanes);
            x = lanes < VEC_LANES ? vec_keep(lane_numbers() < (int32_t)lanes, x) : x;
            vec_store(values + p * plan.row + c, x);
            vec_store(squares + p * plan.row + c, x * x);
        });
    for (int64_t at = 0; at < pixels * plan.row; at += plan.row) {
        if (job.radius == 2) /* Nearly every net has five channels. */
            normalize(&job, 2, values + at, squares + at, channels);
        else
            normalize(&job, job.radius, values + at, squares + at, channels);
    }
    struct sums sums = {values, first, pixels, 0, channels, plan.row};
    KERNEL(finish_sums)(&plan.job->epilogue, &plan.job->output, &sums);
}

int KERNEL(lrn)(const struct narrow_lrn *job)
{
    struct plan plan = {.job = job, .gap = round_up(job->radius, VEC_LANES)};
    plan.row = round_up(job->input.channels, VEC_LANES) + plan.gap;
    plan.pixels = ceil_div(TASK_FLOATS, max64(1, plan.row));
    return parallel_for(lrn_task, &plan, ceil_div(tensor_pixels(&job->input), plan.pixels),
                        (2 * plan.pixels * plan.row + plan.gap) * sizeof(float));
}
