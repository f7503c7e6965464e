/* Kernels in which an element depends only on the elements at the same place, and on its channel.
 *
 * All images of a job have one shape. An output may be the very same image as an input, but may not
 * overlap it otherwise. An image or array whose address is NULL is left out, with its term. */
#ifndef CAFFELITE_POINTWISE_H
#define CAFFELITE_POINTWISE_H

#include "simd/kernel.h"

/* f(x) = min(max(x, 0) + slope * min(x, 0), ceiling). With no slopes, f(x) = x. */
struct activation {
    const float *slopes;
    int slope_per_channel; /* Otherwise there is one for all. */
    float ceiling;
};

/* z = (x - mean[c]) * inverse_std[c];  kept = z;  y = f(scale[c] * z + shift[c] + residual). */
struct transform_job {
    struct image x, y, kept, residual;
    const float *mean, *inverse_std; /* Both or neither. */
    const float *scale, *shift;
    struct activation activation;
};
DECLARE_KERNEL(int, transform, (const struct transform_job *job));

/* g = dy * f'(gate): the gradient that an activation with input `gate` passes down. f'(0) is the
 * slope, and f'(ceiling) is 0. With no gate, g = dy. */
struct gated_gradient {
    struct image dy, gate;
    struct activation activation;
};

/* dx = scale[c] * g + z_scale[c] * z + shift[c]. `z`, `z_scale` and `shift`: all or none. */
struct gradient_job {
    struct gated_gradient g;
    struct image z, dx;
    const float *scale, *z_scale, *shift;
};
DECLARE_KERNEL(int, transform_gradient, (const struct gradient_job *job));

/* sums[0][c] = the sum of g over all pixels;  sums[1][c] = that of g * z, or of g * min(z, 0).
 * `center` is first subtracted from both g and z, so that a variance does not drown in its mean.
 * In double precision, and in an order that depends on the shape alone. */
struct sums_job {
    struct gated_gradient g;
    struct image z;
    const float *center;
    int negative_part;
    double *sums;
};
DECLARE_KERNEL(int, sum_channels, (const struct sums_job *job));

/* y = f(the weighted sum, the product or the maximum of at least one input).
 * A maximum's `winners` gets the int32 number of the input that gave it: in a tie, input 1 beats
 * input 0, and later ones must be larger, as in Caffe. */
enum combination { COMBINE_SUM, COMBINE_PRODUCT, COMBINE_MAXIMUM };
struct combine_job {
    enum combination combination;
    int64_t count;
    const struct image *inputs;
    const float *weights;
    struct image y, winners;
    struct activation activation;
};
DECLARE_KERNEL(int, combine, (const struct combine_job *job));

/* dx = winners == number ? dy : 0. */
struct winner_job {
    struct image dy, winners, dx;
    int32_t number;
};
DECLARE_KERNEL(int, winner_gradient, (const struct winner_job *job));

#endif
