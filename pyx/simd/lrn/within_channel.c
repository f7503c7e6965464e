/* Backward takes two passes, since a pixel needs the t of rows that belong to other tasks. */
#include <stdlib.h>

#include "simd/lrn/response.h"

struct plan {
    struct lrn_job job;
    struct image t;
};

/* Of the values, or their squares, in the square around column `w` of a row of the batch. */
INLINE vec sum_around(const struct image *image, int64_t radius, int64_t row, int64_t h, int64_t w,
                      int64_t c, int64_t lanes, int squared)
{
    vec sum = vec_zero();
    for (int64_t i = -min64(radius, h); i <= min64(radius, image->height - 1 - h); i++)
        for (int64_t j = max64(w - radius, 0); j <= min64(w + radius, image->width - 1); j++) {
            vec v = load_at(image, (row + i) * image->width + j, c, lanes);
            sum += squared ? v * v : v;
        }
    return sum;
}

static void respond_row(const void *arguments, int64_t row, UNUSED void *scratch)
{
    const struct plan plan = *(const struct plan *)arguments;
    const struct image *x = &plan.job.x;
    int64_t h = row % x->height;
    for (int64_t w = 0, p = row * x->width; w < x->width; w++, p++)
        FOR_VECTORS(c, lanes, 0, x->channels, {
            vec squares = sum_around(x, plan.job.radius, row, h, w, c, lanes, 1);
            vec t = respond(&plan.job, squares, p, c, lanes);
            if (plan.t.data)
                store_at(&plan.t, p, c, lanes, t);
        });
}

static void finish_row(const void *arguments, int64_t row, UNUSED void *scratch)
{
    const struct plan plan = *(const struct plan *)arguments;
    int64_t h = row % plan.t.height;
    for (int64_t w = 0, p = row * plan.t.width; w < plan.t.width; w++, p++)
        FOR_VECTORS(c, lanes, 0, plan.t.channels, {
            vec t_sum = sum_around(&plan.t, plan.job.radius, row, h, w, c, lanes, 0);
            finish_gradient(&plan.job, t_sum, p, c, lanes);
        });
}

int KERNEL(lrn_within_channel)(const struct lrn_job *job)
{
    const struct image *x = &job->x;
    struct plan plan = {*job, {NULL, x->num, x->height, x->width, x->channels, x->channels}};
    int64_t rows = x->num * x->height, floats = pixel_count(x) * x->channels;
    if (!job->dy.data || floats == 0)
        return parallel_for(respond_row, &plan, rows, 0);

    if (!(plan.t.data = malloc(floats * sizeof(float))))
        return KERNEL_OUT_OF_MEMORY;
    int status = parallel_for(respond_row, &plan, rows, 0);
    status |= parallel_for(finish_row, &plan, rows, 0);
    free(plan.t.data);
    return status;
}
