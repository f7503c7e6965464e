/* Pooling of channels-last images, with the results of the general loops in pooling.pyx, except
 * that a window with a NaN may have any of its positions as its index. Nothing overlaps. */
#ifndef CAFFELITE_IMAGE_POOLING_H
#define CAFFELITE_IMAGE_POOLING_H

#include "general/pooling_window.h"

struct pooling_job {
    struct image full, pooled; /* Forward: x and y. Backward: dx and dy. */
    struct image indices;      /* Of maxima: int32 bits. Forward, the address may be NULL. */
    struct windows windows;
    int average;
};
DECLARE_KERNEL(int, pool_forward, (const struct pooling_job *job));
DECLARE_KERNEL(int, pool_backward, (const struct pooling_job *job));

#endif
