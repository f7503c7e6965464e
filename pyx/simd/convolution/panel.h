/* The direct convolution of a table's pixels with one panel of weights.
 * The rows of a tile are output pixels, and its columns output channels. */
#ifndef CAFFELITE_PANEL_H
#define CAFFELITE_PANEL_H

#include "simd/convolution/table.h"

/* The packed weights, and the channels that they connect. */
struct panel {
    const float *weights;
    int64_t input, output, columns;
};

/* The table stands for the job's input, and the panel for its weights. */
void KERNEL(convolve_panel)(const struct forward_job *job, const struct table *table,
                            const struct panel *panel, struct lookahead *ahead);

#endif
