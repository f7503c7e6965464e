/* Winograd's minimal filtering, F(tile x tile, kernel x kernel), on vectors of channels.
 *
 * With side = tile + kernel - 1 points, a tile of outputs is A' [(G g G') * (B' d B)] A, where g is
 * the filter, d the side x side inputs, and * is element-wise. The points are 0, then pairs +p and
 * -p, then infinity. All sizes are constants at each call, so every coefficient folds. */
#ifndef CAFFELITE_TRANSFORMS_H
#define CAFFELITE_TRANSFORMS_H

#include "simd/convolution/tile.h"

enum { MAX_SIDE = 8, MAX_PAIRS = 3 };

typedef vec square[MAX_SIDE][MAX_SIDE];

/* Calls function(tile, kernel, ...) with constants. */
#define WITH_VARIANT(tile, kernel, function, ...)                                                  \
    ((kernel) == 3 ? ((tile) == 2 ? function(2, 3, __VA_ARGS__) : function(4, 3, __VA_ARGS__))     \
                   : ((tile) == 2 ? function(2, 5, __VA_ARGS__) : function(4, 5, __VA_ARGS__)))

INLINE int pair_count(int side) { return side / 2 - 1; }

/* For six points, 5/8 and 3/2 round several times less than the usual 1 and 2. */
INLINE float point(int side, int pair)
{
    if (side == 6)
        return pair == 0 ? 0.625f : 1.5f;
    return pair == 0 ? 1 : pair == 1 ? 2 : 0.5f;
}

INLINE float power(float base, int exponent)
{
    float result = 1;
    UNROLL for (int i = 0; i < MAX_SIDE; i++) result *= i < exponent ? base : 1;
    return result;
}

/* G is the plain evaluation at each point, times this Lagrange factor. */
INLINE float normalizer(int side, int index)
{
    if (index == side - 1)
        return 1;
    int own = (index + 1) / 2 - 1;
    double squared = index ? power(point(side, own), 2) : 0, product = index ? 2 * squared : 1;
    UNROLL for (int pair = 0; pair < MAX_PAIRS; pair++)
        if (pair < pair_count(side) && pair != own)
            product *= squared - power(point(side, pair), 2);
    return 1 / product;
}

/* Weighs d[0], d[2], ... by the coefficients of the product of (x^2 - p^2) over all pairs but
 * `skipped`. */
INLINE vec root_filter(int side, int skipped, const vec d[])
{
    float coefficients[MAX_PAIRS + 1] = {1}; /* From the highest power down. */
    int degree = 0;
    UNROLL for (int pair = 0; pair < MAX_PAIRS; pair++) {
        if (pair >= pair_count(side) || pair == skipped)
            continue;
        degree++;
        UNROLL for (int i = MAX_PAIRS; i > 0; i--)
            coefficients[i] -= coefficients[i - 1] * power(point(side, pair), 2);
    }
    vec sum = d[2 * degree];
    UNROLL for (int i = 1; i <= MAX_PAIRS; i++)
        if (i <= degree)
            sum += coefficients[i] * d[2 * (degree - i)];
    return sum;
}

/* B': `side` inputs to `side` points. */
INLINE void interpolate(int side, const vec from[], vec to[])
{
    to[0] = root_filter(side, -1, from);
    UNROLL for (int pair = 0; pair < pair_count(side); pair++) {
        vec even = root_filter(side, pair, from + 2), odd = root_filter(side, pair, from + 1);
        to[2 * pair + 1] = even + point(side, pair) * odd;
        to[2 * pair + 2] = even - point(side, pair) * odd;
    }
    to[side - 1] = root_filter(side, -1, from + 1);
}

/* A, and G but for its normalizers: the polynomial of `terms` coefficients, at each point. */
INLINE void evaluate(int side, int terms, const vec from[], vec to[])
{
    to[0] = from[0];
    UNROLL for (int pair = 0; pair < pair_count(side); pair++) {
        float p = point(side, pair);
        vec sums[2] = {from[0], from[1]};
        UNROLL for (int i = 2; i < terms; i++) sums[i % 2] += power(p, i - i % 2) * from[i];
        to[2 * pair + 1] = sums[0] + p * sums[1];
        to[2 * pair + 2] = sums[0] - p * sums[1];
    }
    to[side - 1] = from[terms - 1];
}

/* The transpose of `evaluate`: `side` points to `terms` values. */
INLINE void combine(int side, int terms, const vec from[], vec to[])
{
    to[0] = from[0];
    to[terms - 1] = from[side - 1];
    UNROLL for (int pair = 0; pair < pair_count(side); pair++) {
        vec plus = from[2 * pair + 1], minus = from[2 * pair + 2];
        UNROLL for (int i = 0; i < terms; i++) {
            vec term = power(point(side, pair), i) * (i % 2 ? plus - minus : plus + minus);
            to[i] = pair == 0 && i > 0 && i < terms - 1 ? term : to[i] + term;
        }
    }
}

/* A two-dimensional transform does the columns first, and keeps the result as halfway[x][y]. */
INLINE void halfway_row(int count, square halfway, int y, vec row[])
{
    UNROLL for (int x = 0; x < count; x++) row[x] = halfway[x][y];
}

/* Packed Winograd filters are [group][panel][point][input][channel of the panel]. A spare row
 * after each point's keeps the points, which are written together, in different cache sets. */
static inline int64_t point_rows(int64_t inputs) { return inputs | 1; }

#endif
