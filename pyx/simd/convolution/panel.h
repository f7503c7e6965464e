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

/* The rows of each panel: one per tap and input channel of a group. */
static inline int64_t panel_depth(const struct correlation *c)
{
    return c->y.kernel * c->x.kernel * (c->input.channels / c->groups);
}

/* The panel that starts at output `column` of a group. */
static inline struct panel panel_at(const struct forward_job *job, int64_t group, int64_t column)
{
    const struct correlation *c = &job->correlation;
    int64_t inputs = c->input.channels / c->groups, outputs = c->output.channels / c->groups;
    int64_t packed_column = group * round_up(outputs, VEC_LANES) + column;
    return (struct panel){job->packed + packed_column * panel_depth(c), group * inputs,
                          group * outputs + column, min64(outputs - column, PANEL_WIDTH)};
}

/* The table stands for the job's input, and the panel for its weights. */
void KERNEL(convolve_panel)(const struct forward_job *job, const struct table *table,
                            const struct panel *panel, struct lookahead *ahead);

#endif
