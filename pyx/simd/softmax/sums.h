/* What both ways of laying out a softmax share. */
#ifndef CAFFELITE_SOFTMAX_SUMS_H
#define CAFFELITE_SOFTMAX_SUMS_H

#include "simd/patches.h"
#include "simd/vector_math.h"

enum { EXP_COST = 4 }; /* Of an element, beside one that is only moved. */

/* Compensated, since a vocabulary has tens of thousands of small terms beside a large one. */
struct running_sum {
    vec total, excess;
};

INLINE void add_to(struct running_sum *sum, vec term)
{
    vec corrected = term - sum->excess, total = sum->total + corrected;
    sum->excess = (total - sum->total) - corrected;
    sum->total = total;
}

#endif
