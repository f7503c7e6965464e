/* The latest rows of a depthwise convolution's input, kept in a thread's scratch.
 *
 * Each panel of channels has a ring of its own: [row modulo `rows`][width][pitch]. A row has
 * its padding in it, and room for a last tile to read past the image. So a window is read at
 * constant offsets, with no table and no test for edges. */
#ifndef CAFFELITE_RING_H
#define CAFFELITE_RING_H

#include "simd/convolution/phase.h"

enum { RING_OVERRUN = 3 };

struct rings {
    int64_t count, rows, width, floats; /* `floats` is the distance from one ring to the next. */
    int64_t pitch;                      /* A panel's width, or less if the channels are fewer. */
    float *data;                        /* After the last ring comes one row of zeros. */
};

/* Rings, as yet with no data, that hold the input of so many rows of the correlation's output. */
struct rings KERNEL(plan_rings)(const struct correlation *c, int64_t output_rows);

static inline int64_t total_floats(const struct rings *rings)
{
    return rings->count * rings->floats + round_up(rings->width * rings->pitch, LINE_FLOATS);
}

/* Where, in pixels, a row of the input starts in each ring, with its padding. */
static inline int64_t row_start(const struct rings *rings, int64_t row)
{
    return row % rings->rows * rings->width;
}

void KERNEL(clear_padding)(const struct rings *rings, const struct correlation *c);

/* Computes some rows of one panel's channels, but for the epilogue's formula. They go to the first
 * rows of the job's output, in whole vectors, and may run over by RING_OVERRUN pixels. */
void KERNEL(filter_ring)(const struct forward_job *job, const struct rings *rings, int64_t panel,
                         struct range rows);

#endif
