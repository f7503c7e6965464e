/* Direct convolution: how a job is cut into tasks, each of some pixels and some panels. */
#include "simd/convolution/sparse.h"

enum {
    FEW_PIXELS = 48, /* The bounds of a task's pixels. */
    MANY_PIXELS = 256,
    TASK_WORK = 800000, /* Multiplications that dwarf the cost of starting a task. */
    STREAM_LEAD_BYTES = 16 * 1024,
    MOST_TABLE_ENTRIES = 1 << 16,
};

struct plan {
    const struct forward_job *job;
    int64_t inputs, outputs; /* The channels of one group. */
    int64_t group_panels, panels;
    int64_t phases_x, phases, phase_pixels;
    int64_t pixel_parts, panel_parts, most_pixels;
    int64_t panel_unit, table_bytes;
    bool keeps_weights; /* Every task reads the same few, which stay in cache. */
};

/* The pixels after this task's, as a rule the next task's, spread over the work of all panels. */
static struct lookahead next_pixels(const struct plan *plan, const struct table *table,
                                    int64_t panels)
{
    const struct correlation *c = &plan->job->correlation;
    int64_t bytes = TILE_ROWS * c->x.stride * c->input.stride * sizeof(float);
    const float *last = table->runs ? table->sources[table->runs * table->pixels - 1] : NULL;
    return look_ahead_by((uintptr_t)last, bytes, panels * panel_depth(c));
}

/* A lone tile, as of an InnerProduct at batch 1, stays just ahead in its own panel. That may be
 * larger than the cache, which would then drop the next one before its turn. */
static struct lookahead next_weights(const struct panel *panel, const struct panel *next,
                                     int64_t pixels)
{
    if (pixels > TILE_ROWS)
        return look_ahead(next->weights, pixels);
    return (struct lookahead){(uintptr_t)panel->weights + STREAM_LEAD_BYTES, CACHE_LINE};
}

static void convolve_panels(const struct plan *plan, const struct table *table, struct range panels)
{
    int64_t group = panels.first / plan->group_panels;
    int64_t column = panels.first % plan->group_panels * PANEL_WIDTH;
    struct panel next = panel_at(plan->job, group, column);
    struct lookahead ahead = next_pixels(plan, table, panels.count);
    for (int64_t done = 0; done < panels.count; done++) {
        struct panel panel = next;
        if ((column += PANEL_WIDTH) >= plan->outputs) {
            column = 0;
            group = group + 1 < plan->job->correlation.groups ? group + 1 : 0;
        }
        next = panel_at(plan->job, group, column);
        if (!plan->keeps_weights)
            ahead = next_weights(&panel, &next, table->pixels);
        KERNEL(convolve_panel)(plan->job, table, &panel, &ahead);
    }
}

static void convolve_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    const struct correlation *c = &plan->job->correlation;
    struct place at = place_of(task, plan->phases, plan->panel_parts); /* Pixels, phase, panels. */
    struct phase y = phase_of(&c->y, c->output.height, at.y / plan->phases_x);
    struct phase x = phase_of(&c->x, c->output.width, at.y % plan->phases_x);
    struct range pixels =
        part_of(c->output.num * y.outputs * x.outputs, TILE_ROWS, plan->pixel_parts, at.n);
    if (pixels.count <= 0)
        return;
    struct table table = KERNEL(make_table)(c, y, x, pixels, scratch);
    struct range panels = part_of(plan->panels, plan->panel_unit, plan->panel_parts, at.x);
    struct nonzeros nonzeros =
        KERNEL(find_nonzeros)(plan->job, &table, (char *)scratch + plan->table_bytes);
    if (nonzeros.blocks)
        KERNEL(convolve_nonzeros)(plan->job, &table, &nonzeros, panels,
                                  plan->keeps_weights ? next_pixels(plan, &table, 1).address : 0);
    else
        convolve_panels(plan, &table, panels);
}

/* Each task reads all its weights once, and its pixels once per panel. Small weights stay in cache
 * from task to task; large ones have to be spread over as many pixels as the cache holds. */
static void cut_into_tasks(struct plan *plan)
{
    const struct correlation *c = &plan->job->correlation;
    int64_t weights = ceil_div(plan->panels * PANEL_WIDTH * panel_depth(c), plan->phases);
    bool cached = weights <= CACHE_FLOATS * 3 / 4;
    int64_t pixels = cached ? TASK_WORK / weights : CACHE_FLOATS / plan->inputs;
    pixels = min64(max64(pixels, FEW_PIXELS), MANY_PIXELS);
    pixels = min64(pixels, ceil_div(MOST_TABLE_ENTRIES, c->y.kernel * c->x.kernel));
    plan->pixel_parts = ceil_div(plan->phase_pixels, pixels);

    /* Threads part the pixels if they can: each then finds its inputs where it left them. */
    pixels = plan->phase_pixels / plan->pixel_parts;
    int64_t worth = tasks_worth((double)pixels * weights);
    int64_t most = min64(worth, pixels / (cached ? FEW_PIXELS / 2 : 2 * FEW_PIXELS));
    int64_t pieces = parts_for_threads(plan->phases * plan->pixel_parts, most);
    plan->pixel_parts *= pieces;
    bool in_strips = KERNEL(nonzero_bytes)(c, 1) && plan->panels >= 2 * thread_count() * STRIP_PANELS;
    plan->panel_unit = in_strips ? STRIP_PANELS : 1;
    most = min64(worth / pieces, ceil_div(plan->panels, plan->panel_unit));
    plan->panel_parts = parts_for_threads(plan->phases * plan->pixel_parts, most);
    plan->keeps_weights = cached && plan->panel_parts == 1;
    plan->most_pixels = largest_part(plan->phase_pixels, TILE_ROWS, plan->pixel_parts);
}

int KERNEL(direct_forward)(const struct forward_job *job)
{
    const struct correlation *c = &job->correlation;
    struct plan plan = {
        .job = job,
        .inputs = c->input.channels / c->groups,
        .outputs = c->output.channels / c->groups,
        .phases_x = phase_count(&c->x, c->output.width),
        .phase_pixels = c->output.num * ceil_div(c->output.height, c->y.spread) *
                        ceil_div(c->output.width, c->x.spread),
    };
    plan.phases = plan.phases_x * phase_count(&c->y, c->output.height);
    plan.group_panels = ceil_div(plan.outputs, PANEL_WIDTH);
    plan.panels = c->groups * plan.group_panels;
    cut_into_tasks(&plan);
    plan.table_bytes = KERNEL(table_bytes)(c, plan.most_pixels);
    return parallel_for(convolve_task, &plan, plan.pixel_parts * plan.phases * plan.panel_parts,
                        plan.table_bytes + KERNEL(nonzero_bytes)(c, plan.most_pixels));
}
