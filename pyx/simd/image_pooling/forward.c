/* Four vectors are pooled at once, to hide the latency of a maximum and the cost of the loops. They
 * are neighbouring channels of one window, or else the same channels of neighbouring windows. With
 * few channels, each vector is a stretch of a row, in which several windows begin. */
#include <math.h>

#include "simd/bundles.h"
#include "simd/image_pooling/pooling.h"

enum method { MAXIMUM, INDEXED_MAXIMUM, AVERAGE };

/* One window of one image, and the pixel that it makes. */
struct window {
    int64_t origin; /* The image's first pixel. */
    struct span rows, columns;
    int64_t output;
};

/* The windows that share a vector. Lanes between them are worked out too, and dropped. */
struct crowd {
    int64_t windows, lanes, results;
    ivec lane, pixel; /* Each result's lane, and each lane's pixel. */
};

/* Vector `v` lies `v` times this far from the first. */
struct spacing {
    int64_t channels, windows, pixels;
    const struct crowd *crowd; /* NULL if a vector has one window. */
};

INLINE const float *first_tap(const struct pooling_job *job, struct window at, int64_t h, int64_t c)
{
    int64_t pixel = at.origin + h * job->full.width + at.columns.start;
    return job->full.data + pixel * job->full.stride + c;
}

INLINE vec pick_lanes(vec v, ivec lanes)
{
#if defined(ISA_IS_AVX512)
    return _mm512_permutexvar_ps((__m512i)lanes, v);
#elif defined(ISA_IS_AVX2)
    return _mm256_permutevar8x32_ps(v, (__m256i)lanes);
#else
    return (vec){v[lanes[0]], v[lanes[1]], v[lanes[2]], v[lanes[3]]};
#endif
}

INLINE void store_result(const struct image *image, struct window at, struct bundle b,
                         struct spacing apart, int v, vec value)
{
    const int64_t pixel = at.output + v * apart.windows;
    if (apart.crowd)
        store_at(image, pixel, 0, apart.crowd->results, pick_lanes(value, apart.crowd->lane));
    else
        store_at(image, pixel, b.c + v * apart.channels, b.lanes, value);
}

/* `seen` starts as 0, and is a NaN in each lane where any `x` has been one. */
INLINE vec note_nan(vec seen, vec x)
{
#if defined(ISA_IS_AVX512) /* One instruction, where a comparison takes two. */
    return _mm512_fixupimm_ps(seen, x, _mm512_set1_epi32(0x33), 0);
#else
    return vec_either_nan(seen, x);
#endif
}

INLINE void maximum(const struct pooling_job *job, struct window at, struct bundle b,
                    struct spacing apart, int indexed)
{
    const int64_t step = apart.pixels * job->full.stride + apart.channels;
    vec best[BUNDLE], nans[BUNDLE];
    ivec index[BUNDLE]; /* As if in the first window. */
    EACH_VECTOR(v, b) {
        best[v] = vec_splat(-INFINITY);
        nans[v] = vec_zero();
        index[v] = (ivec){0} + (int32_t)(at.rows.start * job->full.width + at.columns.start);
    }
    for (int64_t h = at.rows.start; h < at.rows.stop; h++) {
        const float *tap = first_tap(job, at, h, b.c);
        for (int64_t w = at.columns.start; w < at.columns.stop; w++, tap += job->full.stride)
            EACH_VECTOR(v, b) {
                vec x = vec_load_upto(tap + v * step, b.lanes);
                int32_t place = (int32_t)(h * job->full.width + w);
                if (indexed) /* Places only rise, so the larger one is the later one. */
                    index[v] = ivec_max(index[v], (x > best[v]) & place);
                best[v] = vec_max(x, best[v]);
                nans[v] = note_nan(nans[v], x);
            }
    }
    EACH_VECTOR(v, b) {
        store_result(&job->pooled, at, b, apart, v, (vec)((ivec)best[v] | (ivec)nans[v]));
        if (indexed && apart.crowd)
            index[v] += apart.crowd->pixel;
        if (indexed)
            store_result(&job->indices, at, b, apart, v,
                         (vec)(index[v] + (int32_t)(v * apart.pixels)));
    }
}

