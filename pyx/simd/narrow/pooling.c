/* Pooling. Maxima that keep their encoding never leave the narrow type; all else is in float32. */
#include <math.h>

#include "simd/narrow/kernels.h"

enum { TASK_ELEMENTS = 131072 };

struct window {
    int64_t corner; /* The first pixel that it covers. */
    int64_t height, width, divisor, output;
};

INLINE void maximum_block(const struct narrow_pooling *job, struct window at, int64_t height,
                          int64_t width, int64_t offset, int64_t bytes)
{
    int64_t step = job->input.pixel_step, row_step = job->input.width * step;
    const char *from = job->input.data + at.corner * step + offset;
    struct maximum most = maximum_of(load_first_bytes(from, bytes, VEC_BYTES));
    _Pragma("GCC unroll 3") for (int64_t y = 0; y < height; y++, from += row_step)
        _Pragma("GCC unroll 3") for (int64_t x = 0; x < width; x++)
            most = raise_maximum(most, load_first_bytes(from + x * step, bytes, VEC_BYTES));
    char *to = job->output.data + at.output * job->output.pixel_step + offset;
    store_first_bytes(to, maximum_elements(most), bytes, VEC_BYTES);
}

INLINE void maximum_pixel(const struct narrow_pooling *job, struct window at, int64_t height,
                          int64_t width)
{
    int64_t bytes = job->input.channels * ELEMENT_BYTES, offset = 0;
    for (; offset + VEC_BYTES <= bytes; offset += VEC_BYTES)
        maximum_block(job, at, height, width, offset, VEC_BYTES);
    if (offset < bytes)
        maximum_block(job, at, height, width, offset, bytes - offset);
}

INLINE void copy_maxima(const struct narrow_pooling *job, struct window at)
{
    if (at.height == 3 && at.width == 3)
        maximum_pixel(job, at, 3, 3);
    else if (at.height == 2 && at.width == 2)
        maximum_pixel(job, at, 2, 2);
    else if (at.height && at.width)
        maximum_pixel(job, at, at.height, at.width);
    else
        memcpy(address_in(&job->output, at.output, 0), job->zero,
               job->input.channels * ELEMENT_BYTES);
}

/* Row by row, so that a global average of a large image keeps its small terms. */
INLINE vec pool_vector(const struct narrow_pooling *job, bool average, struct window at, int64_t c,
                       int64_t lanes)
{
    vec zero = load_narrow((const char *)job->zero + c * ELEMENT_BYTES, lanes);
    vec total = vec_zero(), most = vec_splat(-INFINITY), nans = vec_zero();
    for (int64_t y = 0; y < at.height; y++) {
        vec row = vec_zero();
        int64_t first = at.corner + y * job->input.width;
        for (int64_t pixel = first; pixel < first + at.width; pixel++) {
            vec value = load_from(&job->input, pixel, c, lanes) - zero;
            row += value;
            most = vec_max(value, most);
            nans = vec_either_nan(nans, value);
        }
        total += row;
    }
    if (average || !at.height || !at.width)
        return total / (float)at.divisor;
    return (vec)((ivec)most | (ivec)nans);
}

INLINE void pool_pixel(const struct narrow_pooling *job, bool average, struct window at, float *to)
{
    int64_t c = 0, channels = job->input.channels;
    for (; c + VEC_LANES <= channels; c += VEC_LANES)
        vec_store(to + c, pool_vector(job, average, at, c, VEC_LANES));
    if (c < channels)
        vec_store(to + c, pool_vector(job, average, at, c, channels - c));
}

static int64_t rows_per_task(const struct narrow_pooling *job)
{
    int64_t window = min64(job->windows.rows.kernel, job->input.height) *
                     min64(job->windows.columns.kernel, job->input.width);
    return ceil_div(TASK_ELEMENTS, max64(1, job->output.width * window * job->input.channels));
}

static void pool_task(const void *shared, int64_t task, void *scratch)
{
    const struct narrow_pooling job = *(const struct narrow_pooling *)shared;
    const struct narrow_pooling *original = shared; /* Its address may escape; the copy's not. */
    int64_t count = rows_per_task(&job), height = job.output.height;
    int64_t stop = min64((task + 1) * count, job.output.num * height);
    for (int64_t row = task * count; row < stop; row++) {
        struct span ys = window_span(&job.windows.rows, row % height);
        int64_t line = (row / height * job.input.height + ys.start) * job.input.width;
        for (int64_t x = 0; x < job.output.width; x++) {
            struct span xs = window_span(&job.windows.columns, x);
            struct window at = {line + xs.start, max64(0, ys.stop - ys.start),
                                max64(0, xs.stop - xs.start), ys.divisor * xs.divisor,
                                row * job.output.width + x};
            if (!job.epilogue.scale) {
                copy_maxima(&job, at);
                continue;
            }
            if (job.average)
                pool_pixel(&job, true, at, scratch);
            else
                pool_pixel(&job, false, at, scratch);
            struct sums sums = {scratch, at.output, 1, 0, job.input.channels, 0};
            KERNEL(finish_sums)(&original->epilogue, &original->output, &sums);
        }
    }
}

int KERNEL(pool)(const struct narrow_pooling *job)
{
    int64_t tasks = ceil_div(job->output.num * job->output.height, rows_per_task(job));
    size_t pixel_bytes = round_up(job->input.channels, VEC_LANES) * sizeof(float);
    return parallel_for(pool_task, job, tasks, pixel_bytes);
}
