/* The contracts of the convolution and inner-product kernels. The design is in
 * docs/convolution-kernels.md.
 *
 * No array that a kernel writes may overlap another of its arrays. Kernels touch nothing outside
 * an image's channels. The order of a sum depends on the sizes alone, but for the weight gradients,
 * where it also depends on the thread count. */
#ifndef CAFFELITE_CONVOLUTION_H
#define CAFFELITE_CONVOLUTION_H

#include <stdatomic.h>

#include "simd/formula/terms.h"

/* Along one axis, tap t of output o reads the input at (o * stride - pad + t * dilation) / spread,
 * or zero where that is not a whole number within the input. `pad` may be negative.
 * A transposed convolution has a spread in place of a stride; one of the two is always 1. */
struct slide {
    int64_t kernel, stride, pad, dilation, spread;
};

/* output[n, y, x, o] sums weight[o, i, tap] * input[..., i] over the taps and o's group. */
struct correlation {
    struct image input, output;
    struct slide y, x;
    int64_t groups;
};

enum activation { ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_GENERAL, ACTIVATION_FORMULA };

/* What happens to a sum before it is stored, in this order. Arrays have a value per channel. */
struct epilogue {
    const float *scale, *shift; /* Both, or both NULL. */
    struct image residual;      /* Added, unless its data is NULL. */
    enum activation activation;
    const float *slope; /* ACTIVATION_GENERAL is min(max(x, 0) + slope * min(x, 0), ceiling). */
    float ceiling;
    struct formula formula; /* Of one input. */
    int64_t panel_gap; /* Floats left out of the output after each panel's channels; as a rule 0. */
};

/* Weights of shape (groups, outputs, inputs, height, width), in any layout. Steps are in floats. */
struct filters {
    const float *data;
    int64_t groups, outputs, inputs, height, width;
    int64_t group_step, output_step, input_step, y_step, x_step;
};

/* `tile` is 0 for the direct and depthwise kernels. For Winograd's it is the side of an output
 * tile, 2 or 4; the kernel is then 3x3 or 5x5, and stride and spread are 1. */
struct pack_job {
    struct filters filters;
    int64_t tile;
    float *packed; /* Of packed_floats(job) floats, for the same instruction set. */
    atomic_int *weights_are_finite; /* Set by packing for a tile of 0. */
};

struct forward_job {
    struct correlation correlation;
    int64_t tile;
    const float *packed;
    const atomic_int *weights_are_finite; /* Otherwise a zero input cannot be skipped. */
    struct epilogue epilogue;
};

/* The correlation's output is the gradient, and is only read. Its spread is 1. */
struct gradient_job {
    struct correlation correlation;
    int64_t tile;
    float *weights; /* (output channels, input channels / groups, height, width); accumulates. */
};

struct channel_sum_job {
    struct image image;
    float *sums; /* One per channel; accumulates. */
};

/* result (rows, columns) = left (rows, depth) times a matrix of weights, plus bias unless NULL. */
struct matrix_job {
    const float *left, *weights, *bias;
    float *result;
    int64_t rows, columns, depth;
};

DECLARE_KERNEL(int64_t, packed_floats, (const struct pack_job *job));
DECLARE_KERNEL(int, pack_filters, (const struct pack_job *job));
/* For a tile of 0, the inverse: `weights` takes the place of the filters' data, with its steps. */
DECLARE_KERNEL(void, unpack_filters, (const struct pack_job *job, float *weights));

/* As those of a 1x1 window with an output per tap and output channel, from the last tap back. */
DECLARE_KERNEL(int64_t, scattering_floats, (const struct pack_job *job));
DECLARE_KERNEL(int, pack_scattering, (const struct pack_job *job));

DECLARE_KERNEL(int, direct_forward, (const struct forward_job *job));
DECLARE_KERNEL(int, winograd_forward, (const struct forward_job *job));
/* The stride is 1. The filters are packed by pack_scattering. */
DECLARE_KERNEL(int, scatter_forward, (const struct forward_job *job));
/* Each group has at most 8 input channels. The filters are packed as if they were all of one
 * group. */
DECLARE_KERNEL(int, depthwise_forward, (const struct forward_job *job));

DECLARE_KERNEL(int, direct_gradient, (const struct gradient_job *job));
DECLARE_KERNEL(int, winograd_gradient, (const struct gradient_job *job));
DECLARE_KERNEL(int, depthwise_gradient, (const struct gradient_job *job));
DECLARE_KERNEL(int, channel_sum, (const struct channel_sum_job *job));

/* The weights are (columns, depth) for the first, and (depth, columns) for the second. */
DECLARE_KERNEL(int, dot_products, (const struct matrix_job *job));
DECLARE_KERNEL(int, matrix_product, (const struct matrix_job *job));

#endif
