/* The contracts of the int8 and bfloat16 kernels. docs/narrow-kernels.md has the design.
 *
 * The sources are compiled once per variant: an element type on an instruction set. A narrow
 * element is a uint8, or the upper half of a float32. Kernels know nothing of what a byte stands
 * for: the caller folds its scales and zero points into the epilogue.
 *
 * No array that a kernel writes may overlap another of its arrays, except that a transform may
 * work in place. Kernels touch nothing outside a tensor's channels. No result depends on the
 * number of threads. */
#ifndef CAFFELITE_NARROW_H
#define CAFFELITE_NARROW_H

#include <stdbool.h>

#include "general/pooling_window.h"

/* Like a `struct image`, but of float32 or of narrow elements. Steps are in bytes. */
struct tensor {
    char *data;
    int64_t num, height, width, channels, pixel_step;
    bool narrow;
};

enum narrow_activation { LINEAR, RECTIFIED, LEAKY };

/* What becomes of a sum s, in float32. Arrays have a value per channel.
 *
 *     v = s * scale + shift + residual * residual_scale
 *     RECTIFIED: v = max(v, 0)
 *     LEAKY:     v = min(max(v, 0) + slope * min(v, 0), ceiling) + zero
 *
 * A narrow output is v rounded to the nearest element, ties to even. A byte is clipped to 0..255;
 * for a NaN it is undefined, and so it is for |v| >= 2^31 in a convolution that is not LEAKY. */
struct narrow_epilogue {
    const float *scale, *shift;
    struct tensor residual; /* Its data may be NULL. */
    const float *residual_scale;
    enum narrow_activation activation;
    const float *slope, *ceiling, *zero;
};

/* Weights of shape (groups, outputs, height, width, inputs): int8 from -127 to 127, or bfloat16. */
struct narrow_filters {
    int64_t groups, outputs, height, width, inputs;
    bool dilated;   /* Whether a row's taps may lie apart in the input. */
    bool depthwise; /* Each group has one input and one output. */
    char *packed;
};

/* Tap t of output o reads the input at o * stride - pad + t * dilation. */
struct narrow_slide {
    int64_t stride, pad, dilation;
};

/* output = epilogue(the sum of weight * (x - centre) over the taps and the group's inputs).
 *
 * x is the input, or `padding` outside it. A float32 input is first rounded to narrow elements:
 * to bytes as input * input_scale + padding. Integer sums are exact; sums of bfloat16 products
 * are in float32. An infinity or a NaN may reach, as NaN, the next pixel or group too. */
struct narrow_convolution {
    struct tensor input, output;
    const void *padding; /* One pixel of narrow elements. */
    const float *input_scale;
    struct narrow_filters filters;
    struct narrow_slide y, x;
    struct narrow_epilogue epilogue;
    int32_t *offsets; /* Filled in by `prepare`: where each step of a sum finds its input. */
};

/* The results of up to three convolutions in turn, of which only the last one's are stored.
 * The tensors between them are narrow and dense. Only `last` has a residual; it is NULL, or has a
 * 1x1 window, stride 1, no pad, and whole words of inputs. */
struct narrow_separable {
    const struct narrow_convolution *first, *depthwise, *last;
};

/* output = epilogue(input) */
struct narrow_transform {
    struct tensor input, output;
    struct narrow_epilogue epilogue;
};

/* output = epilogue(the maximum or average of input - zero over a window, or 0 for an empty one).
 * If the epilogue's scale is NULL: the maxima themselves, from narrow to narrow, or `zero`. */
struct narrow_pooling {
    struct tensor input, output;
    const void *zero; /* One pixel of narrow elements. */
    struct windows windows;
    bool average;
    struct narrow_epilogue epilogue;
};

/* output = epilogue(x * (bias + weight * the sum of x^2 within `radius` channels)^-0.75), for
 * x = input * scale + shift. The power is good to 2^-10; its base must be finite and normal. */
struct narrow_lrn {
    struct tensor input, output;
    const float *scale, *shift;
    int64_t radius;
    float bias, weight;
    struct narrow_epilogue epilogue;
};

struct narrow_variant {
    int element_bytes;
    int centre;     /* 128 where bytes are multiplied as signed numbers, otherwise 0. */
    int pair_limit; /* The largest magnitude of the sum of two neighbouring int8 weights. */
    int lanes;      /* Sums per vector. */

    int64_t (*packed_bytes)(const struct narrow_filters *filters);
    int (*pack)(const struct narrow_filters *filters, const void *weights);
    int64_t (*offset_count)(const struct narrow_filters *filters);
    void (*prepare)(struct narrow_convolution *job);
    int (*convolve)(const struct narrow_convolution *job);
    int (*separable)(const struct narrow_separable *job);
    int (*transform)(const struct narrow_transform *job);
    int (*pool)(const struct narrow_pooling *job);
    int (*lrn)(const struct narrow_lrn *job);
};

static inline int64_t tensor_pixels(const struct tensor *tensor)
{
    return tensor->num * tensor->height * tensor->width;
}

#endif
