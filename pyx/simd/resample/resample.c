#include "simd/resample/resample.h"
#include "simd/patches.h"

INLINE vec blend(vec low, vec high, float weight) { return (1 - weight) * low + weight * high; }

INLINE vec blend_across(const float *row, int64_t low, int64_t high, float weight, int64_t left)
{
    return blend(vec_load_upto(row + low, left), vec_load_upto(row + high, left), weight);
}

static void resample_row(const struct resample_job *job, int64_t row)
{
    const struct image x = job->x, y = job->y;
    struct tap down = job->rows[row % y.height];
    const float *upper = x.data + (row / y.height * x.height + down.low) * x.width * x.stride;
    const float *lower = upper + (down.high - down.low) * x.width * x.stride;
    float *out = y.data + row * y.width * y.stride;
    for (int64_t j = 0; j < y.width; j++, out += y.stride) {
        struct tap across = job->columns[j];
        int64_t low = across.low * x.stride, high = across.high * x.stride;
        if (down.weight == 0 && across.weight == 0) {
            FOR_VECTORS(c, lanes, 0, y.channels,
                        vec_store_upto(out + c, vec_load_upto(upper + low + c, lanes), lanes););
            continue;
        }
        FOR_VECTORS(c, lanes, 0, y.channels, {
            vec above = blend_across(upper + c, low, high, across.weight, lanes);
            vec below = blend_across(lower + c, low, high, across.weight, lanes);
            vec_store_upto(out + c, blend(above, below, down.weight), lanes);
        });
    }
}

static int64_t rows_per_task(const struct image *y)
{
    return pixels_per_task(y->width * y->channels);
}

static void resample_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct resample_job *job = arguments;
    int64_t rows = rows_per_task(&job->y);
    int64_t stop = min64((task + 1) * rows, job->y.num * job->y.height);
    for (int64_t row = task * rows; row < stop; row++)
        resample_row(job, row);
}

int KERNEL(resample)(const struct resample_job *job)
{
    const struct image *y = &job->y;
    if (pixel_count(y) == 0 || y->channels == 0)
        return KERNEL_OK;
    return parallel_for(resample_task, job, ceil_div(y->num * y->height, rows_per_task(y)), 0);
}