/* Row by row, so that a global average of a large image keeps its small terms. */
INLINE void average(const struct pooling_job *job, struct window at, struct bundle b,
                    struct spacing apart)
{
    const int64_t step = apart.pixels * job->full.stride + apart.channels;
    vec total[BUNDLE], row_sum[BUNDLE];
    EACH_VECTOR(v, b) total[v] = vec_zero();
    for (int64_t h = at.rows.start; h < at.rows.stop; h++) {
        const float *tap = first_tap(job, at, h, b.c);
        EACH_VECTOR(v, b) row_sum[v] = vec_zero();
        for (int64_t w = at.columns.start; w < at.columns.stop; w++, tap += job->full.stride)
            EACH_VECTOR(v, b) row_sum[v] += vec_load_upto(tap + v * step, b.lanes);
        EACH_VECTOR(v, b) total[v] += row_sum[v];
    }
    float area = (float)(at.rows.divisor * at.columns.divisor);
    EACH_VECTOR(v, b) store_result(&job->pooled, at, b, apart, v, total[v] / area);
}

INLINE void pool(const struct pooling_job *job, struct window at, struct bundle b,
                 struct spacing apart, enum method method)
{
    if (method == AVERAGE)
        average(job, at, b, apart);
    else
        maximum(job, at, b, apart, method == INDEXED_MAXIMUM);
}

static void empty_window(const struct pooling_job *job, int64_t output)
{
    size_t bytes = job->pooled.channels * sizeof(float);
    memset(job->pooled.data + output * job->pooled.stride, 0, bytes);
    if (job->indices.data)
        memset(job->indices.data + output * job->indices.stride, -1, bytes);
}

struct plan {
    struct pooling_job job;
    int64_t rows_per_task, channel_parts, part_channels;
    int64_t first_whole, last_whole; /* The windows of a row that no edge cuts, if enough do. */
    struct crowd crowd;
};

INLINE struct window whole_window(const struct pooling_job *job, struct window row, int64_t j)
{
    const struct window_axis columns = job->windows.columns;
    const int64_t left = j * columns.stride - columns.pad;
    return (struct window){
        row.origin, row.rows, {left, left + columns.kernel, columns.kernel}, row.output + j};
}

INLINE void pool_crowds(const struct plan *plan, const struct pooling_job *job, struct window row,
                        enum method method)
{
    const struct crowd *crowd = &plan->crowd;
    const struct spacing apart = {0, crowd->windows, crowd->windows * job->windows.columns.stride,
                                  crowd};
    const int64_t group = BUNDLE * crowd->windows;
    for (int64_t next = plan->first_whole; next <= plan->last_whole; next += group)
        pool(job, whole_window(job, row, min64(next, plan->last_whole + 1 - group)),
             (struct bundle){0, BUNDLE, crowd->lanes}, apart, method);
}

/* The channels from `start` on, of a row's whole windows. The last group overlaps the one before. */
INLINE void pool_groups(const struct plan *plan, const struct pooling_job *job, struct window row,
                        int64_t start, enum method method)
{
    const struct spacing apart = {.windows = 1, .pixels = job->windows.columns.stride};
    for (int64_t next = plan->first_whole; next <= plan->last_whole; next += BUNDLE) {
        const struct window at = whole_window(job, row, min64(next, plan->last_whole + 1 - BUNDLE));
        FOR_VECTORS(c, lanes, start, job->full.channels,
                    pool(job, at, (struct bundle){c, BUNDLE, lanes}, apart, method););
    }
}

INLINE void pool_row(const struct plan *plan, const struct pooling_job *job, struct window row,
                     enum method method)
{
    const int64_t channels = job->full.channels, unbundled = channels % (BUNDLE * VEC_LANES);
    const struct spacing apart = {.channels = VEC_LANES};
    const int has_rows = row.rows.start < row.rows.stop;
    if (has_rows && plan->crowd.windows)
        pool_crowds(plan, job, row, method);
    else if (has_rows && unbundled)
        pool_groups(plan, job, row, channels - unbundled, method);
    for (int64_t j = 0; j < job->pooled.width; j++) {
        int is_grouped = has_rows && plan->first_whole <= j && j <= plan->last_whole;
        if (is_grouped && unbundled == channels) {
            j = plan->last_whole;
            continue;
        }
        const struct window at = {row.origin, row.rows, window_span(&job->windows.columns, j),
                                  row.output + j};
        if (!has_rows || at.columns.stop <= at.columns.start)
            empty_window(job, at.output);
        else
            FOR_BUNDLES(b, 0, is_grouped ? channels - unbundled : channels,
                        pool(job, at, b, apart, method););
    }
}

