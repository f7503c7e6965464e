/* Walking over images, and taking a transposed convolution apart into ordinary ones.
 *
 * Outputs that are `spread` apart meet the input with the same taps, and never multiply the zeros
 * between inputs. Such a set is a phase. An ordinary convolution has just one. */
#ifndef CAFFELITE_PHASE_H
#define CAFFELITE_PHASE_H

#include "simd/convolution/tile.h"

/* Along one axis, output i of the phase is output first_output + i * output_step, and its tap t is
 * tap first_tap + t * tap_step, which reads input origin + i * stride + t * dilation. */
struct phase {
    int64_t outputs, first_output, output_step;
    int64_t taps, first_tap, tap_step;
    int64_t origin, stride, dilation;
};

static inline int64_t phase_count(const struct slide *slide, int64_t outputs)
{
    return min64(slide->spread, outputs);
}

static inline int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

static inline struct phase phase_of(const struct slide *slide, int64_t outputs, int64_t index)
{
    int64_t spread = slide->spread, start = index - slide->pad, tap = 0;
    if (spread == 1)
        return (struct phase){outputs, 0, 1, slide->kernel, 0, 1, start, slide->stride,
                              slide->dilation};
    int64_t divisor = greatest_common_divisor(spread, slide->dilation);
    while (tap < slide->kernel && (start + tap * slide->dilation) % spread)
        tap++;
    return (struct phase){
        .outputs = ceil_div(outputs - index, spread),
        .first_output = index,
        .output_step = spread,
        .taps = ceil_div(slide->kernel - tap, spread / divisor),
        .first_tap = tap,
        .tap_step = spread / divisor,
        .origin = (start + tap * slide->dilation) / spread,
        .stride = 1,
        .dilation = slide->dilation / divisor,
    };
}

/* A place in a batch of grids, which is walked in row-major order. */
struct place {
    int64_t n, y, x;
};

static inline struct place place_of(int64_t index, int64_t height, int64_t width)
{
    return (struct place){index / width / height, index / width % height, index % width};
}

static inline void advance(struct place *place, int64_t steps, int64_t height, int64_t width)
{
    if ((place->x += steps) < width)
        return;
    place->x = 0;
    if (++place->y == height)
        *place = (struct place){place->n + 1, 0, 0};
}

static inline int64_t pixel_index(const struct image *image, int64_t n, int64_t y, int64_t x)
{
    return (n * image->height + y) * image->width + x;
}

static inline bool is_within(int64_t index, int64_t size)
{
    return (uint64_t)index < (uint64_t)size;
}

/* The i below `count` for which start + i * step lies in [0, size). */
static inline struct range steps_inside(int64_t start, int64_t step, int64_t count, int64_t size)
{
    if (start >= 0 && start + (count - 1) * step < size)
        return (struct range){0, count};
    int64_t first = max64(-start, 0), end = max64(size - start, 0);
    if (step > 1) {
        first = ceil_div(first, step);
        end = ceil_div(end, step);
    }
    end = min64(end, count);
    return first < end ? (struct range){first, end - first} : (struct range){0, 0};
}

/* A row of an image. One in the padding has no width. */
struct line {
    const float *data, *zeros;
    int64_t width, stride;
};

static inline struct line line_of(const struct image *image, int64_t n, int64_t y,
                                  const float *zeros)
{
    if (!is_within(y, image->height))
        return (struct line){zeros, zeros, 0, 0};
    return (struct line){image->data + pixel_index(image, n, y, 0) * image->stride, zeros,
                         image->width, image->stride};
}

/* Points `sources` at `count` pixels, `step` apart from `start` on, or at the zeros for those that
 * are not in the line. Returns those that are. */
static inline struct range enter_pixels(const float **sources, int64_t count,
                                        const struct line *line, int64_t start, int64_t step)
{
    struct range inside = steps_inside(start, step, count, line->width);
    const float *data = line->data, *zeros = line->zeros;
    int64_t i = 0, offset = (start + inside.first * step) * line->stride;
    int64_t jump = step * line->stride;
    for (; i < inside.first; i++)
        sources[i] = zeros;
    _Pragma("GCC unroll 4") for (; i < inside.first + inside.count; i++, offset += jump)
        sources[i] = data + offset;
    for (; i < count; i++)
        sources[i] = zeros;
    return inside;
}

/* Counts through the indices that are not `inside`. */
static inline int64_t outside(struct range inside, int64_t index)
{
    return index < inside.first ? index : index + inside.count;
}

#endif
