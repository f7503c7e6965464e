/* How a convolution is cut into tasks, each of some rows and some panels. */
#include "simd/narrow/kernels.h"

enum {
    BAND_PIXELS = 224,      /* Enough tiles to repay fetching a panel. */
    BAND_BYTES = 48 * 1024, /* Of a depthwise layer's input. */
    TASK_DOTS = 8192,       /* A few microseconds: enough to outweigh claiming a task. */
};

struct plan {
    const struct narrow_convolution *job;
    int64_t rows, bands, panels, parts; /* Each band's panels are cut into parts. */
    int64_t patches_bytes;
};

/* The start of a thread's scratch. The patches follow, and then the band. */
struct held {
    _Alignas(CACHE_LINE) int64_t band; /* Its number, from 1. */
};

static const char **hold_band(const struct plan *plan, int64_t band, struct held *held)
{
    const struct narrow_convolution *job = plan->job;
    const char **patches = (const char **)(held + 1);
    if (held->band == band + 1)
        return patches;
    held->band = band + 1;
    struct rows rows = share_of(plan->rows, plan->bands, band);
    char *copy = (char *)patches + plan->patches_bytes;
    int64_t per_row = job->filters.depthwise ? 1 : job->output.width;
    KERNEL(fill_band)(job, rows, copy);
    KERNEL(find_patches)(job, rows, copy, per_row, patches);
    return patches;
}

static void depthwise_task(const void *shared, int64_t band, void *scratch)
{
    const struct plan *plan = shared;
    struct rows rows = share_of(plan->rows, plan->bands, band);
    KERNEL(filter_rows)(plan->job, rows, hold_band(plan, band, scratch));
}

static void direct_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    const struct narrow_convolution *job = plan->job;
    int64_t band = task / plan->parts, part = task % plan->parts, width = job->output.width;
    struct rows rows = share_of(plan->rows, plan->bands, band);
    struct pixels pixels = {hold_band(plan, band, scratch), rows.first * width, rows.count * width};
    int64_t index = plan->panels * part / plan->parts;
    struct panel panel = panel_at(&job->filters, index);
    for (; index < plan->panels * (part + 1) / plan->parts; index++) {
        struct panel next = panel_at(&job->filters, index + 1 < plan->panels ? index + 1 : 0);
        KERNEL(convolve_panel)(job, panel, &pixels, next.weights);
        panel = next;
    }
}

/* At least `wanted` bands, and the same number for each thread. */
static int64_t even_bands(const struct plan *plan, int64_t wanted, int64_t dots)
{
    int64_t threads = min64(thread_count(), ceil_div(dots, TASK_DOTS));
    return min64(round_up(wanted, threads), plan->rows);
}

/* Bands overlap by the height of a patch, so each has at least as many rows of its own. */
static int64_t most_bands(const struct plan *plan)
{
    const struct narrow_convolution *job = plan->job;
    int64_t overlap = (job->filters.height - 1) * job->y.dilation;
    return max64(1, plan->rows / max64(1, ceil_div(overlap, job->y.stride)));
}

static void plan_depthwise(struct plan *plan)
{
    const struct narrow_convolution *job = plan->job;
    int64_t bytes = tensor_pixels(&job->input) * job->input.channels * ELEMENT_BYTES;
    int64_t dots = tensor_pixels(&job->output) * ceil_div(job->output.channels, VEC_LANES) * 8;
    int64_t wanted = min64(ceil_div(bytes, BAND_BYTES), ceil_div(most_bands(plan), 2));
    plan->bands = even_bands(plan, wanted, dots);
    plan->parts = 1;
}

/* Threads part the rows if they can, since each then finds its input where it left it. They part
 * the panels if the weights outweigh the images. */
static void plan_direct(struct plan *plan)
{
    const struct narrow_convolution *job = plan->job;
    int64_t pixels = tensor_pixels(&job->output), weights = KERNEL(packed_bytes)(&job->filters);
    int64_t images = pixels * (job->input.channels + job->output.channels) * ELEMENT_BYTES;
    int64_t dots = pixels * (weights / VEC_BYTES);
    int64_t band_pixels = max64(BAND_PIXELS, TASK_DOTS * VEC_BYTES / weights);
    int64_t wanted = min64(ceil_div(pixels, band_pixels), most_bands(plan));
    plan->panels = job->filters.groups * group_panels(&job->filters);
    bool by_panels = weights > 16 * images && plan->panels >= 2 * thread_count();
    plan->bands = by_panels ? wanted : even_bands(plan, wanted, dots);
    plan->parts = min64(plan->panels, ceil_div(dots / plan->bands, TASK_DOTS));
}

static int convolve(const struct narrow_convolution *job)
{
    struct plan plan = {.job = job, .rows = job->output.num * job->output.height};
    if (!tensor_pixels(&job->output))
        return KERNEL_OK;
    bool depthwise = job->filters.depthwise;
    (depthwise ? plan_depthwise : plan_direct)(&plan);
    int64_t rows = ceil_div(plan.rows, plan.bands);
    int64_t patches = rows * (depthwise ? 1 : job->output.width);
    plan.patches_bytes = round_up(patches * sizeof(char *), CACHE_LINE);
    return parallel_for(depthwise ? depthwise_task : direct_task, &plan, plan.bands * plan.parts,
                        sizeof(struct held) + plan.patches_bytes + KERNEL(band_bytes)(job, rows));
}

static int64_t offset_count(const struct narrow_filters *filters)
{
    return filter_words(filters) * (filters->depthwise ? WORD_ELEMENTS : 1);
}

const struct narrow_variant KERNEL(variant) = {
    .element_bytes = ELEMENT_BYTES,
    .centre = CENTRE,
    .pair_limit = PAIR_LIMIT,
    .lanes = VEC_LANES,
    .packed_bytes = KERNEL(packed_bytes),
    .pack = KERNEL(pack),
    .offset_count = offset_count,
    .prepare = KERNEL(prepare),
    .convolve = convolve,
    .separable = KERNEL(separable),
    .transform = KERNEL(transform),
    .pool = KERNEL(pool),
    .lrn = KERNEL(lrn),
};
