/* Working on several vectors of a pixel at once spreads the cost of the branches around them. */
#ifndef CAFFELITE_BUNDLES_H
#define CAFFELITE_BUNDLES_H

#include "simd/patches.h"

enum { BUNDLE = 4 };

/* `vectors` vectors from channel `c` on, of `lanes` channels each. */
struct bundle {
    int64_t c;
    int vectors;
    int64_t lanes;
};

/* Runs the statements on bundles `b` that cover the channels from `start` up to `stop`. */
#define FOR_BUNDLES(b, start, stop, ...)                                                           \
    do {                                                                                           \
        int64_t bundled = (start);                                                                 \
        for (; bundled + BUNDLE * VEC_LANES <= (stop); bundled += BUNDLE * VEC_LANES) {            \
            const struct bundle b = {bundled, BUNDLE, VEC_LANES};                                  \
            __VA_ARGS__                                                                            \
        }                                                                                          \
        FOR_VECTORS(rest, rest_lanes, bundled, stop, {                                             \
            const struct bundle b = {rest, 1, rest_lanes};                                         \
            __VA_ARGS__                                                                            \
        });                                                                                        \
    } while (0)

/* The same for every pixel `p` of a patch. */
#define FOR_PATCH_BUNDLES(p, b, patch, ...)                                                        \
    for (int64_t p = (patch).pixel; p < (patch).pixel_stop; p++)                                   \
    FOR_BUNDLES(b, (patch).channel, (patch).channel_stop, __VA_ARGS__)

#define EACH_VECTOR(v, b) UNROLL for (int v = 0; v < (b).vectors; v++)

/* Vector `v` of a bundle, in an array with one value per channel, or in a pixel of an image. */
INLINE vec per_channel(struct bundle b, int v, const float *values)
{
    return vec_load_upto(values + b.c + v * VEC_LANES, b.lanes);
}

INLINE vec load_in(struct bundle b, int v, const struct image *image, int64_t pixel)
{
    return per_channel(b, v, image->data + pixel * image->stride);
}

INLINE void store_in(struct bundle b, int v, const struct image *image, int64_t pixel, vec value)
{
    store_at(image, pixel, b.c + v * VEC_LANES, b.lanes, value);
}

#endif
