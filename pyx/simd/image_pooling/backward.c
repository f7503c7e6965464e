/* Each pixel of dx gathers from the windows that cover it: one store, no clearing and no races. */
#include "simd/bundles.h"
#include "simd/image_pooling/pooling.h"

/* The same for every row, so each task works it out once. */
struct column_tables {
    struct cover *covers; /* Per column of dx. */
    float *weights;       /* Per column of dy: 1 / divisor. */
};

static size_t table_bytes(const struct pooling_job *job)
{
    return job->full.width * sizeof(struct cover) + job->pooled.width * sizeof(float);
}

static struct column_tables make_tables(const struct pooling_job *job, struct cover *memory)
{
    struct column_tables tables = {memory, (float *)(memory + job->full.width)};
    for (int64_t w = 0; w < job->full.width; w++)
        tables.covers[w] = windows_over(&job->windows.columns, job->pooled.width, w);
    for (int64_t j = 0; job->average && j < job->pooled.width; j++)
        tables.weights[j] = 1.0f / (float)window_span(&job->windows.columns, j).divisor;
    return tables;
}

/* One pixel of dx. */
struct target {
    int64_t pixel;
    int32_t place;         /* Within its image. */
    int64_t pooled_origin; /* The first pixel of that image in dy. */
    struct cover rows, columns;
};

INLINE void gather(const struct pooling_job *job, const float *weights, struct target at,
                   struct bundle b, int average)
{
    vec sum[BUNDLE];
    EACH_VECTOR(v, b) sum[v] = vec_zero();
    for (int64_t i = at.rows.start; i < at.rows.stop; i++) {
        float row_weight = average ? 1.0f / (float)window_span(&job->windows.rows, i).divisor : 0;
        for (int64_t j = at.columns.start; j < at.columns.stop; j++) {
            int64_t source = at.pooled_origin + i * job->pooled.width + j;
            EACH_VECTOR(v, b) {
                vec dy = load_in(b, v, &job->pooled, source);
                if (average)
                    sum[v] += row_weight * weights[j] * dy;
                else
                    sum[v] += vec_keep((ivec)load_in(b, v, &job->indices, source) == at.place, dy);
            }
        }
    }
    EACH_VECTOR(v, b) store_in(b, v, &job->full, at.pixel, sum[v]);
}

static int64_t rows_per_task(const struct pooling_job *job)
{
    return pixels_per_task(job->full.width * job->full.channels);
}

INLINE void gather_rows(const void *arguments, int64_t task, void *scratch, int average)
{
    const struct pooling_job job = *(const struct pooling_job *)arguments;
    const struct column_tables tables = make_tables(&job, scratch);
    int64_t rows = rows_per_task(&job), height = job.full.height, width = job.full.width;
    for (int64_t row = task * rows; row < min64((task + 1) * rows, job.full.num * height); row++) {
        struct target at = {
            .pixel = row * width,
            .place = (int32_t)(row % height * width),
            .pooled_origin = row / height * job.pooled.height * job.pooled.width,
            .rows = windows_over(&job.windows.rows, job.pooled.height, row % height),
        };
        for (int64_t w = 0; w < width; w++, at.pixel++, at.place++) {
            at.columns = tables.covers[w];
            FOR_BUNDLES(b, 0, job.full.channels, gather(&job, tables.weights, at, b, average););
        }
    }
}

static void maximum_task(const void *job, int64_t task, void *scratch)
{
    gather_rows(job, task, scratch, 0);
}

static void average_task(const void *job, int64_t task, void *scratch)
{
    gather_rows(job, task, scratch, 1);
}

int KERNEL(pool_backward)(const struct pooling_job *job)
{
    int64_t tasks = ceil_div(job->full.num * job->full.height, rows_per_task(job));
    return parallel_for(job->average ? average_task : maximum_task, job, tasks, table_bytes(job));
}
