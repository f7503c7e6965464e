/* The contract of the kernel that runs a depthwise convolution together with its neighbours. */
#ifndef CAFFELITE_SEPARABLE_H
#define CAFFELITE_SEPARABLE_H

#include <stdbool.h>

#include "simd/convolution/convolution.h"

/* Each job reads the output of the one before. The result is that of running them in turn, with the
 * direct and depthwise kernels, but the images between them are never stored, and have no data.
 * The jobs must pass is_separable. */
struct separable_job {
    struct forward_job expand, depthwise, project;
};

DECLARE_KERNEL(int, separable_forward, (const struct separable_job *job));

/* As in Caffe, a window that overhangs by less than a stride still has one position. */
static inline bool is_small_window(const struct slide *slide, int64_t inputs, int64_t outputs)
{
    int64_t room = inputs + 2 * slide->pad - slide->kernel;
    return (slide->kernel == 3 || slide->kernel == 5) && slide->stride <= 2 && slide->pad >= 0 &&
           slide->pad < slide->kernel && slide->dilation == 1 && slide->spread == 1 &&
           outputs == room / slide->stride + 1;
}

static inline bool is_one_pixel(const struct slide *slide, int64_t inputs, int64_t outputs)
{
    return slide->kernel == 1 && slide->stride == 1 && slide->pad == 0 && slide->spread == 1 &&
           outputs == inputs;
}

static inline bool is_separable(const struct separable_job *job)
{
    const struct correlation *e = &job->expand.correlation, *d = &job->depthwise.correlation;
    const struct correlation *p = &job->project.correlation;
    bool expands = e->groups == 1 && e->y.spread == 1 && e->x.spread == 1 &&
                   !job->expand.epilogue.residual.data;
    bool filters = d->groups == d->input.channels && d->groups == d->output.channels &&
                   d->y.kernel == d->x.kernel && d->y.stride == d->x.stride &&
                   !job->depthwise.epilogue.residual.data &&
                   is_small_window(&d->y, d->input.height, d->output.height) &&
                   is_small_window(&d->x, d->input.width, d->output.width);
    bool projects = p->groups == 1 && is_one_pixel(&p->y, p->input.height, p->output.height) &&
                    is_one_pixel(&p->x, p->input.width, p->output.width);
    return expands && filters && projects;
}

#endif
