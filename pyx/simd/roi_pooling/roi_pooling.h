#ifndef CAFFELITE_ROI_POOLING_H
#define CAFFELITE_ROI_POOLING_H

#include "simd/kernel.h"

/* The pixels from `start` up to, but without, `stop`. */
struct span {
    int32_t start, stop;
};

/* y[r][i][j][c] is the maximum of x[images[r]][h][w][c] over h in rows[r][i] and w in
 * columns[r][j], or 0 if there is no such pixel. The maximum starts at -FLT_MAX and skips NaN.
 * Every image and span lies inside x; x and y have the same channels, and do not overlap. */
struct roi_job {
    struct image x, y;
    const int32_t *images;
    const struct span *rows, *columns;
};
DECLARE_KERNEL(int, roi_max, (const struct roi_job *job));

#endif
