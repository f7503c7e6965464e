/* An activation and its gradient, on one vector. */
#ifndef CAFFELITE_ACTIVATION_H
#define CAFFELITE_ACTIVATION_H

#include <math.h>

#include "simd/patches.h"
#include "simd/pointwise/pointwise.h"

INLINE vec slopes_at(const struct activation *f, int64_t c, int64_t lanes)
{
    return f->slope_per_channel ? vec_load_upto(f->slopes + c, lanes) : vec_splat(*f->slopes);
}

INLINE vec activate(const struct activation *f, vec x, int64_t c, int64_t lanes)
{
    return f->slopes ? vec_activate(x, slopes_at(f, c, lanes), vec_splat(f->ceiling)) : x;
}

INLINE vec gradient_at(const struct gated_gradient *g, int64_t p, int64_t c, int64_t lanes)
{
    vec dy = load_at(&g->dy, p, c, lanes);
    if (!g->gate.data)
        return dy;
    vec gate = load_at(&g->gate, p, c, lanes);
    /* Nothing reaches a ceiling of NaN, not even infinity. */
    float ceiling = g->activation.ceiling == INFINITY ? NAN : g->activation.ceiling;
    vec above_zero = vec_keep(~(gate >= ceiling), vec_splat(1));
    return dy * vec_select(gate > 0, above_zero, slopes_at(&g->activation, c, lanes));
}

#endif
