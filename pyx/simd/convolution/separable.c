/* A depthwise convolution together with the convolutions around it, a band of rows at a time.
 *
 * The wide images between them would cost more to store and fetch than the depthwise layer costs to
 * compute. Here each panel of channels is expanded into its ring, and filtered from there while it
 * is still in L1. Then the band is projected. The rows that two bands share stay in the rings. */
#include "simd/convolution/separable.h"

#include "simd/convolution/epilogue.h"
#include "simd/convolution/ring.h"
#include "simd/convolution/sparse.h"

enum { BAND_PIXELS = 96 }; /* Enough to repay reading the weights, few enough to stay in L2. */

struct plan {
    struct separable_job job;
    int64_t bands; /* Per image. */
    struct rings rings;
    int64_t filtered_stride, filtered_floats, table_bytes, nonzero_bytes;
};

/* Some rows of image n. */
struct band {
    int64_t n;
    struct range rows;
};

/* A thread's scratch. */
struct room {
    struct band *held; /* The rows that are in the rings; none when the thread joins the job. */
    struct rings rings;
    float *filtered;
    void *table, *nonzeros;
};

static struct room room_in(const struct plan *plan, void *scratch)
{
    struct room room = {.held = scratch, .rings = plan->rings};
    room.rings.data = (float *)scratch + LINE_FLOATS;
    room.filtered = room.rings.data + total_floats(&room.rings);
    room.table = room.filtered + plan->filtered_floats;
    room.nonzeros = (char *)room.table + plan->table_bytes;
    return room;
}

static size_t room_bytes(const struct plan *plan)
{
    int64_t floats = LINE_FLOATS + total_floats(&plan->rings) + plan->filtered_floats;
    return floats * sizeof(float) + plan->table_bytes + plan->nonzero_bytes;
}

static struct band input_of(const struct correlation *c, struct band output)
{
    int64_t top = output.rows.first * c->y.stride - c->y.pad, first = max64(top, 0);
    int64_t end = top + (output.rows.count - 1) * c->y.stride + c->y.kernel;
    return (struct band){output.n, {first, min64(end, c->input.height) - first}};
}

/* A thread goes down its own share of the bands, and up the shares of others. */
static struct band missing_from(struct band held, struct band wanted)
{
    int64_t first = wanted.rows.first, end = first + wanted.rows.count;
    int64_t held_end = held.rows.first + held.rows.count;
    if (held.n != wanted.n)
        return wanted;
    if (held.rows.first <= first)
        first = min64(max64(first, held_end), end);
    else if (held_end >= end)
        end = min64(end, held.rows.first);
    return (struct band){wanted.n, {first, end - first}};
}

static struct table table_of(const struct correlation *c, struct band band, void *scratch)
{
    const struct image *output = &c->output;
    struct range pixels = {pixel_index(output, band.n, band.rows.first, 0),
                           band.rows.count * output->width};
    return KERNEL(make_table)(c, phase_of(&c->y, output->height, 0),
                              phase_of(&c->x, output->width, 0), pixels, scratch);
}

/* The table of the rows that the rings lack for this band, aimed at their places there. */
static struct table expansion_table(const struct plan *plan, struct room *room, struct band band)
{
    const struct correlation *c = &plan->job.depthwise.correlation;
    if (!room->held->rows.count)
        KERNEL(clear_padding)(&room->rings, c);
    struct band wanted = input_of(c, band), missing = missing_from(*room->held, wanted);
    *room->held = wanted;
    struct table table = table_of(&plan->job.expand.correlation, missing, room->table);
    int64_t *target = table.targets;
    for (int64_t y = 0; y < missing.rows.count; y++) {
        int64_t start = row_start(&room->rings, missing.rows.first + y) + c->x.pad;
        for (int64_t x = 0; x < c->input.width; x++)
            *target++ = start + x;
    }
    return table;
}

static void expand_ring(const struct forward_job *job, const struct table *table, int64_t ring)
{
    struct panel panel = panel_at(job, 0, ring * PANEL_WIDTH);
    const float *next = panel.weights + panel.columns * panel_depth(&job->correlation);
    struct lookahead ahead = look_ahead(next, table->pixels);
    KERNEL(convolve_panel)(job, table, &panel, &ahead);
}

