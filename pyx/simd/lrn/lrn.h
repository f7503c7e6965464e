/* Local response normalisation of channels-last images that do not overlap:
 *
 *     y = x * s^-beta,  s = bias + weight * (the sum of x^2 within `radius` of the element)
 *
 * counting either channels of its pixel, or rows and columns of its channel. `bias` is normal and
 * positive and `weight` is not negative. Backward works s out again, so forward keeps nothing. */
#ifndef CAFFELITE_LRN_H
#define CAFFELITE_LRN_H

#include "simd/kernel.h"

struct lrn_job {
    struct image x;
    struct image dy;     /* Its address is NULL in the forward pass. */
    struct image output; /* y or dx. */
    int64_t radius;
    float bias, weight, beta;
};
DECLARE_KERNEL(int, lrn_across_channels, (const struct lrn_job *job));
DECLARE_KERNEL(int, lrn_within_channel, (const struct lrn_job *job));

#endif
