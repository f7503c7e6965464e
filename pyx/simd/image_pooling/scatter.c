/* The gradient of a maximum, element by element. Its cost does not grow with the window, and few
 * channels waste no lanes. Each task clears a band of rows and adds what falls into it. */
#include "simd/image_pooling/pooling.h"
#include "simd/patches.h"

enum { WINDOWS_PER_BAND = 4 }; /* A window that straddles two bands is visited twice. */

static int64_t band_rows(const struct pooling_job *job)
{
    return max64(pixels_per_task(job->full.width * job->full.channels),
                 WINDOWS_PER_BAND * min64(job->windows.rows.kernel, job->full.height));
}

static void clear_rows(const struct image *image, int64_t start, int64_t stop)
{
    const size_t pixel_bytes = image->channels * sizeof(float);
    float *first = image->data + start * image->width * image->stride;
    if (image->stride == image->channels)
        memset(first, 0, (stop - start) * image->width * pixel_bytes);
    else
        for (int64_t p = 0; p < (stop - start) * image->width; p++)
            memset(first + p * image->stride, 0, pixel_bytes);
}

/* Rows `top` up to `bottom` of image `n`. `channels` is a constant for planes. */
INLINE void scatter_band(const struct pooling_job *job, int64_t n, int64_t top, int64_t bottom,
                         int64_t channels)
{
    const struct image dx = job->full, dy = job->pooled, indices = job->indices;
    const int64_t first = top * dx.width, count = (bottom - top) * dx.width;
    float *band = dx.data + (n * dx.height * dx.width + first) * dx.stride;
    int64_t start = n * dy.height, stop = start + dy.height;
    if (bottom - top < dx.height) {
        stop = start + windows_over(&job->windows.rows, dy.height, bottom - 1).stop;
        start += windows_over(&job->windows.rows, dy.height, top).start;
    }
    for (int64_t p = start * dy.width; p < stop * dy.width; p++)
        for (int64_t c = 0; c < channels; c++) {
            int32_t place;
            memcpy(&place, indices.data + p * indices.stride + c, sizeof place);
            if ((uint64_t)(place - first) < (uint64_t)count)
                band[(place - first) * dx.stride + c] += dy.data[p * dy.stride + c];
        }
}

static void scatter_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct pooling_job job = *(const struct pooling_job *)arguments;
    const int64_t height = job.full.height, rows = band_rows(&job);
    const int64_t stop = min64((task + 1) * rows, job.full.num * height);
    clear_rows(&job.full, task * rows, stop);
    for (int64_t n = task * rows / height; n * height < stop; n++) {
        int64_t top = max64(task * rows - n * height, 0), bottom = min64(stop - n * height, height);
        if (job.full.channels == 1)
            scatter_band(&job, n, top, bottom, 1);
        else
            scatter_band(&job, n, top, bottom, job.full.channels);
    }
}

int KERNEL(pool_scatter)(const struct pooling_job *job)
{
    int64_t tasks = ceil_div(job->full.num * job->full.height, band_rows(job));
    return parallel_for(scatter_task, job, tasks, 0);
}