static void expand_and_filter(const struct plan *plan, struct room *room, struct band band)
{
    struct table table = expansion_table(plan, room, band);
    struct forward_job expand = plan->job.expand, depthwise = plan->job.depthwise;
    expand.correlation.output.data = room->rings.data;
    expand.correlation.output.stride = room->rings.pitch;
    expand.epilogue.panel_gap = room->rings.floats - PANEL_WIDTH;
    depthwise.correlation.output.data = room->filtered;
    depthwise.correlation.output.stride = plan->filtered_stride;
    struct nonzeros nonzeros = KERNEL(find_nonzeros)(&expand, &table, room->nonzeros);
    for (int64_t ring = 0; ring < room->rings.count; ring++) {
        struct range strip = {ring, min64(STRIP_PANELS, room->rings.count - ring)};
        if (!nonzeros.blocks && table.pixels)
            expand_ring(&expand, &table, ring);
        else if (nonzeros.blocks && ring % STRIP_PANELS == 0)
            KERNEL(convolve_nonzeros)(&expand, &table, &nonzeros, strip, 0);
        KERNEL(filter_ring)(&depthwise, &room->rings, ring, band.rows);
    }
    if (depthwise.epilogue.activation == ACTIVATION_FORMULA)
        KERNEL(apply_formula_in_place)(&depthwise,
                                       band.rows.count * depthwise.correlation.output.width);
}

/* The input rows of the next band, spread over the work of projecting this one. */
static struct lookahead next_input(const struct plan *plan, struct band held)
{
    const struct correlation *c = &plan->job.expand.correlation;
    const struct correlation *last = &plan->job.project.correlation;
    int64_t stride = plan->job.depthwise.correlation.y.stride;
    int64_t pixels = stride * c->y.stride * stride * c->x.stride; /* Per output pixel. */
    int64_t pixel_bytes = c->input.stride * sizeof(float);
    int64_t row = (held.rows.first + held.rows.count) * c->y.stride;
    int64_t steps = ceil_div(last->output.channels, PANEL_WIDTH) * last->input.channels;
    int64_t offset = pixel_index(&c->input, held.n, row, 0) * pixel_bytes;
    uintptr_t start = (uintptr_t)c->input.data + offset;
    return look_ahead_by(start, TILE_ROWS * pixels * pixel_bytes, steps);
}

static void project(const struct plan *plan, struct room *room, struct band band)
{
    const struct forward_job *job = &plan->job.project;
    struct correlation c = job->correlation;
    c.input.data = room->filtered;
    c.input.stride = plan->filtered_stride;
    struct table table = table_of(&c, (struct band){0, {0, band.rows.count}}, room->table);
    for (int64_t i = 0; i < table.pixels; i++)
        table.targets[i] += pixel_index(&c.output, band.n, band.rows.first, 0);
    struct lookahead ahead = next_input(plan, *room->held);
    struct nonzeros nonzeros = KERNEL(find_nonzeros)(job, &table, room->nonzeros);
    if (nonzeros.blocks) {
        struct range panels = {0, ceil_div(c.output.channels, PANEL_WIDTH)};
        KERNEL(convolve_nonzeros)(job, &table, &nonzeros, panels, ahead.address);
        return;
    }
    for (int64_t channel = 0; channel < c.output.channels; channel += PANEL_WIDTH) {
        struct panel panel = panel_at(job, 0, channel);
        KERNEL(convolve_panel)(job, &table, &panel, &ahead);
    }
}

static void separable_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    int64_t height = plan->job.depthwise.correlation.output.height;
    struct band band = {task / plan->bands, part_of(height, 1, plan->bands, task % plan->bands)};
    struct room room = room_in(plan, scratch);
    expand_and_filter(plan, &room, band);
    project(plan, &room, band);
}

static int64_t weights_of(const struct correlation *c)
{
    return panel_depth(c) * c->output.channels;
}

/* Per image. A small one is cut further, until the threads get equal shares. */
static int64_t count_bands(const struct separable_job *job)
{
    const struct correlation *c = &job->depthwise.correlation;
    int64_t height = c->output.height, threads = thread_count();
    int64_t bands = ceil_div(height, ceil_div(BAND_PIXELS, c->input.width * c->y.stride));
    double weights = weights_of(&job->expand.correlation) + weights_of(&job->project.correlation);
    int64_t even = ceil_div(round_up(c->output.num * bands, threads), c->output.num);
    int64_t most = min64(height, tasks_worth(weights * height * c->output.width));
    return max64(bands, min64(even, most));
}

int KERNEL(separable_forward)(const struct separable_job *job)
{
    const struct correlation *c = &job->depthwise.correlation;
    int64_t bands = count_bands(job);
    int64_t rows = ceil_div(c->output.height, bands), pixels = rows * c->output.width;
    struct plan plan = {
        .job = *job,
        .bands = bands,
        .rings = KERNEL(plan_rings)(c, rows),
        .filtered_stride = staggered(c->output.channels),
    };
    plan.filtered_floats = (pixels + RING_OVERRUN) * plan.filtered_stride;
    const struct correlation *first = &job->expand.correlation, *last = &job->project.correlation;
    int64_t expanded = plan.rings.rows * c->input.width;
    plan.table_bytes =
        max64(KERNEL(table_bytes)(first, expanded), KERNEL(table_bytes)(last, pixels));
    plan.nonzero_bytes =
        max64(KERNEL(nonzero_bytes)(first, expanded), KERNEL(nonzero_bytes)(last, pixels));
    return parallel_for(separable_task, &plan, c->output.num * bands, room_bytes(&plan));
}
