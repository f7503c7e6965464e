/* Where pooling windows lie: the one definition, for the general loops and the SIMD kernels. */
#ifndef CAFFELITE_POOLING_WINDOW_H
#define CAFFELITE_POOLING_WINDOW_H

#include "simd/kernel.h"

struct window_axis {
    int64_t size, kernel, stride, pad;
};

struct windows {
    struct window_axis rows, columns;
};

/* The positions from `start` up to `stop`; none if stop <= start. */
struct span {
    int64_t start, stop;
    int64_t divisor; /* Of an average: padding counts, an overhang past it does not. Never 0. */
};

static inline struct span window_span(const struct window_axis *axis, int64_t window)
{
    int64_t start = window * axis->stride - axis->pad;
    int64_t stop = min64(start + axis->kernel, axis->size + axis->pad);
    return (struct span){max64(start, 0), min64(stop, axis->size), max64(stop - start, 1)};
}

#endif
