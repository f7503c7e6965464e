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
/* pool_backward of a maximum by another method, with the same bits. */
DECLARE_KERNEL(int, pool_scatter, (const struct pooling_job *job));

/* The windows from `start` up to `stop`. */
struct cover {
    int64_t start, stop;
};

static inline struct cover windows_over(const struct window_axis *axis, int64_t windows,
                                        int64_t position)
{
    int64_t padded = position + axis->pad;
    return (struct cover){padded < axis->kernel ? 0 : (padded - axis->kernel) / axis->stride + 1,
                          min64(padded / axis->stride + 1, windows)};
}

#endif
