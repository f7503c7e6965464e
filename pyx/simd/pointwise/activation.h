/* An activation and its gradient, on one bundle of vectors. */
#ifndef CAFFELITE_ACTIVATION_H
#define CAFFELITE_ACTIVATION_H

#include <math.h>

#include "simd/bundles.h"
#include "simd/pointwise/pointwise.h"

INLINE void load_slopes(const struct activation *f, struct bundle b, vec slopes[BUNDLE])
{
    if (f->slope_per_channel)
        EACH_VECTOR(v, b) slopes[v] = per_channel(b, v, f->slopes);
    else
        EACH_VECTOR(v, b) slopes[v] = vec_splat(*f->slopes);
}

/* y = f(x) */
INLINE void store_activated(const struct activation *f, vec x[BUNDLE], const struct image *y,
                            int64_t p, struct bundle b)
{
    if (f->slopes) {
        vec slopes[BUNDLE];
        load_slopes(f, b, slopes);
        EACH_VECTOR(v, b) x[v] = vec_activate(x[v], slopes[v], vec_splat(f->ceiling));
    }
    EACH_VECTOR(v, b) store_in(b, v, y, p, x[v]);
}

INLINE void load_gradient(const struct gated_gradient *job, int64_t p, struct bundle b,
                          vec g[BUNDLE])
{
    EACH_VECTOR(v, b) g[v] = load_in(b, v, &job->dy, p);
    if (!job->gate.data)
        return;
    /* Nothing reaches a ceiling of NaN, not even infinity. */
    float ceiling = job->activation.ceiling == INFINITY ? NAN : job->activation.ceiling;
    vec slopes[BUNDLE];
    load_slopes(&job->activation, b, slopes);
    EACH_VECTOR(v, b) {
        vec gate = load_in(b, v, &job->gate, p);
        g[v] *= vec_select(gate > 0, vec_keep(~(gate >= ceiling), vec_splat(1)), slopes[v]);
    }
}

#endif
