/* A task lays its pixels out in scratch with zeros between them, where the sum over neighbouring
 * channels is a few unaligned loads. Several pixels go through each stage together, since loads
 * that straddle recent stores stall. */
#include "simd/lrn/response.h"

enum { TABLE_FLOATS = 3072 }; /* Two tables and their pixels fit the first cache. */

struct layout {
    int64_t radius, gap, row, pixels; /* A table is a gap, then rows that each end in a gap. */
};

static struct layout layout_of(const struct lrn_job *job)
{
    int64_t radius = min64(job->radius, job->x.channels), gap = round_up(radius, VEC_LANES);
    int64_t row = round_up(job->x.channels, VEC_LANES) + gap;
    return (struct layout){radius, gap, row, max64(1, TABLE_FLOATS / max64(1, row))};
}

static int64_t table_floats(struct layout of) { return of.gap + of.pixels * of.row; }

INLINE vec sum_around(const float *centre, int64_t radius)
{
    vec sum = vec_load(centre);
    for (int64_t i = 1; i <= radius; i++)
        sum += vec_load(centre - i) + vec_load(centre + i);
    return sum;
}

/* `radius` is a constant where this is inlined for the usual five channels. */
INLINE void normalize_pixels(const struct lrn_job *job, struct layout layout, int64_t radius,
                             struct patch patch, float *squares, float *t)
{
    FOR_PATCH(p, c, lanes, patch, {
        vec x = load_at(&job->x, p, c, lanes);
        vec_store(squares + (p - patch.pixel) * layout.row + c, x * x);
    });
    FOR_PATCH(p, c, lanes, patch, {
        int64_t at = (p - patch.pixel) * layout.row + c;
        vec term = respond(job, sum_around(squares + at, radius), p, c, lanes);
        if (job->dy.data)
            vec_store_upto(t + at, term, lanes);
    });
    if (job->dy.data)
        FOR_PATCH(p, c, lanes, patch, {
            vec t_sum = sum_around(t + (p - patch.pixel) * layout.row + c, radius);
            finish_gradient(job, t_sum, p, c, lanes);
        });
}

static void lrn_task(const void *arguments, int64_t task, void *scratch)
{
    const struct lrn_job job = *(const struct lrn_job *)arguments;
    const struct layout layout = layout_of(&job);
    memset(scratch, 0, (job.dy.data ? 2 : 1) * table_floats(layout) * sizeof(float));
    float *squares = (float *)scratch + layout.gap, *t = squares + table_floats(layout);
    int64_t pixels = pixels_per_task(job.x.channels);
    int64_t stop = min64((task + 1) * pixels, pixel_count(&job.x));
    for (int64_t p = task * pixels; p < stop; p += layout.pixels) {
        struct patch patch = {p, min64(p + layout.pixels, stop), 0, job.x.channels};
        if (layout.radius == 2)
            normalize_pixels(&job, layout, 2, patch, squares, t);
        else
            normalize_pixels(&job, layout, layout.radius, patch, squares, t);
    }
}

int KERNEL(lrn_across_channels)(const struct lrn_job *job)
{
    int64_t tasks = ceil_div(pixel_count(&job->x), pixels_per_task(job->x.channels));
    return parallel_for(lrn_task, job, tasks, 2 * table_floats(layout_of(job)) * sizeof(float));
}
