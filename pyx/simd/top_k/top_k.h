/* The k largest values of each line x[o, :, i], largest first.
 *
 * At a tie the higher index comes first. A NaN is larger than any number, and -0 equals 0. */
#ifndef CAFFELITE_TOP_K_H
#define CAFFELITE_TOP_K_H

#include "simd/kernel.h"

struct top_k_job {
    const float *x; /* (outer, candidates, inner), with fewer than 2^31 candidates. */
    float *found;   /* (outer, indices + values, k, inner). It is overwritten. No overlap. */
    int64_t outer, candidates, inner, k;
    int indices, values; /* Whether each is wanted. Indices come first, as numbers. */
};
DECLARE_KERNEL(int, top_k, (const struct top_k_job *job));

#endif