static struct image some_channels(struct image image, int64_t start, int64_t most)
{
    image.data = image.data ? image.data + start : NULL;
    image.channels = min64(most, image.channels - start);
    return image;
}

INLINE void pool_rows(const struct plan *plan, int64_t task, enum method method)
{
    struct pooling_job job = plan->job;
    int64_t first_channel = task % plan->channel_parts * plan->part_channels;
    job.full = some_channels(job.full, first_channel, plan->part_channels);
    job.pooled = some_channels(job.pooled, first_channel, plan->part_channels);
    job.indices = some_channels(job.indices, first_channel, plan->part_channels);
    int64_t start = task / plan->channel_parts * plan->rows_per_task;
    int64_t stop = min64(start + plan->rows_per_task, job.pooled.num * job.pooled.height);
    for (int64_t row = start; row < stop; row++) {
        const struct window first = {
            .origin = row / job.pooled.height * job.full.height * job.full.width,
            .rows = window_span(&job.windows.rows, row % job.pooled.height),
            .output = row * job.pooled.width,
        };
        pool_row(plan, &job, first, method);
    }
}

static void maximum_task(const void *plan, int64_t task, UNUSED void *scratch)
{
    pool_rows(plan, task, MAXIMUM);
}

static void indexed_maximum_task(const void *plan, int64_t task, UNUSED void *scratch)
{
    pool_rows(plan, task, INDEXED_MAXIMUM);
}

static void average_task(const void *plan, int64_t task, UNUSED void *scratch)
{
    pool_rows(plan, task, AVERAGE);
}

/* It has no windows if fewer than two would share a vector. */
static struct crowd crowd_of(const struct pooling_job *job, int64_t whole_windows)
{
    const int64_t channels = job->full.channels, step = job->windows.columns.stride * channels;
    struct crowd crowd = {0};
    const int is_dense = job->full.stride == channels && job->pooled.stride == channels &&
                         (!job->indices.data || job->indices.stride == channels);
    if (!channels || !is_dense || step + channels > VEC_LANES || whole_windows < 2 * BUNDLE)
        return crowd;
    crowd.windows = min64((VEC_LANES - channels) / step + 1, whole_windows / BUNDLE);
    crowd.lanes = (crowd.windows - 1) * step + channels;
    crowd.results = crowd.windows * channels;
    crowd.pixel = lane_numbers() / (int32_t)channels;
    for (int64_t i = 0; i < crowd.results; i++)
        crowd.lane[i] = (int32_t)(i / channels * step + i % channels);
    return crowd;
}

static struct plan plan_of(const struct pooling_job *job)
{
    const struct window_axis columns = job->windows.columns;
    int64_t channels = job->full.channels, spare = columns.size + columns.pad - columns.kernel;
    int64_t row_taps = job->pooled.width * min64(job->windows.rows.kernel, job->full.height) *
                       min64(columns.kernel, columns.size);
    /* A global pooling has a single row to share out, so it is cut along its channels. */
    int64_t part_channels = job->pooled.num * job->pooled.height < thread_count()
                                ? round_up(pixels_per_task(row_taps), BUNDLE * VEC_LANES)
                                : max64(1, channels);
    struct plan plan = {
        .job = *job,
        .rows_per_task = pixels_per_task(row_taps * round_up(channels, VEC_LANES)),
        .channel_parts = ceil_div(channels, part_channels),
        .part_channels = part_channels,
        .first_whole = ceil_div(columns.pad, columns.stride),
        .last_whole = spare < 0 ? -1 : min64(spare / columns.stride, job->pooled.width - 1),
    };
    if (plan.last_whole + 1 - plan.first_whole < BUNDLE)
        plan.last_whole = -1;
    plan.crowd = crowd_of(job, plan.last_whole + 1 - plan.first_whole);
    return plan;
}

int KERNEL(pool_forward)(const struct pooling_job *job)
{
    task_fn run = job->average        ? average_task
                  : job->indices.data ? indexed_maximum_task
                                      : maximum_task;
    const struct plan plan = plan_of(job);
    int64_t row_parts = ceil_div(job->pooled.num * job->pooled.height, plan.rows_per_task);
    return parallel_for(run, &plan, row_parts * plan.channel_parts, 0);
}
