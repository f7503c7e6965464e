/* Pooling works on several vectors of a pixel at once, to spread the cost of walking a window. */
#ifndef CAFFELITE_BUNDLES_H
#define CAFFELITE_BUNDLES_H

#include "simd/image_pooling/pooling.h"
#include "simd/patches.h"

enum { BUNDLE = 4 };

/* `vectors` vectors from channel `c` on, of `lanes` channels each. */
struct bundle {
    int64_t c;
    int vectors;
    int64_t lanes;
};

/* Runs the statements on bundles that together cover the channels. */
#define FOR_BUNDLES(b, channels, ...)                                                              \
    do {                                                                                           \
        int64_t bundled = 0;                                                                       \
        for (; bundled + BUNDLE * VEC_LANES <= (channels); bundled += BUNDLE * VEC_LANES) {        \
            const struct bundle b = {bundled, BUNDLE, VEC_LANES};                                  \
            __VA_ARGS__                                                                            \
        }                                                                                          \
        FOR_VECTORS(rest, rest_lanes, bundled, channels, {                                         \
            const struct bundle b = {rest, 1, rest_lanes};                                         \
            __VA_ARGS__                                                                            \
        });                                                                                        \
    } while (0)

#define EACH_VECTOR(v, b) UNROLL for (int v = 0; v < (b).vectors; v++)

INLINE vec load_in(struct bundle b, int v, const struct image *image, int64_t pixel)
{
    return load_at(image, pixel, b.c + v * VEC_LANES, b.lanes);
}

INLINE void store_in(struct bundle b, int v, const struct image *image, int64_t pixel, vec value)
{
    store_at(image, pixel, b.c + v * VEC_LANES, b.lanes, value);
}

/* The floats in one window, at most. */
static inline int64_t window_floats(const struct pooling_job *job)
{
    return min64(job->windows.rows.kernel, job->full.height) *
           min64(job->windows.columns.kernel, job->full.width) * job->full.channels;
}

#endif
