#ifndef CAFFELITE_LAYOUT_H
#define CAFFELITE_LAYOUT_H

#include "simd/kernel.h"

/* to[n][c][r] = from[n][r][c], bit for bit. Both are dense, and they do not overlap. */
struct transpose_job {
    const float *from;
    float *to;
    int64_t num, rows, columns;
};
DECLARE_KERNEL(int, transpose_batch, (const struct transpose_job *job));

/* Channel 2c of `to` is channel c of `even`, and channel 2c + 1 is that of `odd`. No overlap. */
struct zip_job {
    struct image even, odd, to;
};
DECLARE_KERNEL(int, zip_channels, (const struct zip_job *job));

enum { COPY_AXES = 6 };

/* Copies runs[0] x runs[1] x ... runs of `run` bytes each. Steps are in bytes, and of any sign.
 * No overlap. */
struct copy_job {
    const char *from;
    char *to;
    int holds_words; /* Whether all addresses and sizes are multiples of four. */
    int axes;        /* At least 1. */
    int64_t run, runs[COPY_AXES], from_step[COPY_AXES], to_step[COPY_AXES];
};
DECLARE_KERNEL(int, copy_box, (const struct copy_job *job));

/* A hash of every byte, the same for any thread count and instruction set. It notices edits; it
 * is no defence against someone who sets out to make a collision. */
DECLARE_KERNEL(int, hash_bytes, (const void *bytes, int64_t size, uint64_t *hash));

#endif
