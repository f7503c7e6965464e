#ifndef CAFFELITE_NORMALIZE_H
#define CAFFELITE_NORMALIZE_H

#include "simd/kernel.h"

/* y[pixel][c] = scale[c] * x[pixel][c] / sqrt(eps + the sum over c of x[pixel][c]^2).
 * x and y have one shape, and do not overlap. */
struct normalize_job {
    struct image x, y;
    const float *scale;
    float eps;
};
DECLARE_KERNEL(int, normalize_pixels, (const struct normalize_job *job));

#endif
