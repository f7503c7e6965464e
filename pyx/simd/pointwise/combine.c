#include "simd/pointwise/activation.h"

INLINE vec sum_at(const struct combine_job *job, int64_t p, int64_t c, int64_t lanes)
{
    vec sum = job->weights[0] * load_at(&job->inputs[0], p, c, lanes);
    for (int64_t i = 1; i < job->count; i++)
        sum += job->weights[i] * load_at(&job->inputs[i], p, c, lanes);
    return sum;
}

INLINE vec product_at(const struct combine_job *job, int64_t p, int64_t c, int64_t lanes)
{
    vec product = load_at(&job->inputs[0], p, c, lanes);
    for (int64_t i = 1; i < job->count; i++)
        product *= load_at(&job->inputs[i], p, c, lanes);
    return product;
}

INLINE vec maximum_at(const struct combine_job *job, int64_t p, int64_t c, int64_t lanes)
{
    vec best = load_at(&job->inputs[0], p, c, lanes), winner = vec_zero();
    for (int64_t i = 1; i < job->count; i++) {
        vec next = load_at(&job->inputs[i], p, c, lanes);
        ivec wins = (i == 1 ? next >= best : next > best) | (next != next);
        best = vec_select(wins, next, best);
        winner = vec_select(wins, (vec)((ivec){0} + (int32_t)i), winner);
    }
    if (job->winners.data)
        store_at(&job->winners, p, c, lanes, winner);
    return best;
}

static void combine_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct combine_job job = *(const struct combine_job *)arguments;
    const struct patch patch = patch_at(&job.y, task);
    FOR_PATCH(p, c, lanes, patch, {
        vec v = job.combination == COMBINE_SUM       ? sum_at(&job, p, c, lanes)
                : job.combination == COMBINE_PRODUCT ? product_at(&job, p, c, lanes)
                                                     : maximum_at(&job, p, c, lanes);
        store_at(&job.y, p, c, lanes, activate(&job.activation, v, c, lanes));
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
