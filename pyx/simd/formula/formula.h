/* A formula over whole arrays. Other modules include terms.h alone, since they lack this kernel. */
#ifndef CAFFELITE_FORMULA_H
#define CAFFELITE_FORMULA_H

#include "simd/formula/terms.h"

/* y[i] = formula(inputs[0][i], inputs[1][i]). `y` may be an input, but not overlap one otherwise. */
struct formula_job {
    struct formula formula;
    const float *inputs[2];
    float *y;
    int64_t count;
};
DECLARE_KERNEL(int, apply_formula, (const struct formula_job *job));

#endif
