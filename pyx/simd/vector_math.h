/* The exponential and the logarithm, to a few units in the last place. */
#ifndef CAFFELITE_VECTOR_MATH_H
#define CAFFELITE_VECTOR_MATH_H

#include <math.h>

#include "simd/vector.h"

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

/* ln 2 in two parts. The first has so few bits that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62ep-1f
#define LN2_LOW 0x1.0bfbe8p-15f

INLINE vec power_of_two(uvec n) { return (vec)((n + EXPONENT_BIAS) << MANTISSA_BITS); }

/* e^x = 2^n e^r, with |r| <= ln(2) / 2, where seven terms of Taylor's series are enough. */
INLINE vec vec_exp(vec x)
{
    x = vec_min(vec_splat(89), vec_max(vec_splat(-104), x)); /* Past these, 0 and infinity. */
    const vec rounder = vec_splat(0x1.8p23f); /* Adding it leaves an integer in the low bits. */
    vec shifted = x * (float)M_LOG2E + rounder, n = shifted - rounder;
    vec r = x - n * LN2_HIGH - n * LN2_LOW, series = vec_splat(1.0f / 5040);
    static const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
    UNROLL for (int i = 0; i < 7; i++) series = series * r + terms[i];
    /* In two factors, since 2^n itself may be out of range when the result is not. */
    uvec exponent = (uvec)shifted - (uvec)rounder, half = (uvec)((ivec)exponent >> 1);
    return series * power_of_two(half) * power_of_two(exponent - half);
}

/* For normal x > 0; infinity and NaN give themselves.
 * x = 2^n m, with m within a factor sqrt(2) of 1, and ln m = 2 artanh((m - 1) / (m + 1)). */
INLINE vec vec_log(vec x)
{
    ivec exponent = (ivec)((uvec)x - (uvec)vec_splat((float)M_SQRT1_2)) >> MANTISSA_BITS;
    vec m = (vec)((uvec)x - ((uvec)exponent << MANTISSA_BITS));
    vec t = (m - 1) / (m + 1), series = vec_splat(2.0f / 9);
    static const float terms[] = {2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
    UNROLL for (int i = 0; i < 4; i++) series = series * (t * t) + terms[i];
    vec n = __builtin_convertvector(exponent, vec);
    return vec_select(x < INFINITY, n * LN2_HIGH + (n * LN2_LOW + series * t), x);
}

#endif
