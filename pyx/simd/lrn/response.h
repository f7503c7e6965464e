/* The arithmetic that both kinds of neighbourhood share. Backward, with t = dy * x * s^(-beta-1):
 *
 *     dx = dy * s^-beta - 2 * weight * beta * x * (the sum of t within the radius) */
#ifndef CAFFELITE_LRN_RESPONSE_H
#define CAFFELITE_LRN_RESPONSE_H

#include "simd/lrn/lrn.h"
#include "simd/patches.h"
#include "simd/vector_math.h"

INLINE vec inverse_power(vec s, float beta)
{
    if (beta != 0.75f) /* Nearly every net has 0.75. */
        return vec_exp(-beta * vec_log(s));
    vec root = vec_sqrt(s);
    return 1 / (root * vec_sqrt(root));
}

/* Writes y, or the first term of dx; for the latter it returns t. */
INLINE vec respond(const struct lrn_job *job, vec squares, int64_t p, int64_t c, int64_t lanes)
{
    vec s = job->bias + job->weight * squares, factor = inverse_power(s, job->beta);
    vec x = load_at(&job->x, p, c, lanes);
    if (!job->dy.data) {
        store_at(&job->output, p, c, lanes, x * factor);
        return vec_zero();
    }
    vec direct = load_at(&job->dy, p, c, lanes) * factor;
    store_at(&job->output, p, c, lanes, direct);
    return direct * x / s;
}

INLINE void finish_gradient(const struct lrn_job *job, vec t_sum, int64_t p, int64_t c,
                            int64_t lanes)
{
    vec indirect = 2 * job->weight * job->beta * load_at(&job->x, p, c, lanes) * t_sum;
    store_at(&job->output, p, c, lanes, load_at(&job->output, p, c, lanes) - indirect);
}

#endif
