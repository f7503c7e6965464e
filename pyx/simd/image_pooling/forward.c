#include <math.h>

#include "simd/bundles.h"
#include "simd/image_pooling/pooling.h"

/* One window of one image, and the pixel that it makes. */
struct window {
    int64_t origin; /* The image's first pixel. */
    struct span rows, columns;
    int64_t output;
};

INLINE void maximum(const struct pooling_job *job, struct window at, struct bundle b, int indexed)
{
    vec best[BUNDLE], nans[BUNDLE];
    ivec index[BUNDLE];
    EACH_VECTOR(v, b) {
        best[v] = vec_splat(-INFINITY);
        nans[v] = vec_zero();
        index[v] = (ivec){0} + (int32_t)(at.rows.start * job->full.width + at.columns.start);
    }
    for (int64_t h = at.rows.start; h < at.rows.stop; h++) {
        int64_t row = h * job->full.width;
        for (int64_t place = row + at.columns.start; place < row + at.columns.stop; place++)
            EACH_VECTOR(v, b) {
                vec x = load_in(b, v, &job->full, at.origin + place);
                if (indexed) /* Places only rise, so the larger one is the later one. */
                    index[v] = ivec_max(index[v], (x > best[v]) & (int32_t)place);
                best[v] = vec_max(x, best[v]);
                nans[v] = vec_either_nan(nans[v], x);
            }
    }
    EACH_VECTOR(v, b) {
        store_in(b, v, &job->pooled, at.output, (vec)((ivec)best[v] | (ivec)nans[v]));
        if (indexed)
            store_in(b, v, &job->indices, at.output, (vec)index[v]);
    }
}

/* Row by row, so that a global average of a large image keeps its small terms. */
INLINE void average(const struct pooling_job *job, struct window at, struct bundle b)
{
    vec total[BUNDLE], row_sum[BUNDLE];
    EACH_VECTOR(v, b) total[v] = vec_zero();
    for (int64_t h = at.rows.start; h < at.rows.stop; h++) {
        EACH_VECTOR(v, b) row_sum[v] = vec_zero();
        for (int64_t w = at.columns.start; w < at.columns.stop; w++)
            EACH_VECTOR(v, b)
                row_sum[v] += load_in(b, v, &job->full, at.origin + h * job->full.width + w);
        EACH_VECTOR(v, b) total[v] += row_sum[v];
    }
    float area = (float)(at.rows.divisor * at.columns.divisor);
    EACH_VECTOR(v, b) store_in(b, v, &job->pooled, at.output, total[v] / area);
}

static void empty_window(const struct pooling_job *job, int64_t output)
{
    size_t bytes = job->pooled.channels * sizeof(float);
    memset(job->pooled.data + output * job->pooled.stride, 0, bytes);
    if (job->indices.data)
        memset(job->indices.data + output * job->indices.stride, -1, bytes);
}

enum method { MAXIMUM, INDEXED_MAXIMUM, AVERAGE };

INLINE void pool_row(const struct pooling_job *job, int64_t row, enum method method)
{
    struct window at = {
        .origin = row / job->pooled.height * job->full.height * job->full.width,
        .rows = window_span(&job->windows.rows, row % job->pooled.height),
        .output = row * job->pooled.width,
    };
    for (int64_t j = 0; j < job->pooled.width; j++, at.output++) {
        at.columns = window_span(&job->windows.columns, j);
        if (at.rows.stop <= at.rows.start || at.columns.stop <= at.columns.start)
            empty_window(job, at.output);
        else if (method == AVERAGE)
            FOR_BUNDLES(b, 0, job->full.channels, average(job, at, b););
        else
            FOR_BUNDLES(b, 0, job->full.channels, maximum(job, at, b, method == INDEXED_MAXIMUM););
    }
}

static int64_t rows_per_task(const struct pooling_job *job)
{
    int64_t window_pixels = min64(job->windows.rows.kernel, job->full.height) *
                            min64(job->windows.columns.kernel, job->full.width);
    return pixels_per_task(job->pooled.width * window_pixels * job->full.channels);
}

INLINE void pool_rows(const void *arguments, int64_t task, enum method method)
{
    const struct pooling_job job = *(const struct pooling_job *)arguments;
    int64_t rows = rows_per_task(&job);
    int64_t stop = min64((task + 1) * rows, job.pooled.num * job.pooled.height);
    for (int64_t row = task * rows; row < stop; row++)
        pool_row(&job, row, method);
}

static void maximum_task(const void *job, int64_t task, UNUSED void *scratch)
{
    pool_rows(job, task, MAXIMUM);
}

static void indexed_maximum_task(const void *job, int64_t task, UNUSED void *scratch)
{
    pool_rows(job, task, INDEXED_MAXIMUM);
}

static void average_task(const void *job, int64_t task, UNUSED void *scratch)
{
    pool_rows(job, task, AVERAGE);
}

int KERNEL(pool_forward)(const struct pooling_job *job)
{
    task_fn run = job->average        ? average_task
                  : job->indices.data ? indexed_maximum_task
                                      : maximum_task;
    int64_t tasks = ceil_div(job->pooled.num * job->pooled.height, rows_per_task(job));
    return parallel_for(run, job, tasks, 0);
}
