#ifndef CAFFELITE_RESAMPLE_H
#define CAFFELITE_RESAMPLE_H

#include "simd/kernel.h"

/* Where an output row or column lies in the input: `weight` of the way from `low` to `high`. */
struct tap {
    int32_t low, high;
    float weight;
};

/* y[n][i][j][c] = x[n][.][.][c], interpolated linearly at rows[i] and columns[j]. An output whose
 * two weights are 0 is a copy, bit for bit. Every tap lies inside x; x and y have the same num and
 * channels, and do not overlap. */
struct resample_job {
    struct image x, y;
    const struct tap *rows, *columns;
};
DECLARE_KERNEL(int, resample, (const struct resample_job *job));

#endif
