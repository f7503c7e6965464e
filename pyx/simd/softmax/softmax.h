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

#endif
