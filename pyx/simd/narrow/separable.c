/* A convolution, a depthwise one and perhaps a 1x1 one, band by band. The first writes straight
 * into the second's band, and the threads meet once instead of three times. */
#include "simd/narrow/kernels.h"

enum { BAND_BYTES = 256 * 1024 }; /* Bands overlap, so they are as large as L2 allows. */

/* Where the parts of a thread's scratch begin. */
struct plan {
    const struct narrow_separable *job;
    int64_t rows, bands;
    int64_t first_band, band, filtered, bytes;
};

/* What the first layer needs to make one of its rows. */
struct expansion {
    struct narrow_convolution job;
    const char **patches;
    int64_t first_row;
};

static void convolve_panels(const struct narrow_convolution *job, struct pixels pixels)
{
    for (int64_t index = 0; index < job->filters.groups * group_panels(&job->filters); index++)
        KERNEL(convolve_panel)(job, panel_at(&job->filters, index), &pixels, NULL);
}

static void expand_row(void *context, char *to, int64_t row, int64_t count)
{
    struct expansion *e = context;
    e->job.output.data = to;
    const char **patches = e->patches + (row - e->first_row) * e->job.output.width;
    convolve_panels(&e->job, (struct pixels){patches, 0, count});
}

static void project(const struct narrow_convolution *last, struct rows rows, const char *filtered,
                    const char **patches)
{
    int64_t width = last->output.width, count = rows.count * width;
    for (int64_t pixel = 0; pixel < count; pixel++)
        patches[pixel] = filtered + pixel * last->input.pixel_step;
    convolve_panels(last, (struct pixels){patches, rows.first * width, count});
}

static void separable_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    const struct narrow_separable *job = plan->job;
    char *first_band = (char *)scratch + plan->first_band, *band = (char *)scratch + plan->band;
    struct rows rows = share_of(plan->rows, plan->bands, task);
    struct rows inputs = KERNEL(input_rows)(job->depthwise, rows);

    struct expansion expansion = {*job->first, scratch, inputs.first};
    KERNEL(fill_band)(job->first, inputs, first_band);
    KERNEL(find_patches)(job->first, inputs, first_band, job->first->output.width, scratch);
    KERNEL(make_band)(job->depthwise, rows, band, expand_row, &expansion);

    struct narrow_convolution depthwise = *job->depthwise;
    KERNEL(find_patches)(&depthwise, rows, band, 1, scratch);
    if (!job->last) {
        KERNEL(filter_rows)(&depthwise, rows, scratch);
        return;
    }
    depthwise.output.data = (char *)scratch + plan->filtered;
    KERNEL(filter_rows)(&depthwise, (struct rows){0, rows.count}, scratch);
    project(job->last, rows, depthwise.output.data, scratch);
}

int KERNEL(separable)(const struct narrow_separable *job)
{
    const struct narrow_convolution *depthwise = job->depthwise;
    const struct tensor *wide = &depthwise->input, *filtered = &depthwise->output;
    if (!tensor_pixels(filtered))
        return KERNEL_OK;
    struct plan plan = {.job = job, .rows = filtered->num * filtered->height};
    int64_t wanted = ceil_div(KERNEL(band_bytes)(depthwise, plan.rows), BAND_BYTES);
    plan.bands = min64(round_up(wanted, thread_count()), plan.rows);
    int64_t rows = ceil_div(plan.rows, plan.bands), inputs = 0;
    for (int64_t band = 0; band < plan.bands; band++)
        inputs = max64(inputs,
                       KERNEL(input_rows)(depthwise, share_of(plan.rows, plan.bands, band)).count);
    int64_t patches = max64(inputs * wide->width, rows * filtered->width);
    plan.first_band = round_up(patches * sizeof(char *), CACHE_LINE);
    plan.band = plan.first_band + KERNEL(band_bytes)(job->first, inputs);
    plan.filtered = plan.band + KERNEL(band_bytes)(depthwise, rows);
    plan.bytes = plan.filtered + (job->last ? rows * filtered->width * filtered->pixel_step : 0);
    return parallel_for(separable_task, &plan, plan.bands, plan.bytes);
}
