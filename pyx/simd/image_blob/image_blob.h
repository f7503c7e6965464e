/* A picture becomes the planes of a blob in one pass: resized, less a mean, and scaled.
 *
 * Resizing is bilinear without antialiasing. For bytes it rounds where OpenCV does, so the results
 * are equal. Nothing outside the picture's rows is read, and `planes` is overwritten. */
#ifndef CAFFELITE_IMAGE_BLOB_H
#define CAFFELITE_IMAGE_BLOB_H

#include "simd/kernel.h"

/* Tables are padded to a multiple of this, with copies of their last entry. */
enum { TAP_PADDING = 16 };

/* Result i along an axis blends the elements at first[i] and second[i], which count bytes, and
 * gives the second this weight. */
struct taps {
    int32_t *first, *second;
    float *weight;
};

/* plane = (channel - mean) * scale */
struct recipe {
    int64_t plane;
    float mean, scale;
};

struct image_blob_job {
    const uint8_t *pixels; /* Rows of `row_bytes` >= 4, `row_stride` apart, channels last. */
    int64_t row_bytes, row_stride, channels;
    int holds_floats;
    int blends; /* If not, every weight is 0. */
    struct taps down; /* Counts rows. */
    struct taps across;
    const struct recipe *recipes; /* One per channel. */
    float *planes;
    int64_t height, width;
};
DECLARE_KERNEL(int, image_to_planes, (const struct image_blob_job *job));

#endif
