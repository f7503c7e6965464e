/* An element is kept if a hash of the key and its index in Caffe's layout reaches the threshold,
 * so the mask needs no memory, and does not depend on layout, threads or instruction set. */
#ifndef CAFFELITE_DROPOUT_H
#define CAFFELITE_DROPOUT_H

#include "simd/kernel.h"

struct dropout_mask {
    uint64_t key;
    uint32_t threshold;
};

/* y = x * (kept ? scale : 0). `y` may be `x`. */
struct dropout_job {
    struct image x, y;
    struct dropout_mask mask;
    float scale;
};
DECLARE_KERNEL(int, apply_dropout, (const struct dropout_job *job));

/* kept[i] = 1 or 0. */
DECLARE_KERNEL(void, write_dropout_mask, (struct dropout_mask mask, uint8_t *kept, int64_t count));

#endif
