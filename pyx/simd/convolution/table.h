/* Where output pixels find their inputs, so that no patch has to be copied.
 *
 * A patch is cut into runs: the channels under one tap, or under a whole row of taps. A table has
 * the address of each run of each pixel. The padding is a run of zeros. */
#ifndef CAFFELITE_TABLE_H
#define CAFFELITE_TABLE_H

#include "simd/convolution/phase.h"

struct table {
    int64_t pixels, runs, run_length;
    const float **sources; /* [run][pixel] */
    int64_t *panel_rows;   /* [run]: where its weights start. */
    int64_t *targets;      /* [pixel]: its index in the output. */
    float *zeros, *copies; /* `copies` has room for runs that lie partly in the padding. */
};

/* The scratch that a table of so many pixels needs. */
size_t KERNEL(table_bytes)(const struct correlation *c, int64_t pixels);

/* For some pixels of one phase, counted over the whole batch. */
struct table KERNEL(make_table)(const struct correlation *c, struct phase y, struct phase x,
                                struct range pixels, void *scratch);

#endif
