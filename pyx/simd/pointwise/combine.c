#include "simd/pointwise/activation.h"

INLINE void add_inputs(const struct combine_job *job, int64_t p, struct bundle b, vec y[BUNDLE])
{
    EACH_VECTOR(v, b) y[v] *= job->weights[0];
    for (int64_t i = 1; i < job->count; i++)
        EACH_VECTOR(v, b) y[v] += job->weights[i] * load_in(b, v, &job->inputs[i], p);
}

INLINE void multiply_inputs(const struct combine_job *job, int64_t p, struct bundle b,
                            vec y[BUNDLE])
{
    for (int64_t i = 1; i < job->count; i++)
        EACH_VECTOR(v, b) y[v] *= load_in(b, v, &job->inputs[i], p);
}

INLINE void compare_inputs(const struct combine_job *job, int64_t p, struct bundle b, vec y[BUNDLE])
{
    ivec winner[BUNDLE] = {{0}};
    for (int64_t i = 1; i < job->count; i++)
        EACH_VECTOR(v, b) {
            vec next = load_in(b, v, &job->inputs[i], p);
            ivec wins = (i == 1 ? next >= y[v] : next > y[v]) | (next != next);
            y[v] = vec_select(wins, next, y[v]);
            winner[v] = ivec_max(winner[v], wins & (int32_t)i);
        }
    if (job->winners.data)
        EACH_VECTOR(v, b) store_in(b, v, &job->winners, p, (vec)winner[v]);
}

static void combine_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct combine_job job = *(const struct combine_job *)arguments;
    const struct patch patch = patch_at(&job.y, task);
    FOR_PATCH_BUNDLES(p, b, patch, {
        vec y[BUNDLE];
        EACH_VECTOR(v, b) y[v] = load_in(b, v, &job.inputs[0], p);
        if (job.combination == COMBINE_SUM)
            add_inputs(&job, p, b, y);
        else if (job.combination == COMBINE_PRODUCT)
            multiply_inputs(&job, p, b, y);
        else
            compare_inputs(&job, p, b, y);
        store_activated(&job.activation, y, &job.y, p, b);
    });
}

int KERNEL(combine)(const struct combine_job *job)
{
    return parallel_for(combine_task, job, patch_count(&job->y), 0);
}

static void winner_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct winner_job job = *(const struct winner_job *)arguments;
    const struct patch patch = patch_at(&job.dx, task);
    FOR_PATCH(p, c, lanes, patch, {
        ivec won = (ivec)load_at(&job.winners, p, c, lanes) == job.number;
        store_at(&job.dx, p, c, lanes, vec_keep(won, load_at(&job.dy, p, c, lanes)));
    });
}

int KERNEL(winner_gradient)(const struct winner_job *job)
{
    return parallel_for(winner_task, job, patch_count(&job->dx), 0);
}
