/* Softmax over the channels of each pixel. The output may be the very same image as an input. */
#ifndef CAFFELITE_SOFTMAX_H
#define CAFFELITE_SOFTMAX_H

#include "simd/kernel.h"

/* Forward: output = softmax(input).
 * Backward: output = y * (input - the sum over channels of input * y), where input is dy. */
struct softmax_job {
    struct image input, output, y;
};
DECLARE_KERNEL(int, softmax_forward, (const struct softmax_job *job));
DECLARE_KERNEL(int, softmax_backward, (const struct softmax_job *job));

/* Either of the two, by whether y has an address, with the very results of softmax_planes. */
DECLARE_KERNEL(int, softmax_of_few, (const struct softmax_job *job));

/* Along the middle axis of dense arrays (outer, classes, inner). Forward if y is NULL. */
struct softmax_planes_job {
    const float *input, *y;
    float *output;
    int64_t outer, classes, inner;
};
DECLARE_KERNEL(int, softmax_planes, (const struct softmax_planes_job *job));

#endif
