/* Cutting a channels-last image into tasks, and a pixel into vectors. */
#ifndef CAFFELITE_PATCHES_H
#define CAFFELITE_PATCHES_H

#include "simd/vector.h"

/* A few microseconds of work: enough to outweigh claiming it, and handing it to another core. */
enum { PATCH_FLOATS = 16384 };

/* A run of whole pixels, or part of one very long pixel. */
struct patch {
    int64_t pixel, pixel_stop, channel, channel_stop;
};

static inline int64_t pixels_per_task(int64_t floats_per_pixel)
{
    return max64(1, PATCH_FLOATS / max64(1, floats_per_pixel));
}

static inline int64_t patch_count(const struct image *image)
{
    return ceil_div(pixel_count(image), pixels_per_task(image->channels)) *
           ceil_div(image->channels, PATCH_FLOATS);
}

static inline struct patch patch_at(const struct image *image, int64_t task)
{
    int64_t pixels = pixels_per_task(image->channels);
    int64_t pieces = ceil_div(image->channels, PATCH_FLOATS);
    int64_t pixel = task / pieces * pixels, channel = task % pieces * PATCH_FLOATS;
    return (struct patch){pixel, min64(pixel + pixels, pixel_count(image)), channel,
                          min64(channel + PATCH_FLOATS, image->channels)};
}

/* Runs the statements once per vector of the channels from `start` up to `stop`, with `c` as the
 * first channel and `lanes` as their number. They are compiled twice, so that for whole vectors
 * `lanes` is a constant, and vec_load_upto and vec_store_upto test nothing. */
#define FOR_VECTORS(c, lanes, start, stop, ...)                                                    \
    do {                                                                                           \
        int64_t c = (start);                                                                       \
        for (; c + VEC_LANES <= (stop); c += VEC_LANES) {                                          \
            const int64_t lanes = VEC_LANES;                                                       \
            __VA_ARGS__                                                                            \
        }                                                                                          \
        if (c < (stop)) {                                                                          \
            const int64_t lanes = ((stop) - c) & (VEC_LANES - 1);                                  \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    } while (0)

/* The same for every pixel `p` of a patch. */
#define FOR_PATCH(p, c, lanes, patch, ...)                                                         \
    for (int64_t p = (patch).pixel; p < (patch).pixel_stop; p++)                                   \
    FOR_VECTORS(c, lanes, (patch).channel, (patch).channel_stop, __VA_ARGS__)

INLINE vec load_at(const struct image *image, int64_t pixel, int64_t channel, int64_t lanes)
{
    return vec_load_upto(image->data + pixel * image->stride + channel, lanes);
}

INLINE void store_at(const struct image *image, int64_t pixel, int64_t channel, int64_t lanes,
                     vec v)
{
    vec_store_upto(image->data + pixel * image->stride + channel, v, lanes);
}

#endif
