/* Direct convolution. The rows of a tile are output pixels, and its columns output channels.
 *
 * The input is not copied into patches. A table says where each pixel finds each run of its patch:
 * the channels under one tap, or under a whole row of taps. The padding is a run of zeros. */
#include "simd/convolution/epilogue.h"
#include "simd/convolution/phase.h"

enum {
    FEW_PIXELS = 48, /* The bounds of a task's pixels. */
    MANY_PIXELS = 256,
    TASK_WORK = 800000, /* Multiplications that dwarf the cost of starting a task. */
    MOST_TABLE_ENTRIES = 1 << 16,
    PREFETCH_DEPTH = 32, /* A shorter reduction ends before a prefetch could help. */
};

struct plan {
    const struct forward_job *job;
    int64_t inputs, outputs; /* The channels of one group. */
    int64_t group_panels, panels, panel_depth;
    int64_t phases_x, phases, phase_pixels;
    int64_t pixel_parts, panel_parts, most_pixels;
    bool joins_taps;    /* A run is a row of taps. */
    bool keeps_weights; /* They are few, and stay in cache from task to task. */
};

/* The pixels of one task. */
struct table {
    int64_t pixels, runs, run_length;
    const float **sources; /* [run][pixel] */
    int64_t *panel_rows;   /* [run]: where its weights start. */
    int64_t *targets;      /* [pixel]: its index in the output. */
    float *zeros, *copies; /* `copies` has room for runs that lie partly in the padding. */
};

static int64_t most_runs(const struct plan *plan)
{
    const struct correlation *c = &plan->job->correlation;
    return c->y.kernel * (plan->joins_taps ? 1 : c->x.kernel);
}

static int64_t zero_count(const struct plan *plan)
{
    const struct correlation *c = &plan->job->correlation;
    return c->input.channels * (plan->joins_taps ? c->x.kernel : 1);
}

static bool reads_padding(const struct slide *slide, int64_t inputs, int64_t outputs)
{
    int64_t reach = (outputs - 1) * slide->stride + (slide->kernel - 1) * slide->dilation;
    return slide->pad > 0 || reach - slide->pad >= inputs;
}

static size_t table_bytes(const struct plan *plan)
{
    const struct correlation *c = &plan->job->correlation;
    bool copies = plan->joins_taps && reads_padding(&c->x, c->input.width, c->output.width);
    int64_t floats = zero_count(plan) + (copies ? plan->most_pixels * plan->panel_depth : 0);
    return most_runs(plan) * plan->most_pixels * sizeof(float *) +
           (most_runs(plan) + plan->most_pixels) * sizeof(int64_t) + floats * sizeof(float);
}

static struct table empty_table(const struct plan *plan, struct phase y, struct phase x,
                                int64_t pixels, void *scratch)
{
    int64_t row_runs = plan->joins_taps ? 1 : x.taps, width = plan->job->correlation.x.kernel;
    struct table table = {
        .pixels = pixels,
        .runs = y.taps * row_runs,
        .run_length = plan->inputs * (plan->joins_taps ? x.taps : 1),
        .panel_rows = scratch,
    };
    table.targets = table.panel_rows + table.runs;
    table.sources = (const float **)(table.targets + pixels);
    table.zeros = (float *)(table.sources + table.runs * pixels);
    table.copies = table.zeros + zero_count(plan);
    memset(table.zeros, 0, zero_count(plan) * sizeof(float));
    for (int64_t ty = 0, run = 0; ty < y.taps; ty++)
        for (int64_t tx = 0; tx < row_runs; tx++) {
            int64_t tap = (y.first_tap + ty * y.tap_step) * width + x.first_tap + tx * x.tap_step;
            table.panel_rows[run++] = tap * plan->inputs;
        }
    return table;
}

/* The run of `taps` dense pixels from `column` on, of which some or all lie outside the line. */
static const float *padded_run(struct table *table, const struct line *line, int64_t column,
                               int64_t taps)
{
    struct range inside = steps_inside(column, 1, taps, line->width);
    if (!inside.count)
        return table->zeros;
    float *copy = table->copies;
    table->copies += table->run_length;
    memset(copy, 0, table->run_length * sizeof(float));
    memcpy(copy + inside.first * line->stride, line->data + (column + inside.first) * line->stride,
           inside.count * line->stride * sizeof(float));
    return copy;
}

/* Enters one run of `taps` for each of `count` pixels. The first of them starts it at `start`. */
static inline void enter_runs(struct table *table, const float **sources, int64_t count,
                              const struct image *input, struct place start, int64_t stride,
                              int64_t taps)
{
    struct line line = line_of(input, start.n, start.y, table->zeros), starts = line;
    starts.width -= taps - 1;
    struct range inside = enter_pixels(sources, count, &starts, start.x, stride);
    for (int64_t edge = 0; taps > 1 && edge < count - inside.count; edge++) {
        int64_t i = outside(inside, edge);
        sources[i] = padded_run(table, &line, start.x + i * stride, taps);
    }
}

static void fill_table(const struct plan *plan, struct table *table, struct phase y, struct phase x,
                       int64_t first_pixel)
{
    const struct correlation *c = &plan->job->correlation;
    int64_t run_taps = plan->joins_taps ? x.taps : 1;
    struct place at = place_of(first_pixel, y.outputs, x.outputs);
    for (int64_t done = 0, count; done < table->pixels; done += count) {
        count = min64(table->pixels - done, x.outputs - at.x);
        int64_t target = pixel_index(&c->output, at.n, y.first_output + at.y * y.output_step,
                                     x.first_output + at.x * x.output_step);
        for (int64_t i = 0; i < count; i++)
            table->targets[done + i] = target + i * x.output_step;
        for (int64_t ty = 0, run = 0; ty < y.taps; ty++)
            for (int64_t tx = 0; tx < x.taps; tx += run_taps, run++) {
                struct place start = {at.n, y.origin + at.y * y.stride + ty * y.dilation,
                                      x.origin + at.x * x.stride + tx * x.dilation};
                enter_runs(table, table->sources + run * table->pixels + done, count, &c->input,
                           start, x.stride, run_taps);
            }
        advance(&at, count, y.outputs, x.outputs);
    }
}

/* One panel of packed weights, and the channels that it connects. */
struct panel {
    const float *weights;
    int64_t input, output, columns;
};

static struct panel panel_at(const struct plan *plan, int64_t group, int64_t column)
{
    int64_t packed_column = group * round_up(plan->outputs, VEC_LANES) + column;
    return (struct panel){plan->job->packed + packed_column * plan->panel_depth,
                          group * plan->inputs, group * plan->outputs + column,
                          min64(plan->outputs - column, PANEL_WIDTH)};
}

INLINE void convolve_tile(int rows, int vectors, const struct forward_job *job,
                          const struct table *table, const struct panel *panel, int64_t pixel,
                          struct lookahead *ahead)
{
    struct destination to = {table->targets + pixel, rows, panel->output, panel->columns};
    if (table->runs * table->run_length > PREFETCH_DEPTH || job->epilogue.residual.data)
        prefetch_destination(rows, vectors, job, to);
    tile_sums sums;
    clear_tile(rows, vectors, sums);
    for (int64_t run = 0; run < table->runs; run++) {
        const float *left[TILE_ROWS];
        UNROLL for (int r = 0; r < rows; r++)
            left[r] = table->sources[run * table->pixels + pixel + r] + panel->input;
        const float *weights = panel->weights + table->panel_rows[run] * vectors * VEC_LANES;
        accumulate(rows, vectors, sums, left, 1, weights, vectors * VEC_LANES, table->run_length,
                   ahead);
    }
    finish_tile(rows, vectors, sums, job, to);
}

INLINE void convolve_panel(int vectors, const struct forward_job *job, const struct table *table,
                           const struct panel *panel, struct lookahead *ahead)
{
    for (int64_t pixel = 0, rows; pixel < table->pixels; pixel += rows) {
        rows = tile_rows(table->pixels - pixel);
        WITH_ROWS(rows, convolve_tile, vectors, job, table, panel, pixel, ahead)
    }
}

/* The pixels after this task's, as a rule the next task's, spread over the work of all panels. */
static struct lookahead next_pixels(const struct plan *plan, const struct table *table,
                                    int64_t panels)
{
    const struct correlation *c = &plan->job->correlation;
    int64_t bytes = TILE_ROWS * c->x.stride * c->input.stride * sizeof(float);
    int64_t prefetches = panels * plan->panel_depth * ceil_div(PANEL_WIDTH, LINE_FLOATS);
    const float *last = table->runs ? table->sources[table->runs * table->pixels - 1] : NULL;
    return (struct lookahead){(uintptr_t)last, min64(CACHE_LINE, ceil_div(bytes, prefetches))};
}

static __attribute__((noinline)) void convolve_panels(const struct plan *plan,
                                                      const struct table *table,
                                                      struct range panels)
{
    int64_t group = panels.first / plan->group_panels;
    int64_t column = panels.first % plan->group_panels * PANEL_WIDTH;
    struct panel next = panel_at(plan, group, column);
    struct lookahead ahead = plan->keeps_weights ? next_pixels(plan, table, panels.count)
                                                 : look_ahead(NULL, table->pixels);
    for (int64_t done = 0; done < panels.count; done++) {
        struct panel panel = next;
        if ((column += PANEL_WIDTH) >= plan->outputs) {
            column = 0;
            group = group + 1 < plan->job->correlation.groups ? group + 1 : 0;
        }
        next = panel_at(plan, group, column);
        if (!plan->keeps_weights)
            ahead.address = (uintptr_t)next.weights;
        WITH_VECTORS(panel_vectors(panel.columns), convolve_panel, plan->job, table, &panel, &ahead)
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
    struct table table = empty_table(plan, y, x, pixels.count, scratch);
    fill_table(plan, &table, y, x, pixels.first);
    convolve_panels(plan, &table, part_of(plan->panels, 1, plan->panel_parts, at.x));
}

/* Neighbouring taps must be neighbours in memory. With many channels a tap alone is long enough,
 * and is better than copying the runs at the edges. */
static bool can_join_taps(const struct correlation *c)
{
    return c->groups == 1 && c->x.dilation == 1 && c->x.spread == 1 &&
           c->input.stride == c->input.channels &&
           (c->input.channels < 16 || !reads_padding(&c->x, c->input.width, c->output.width));
}

/* Each task reads all its weights once, and its pixels once per panel. Small weights stay in cache
 * from task to task; large ones have to be spread over as many pixels as the cache holds. */
static void cut_into_tasks(struct plan *plan)
{
    const struct correlation *c = &plan->job->correlation;
    int64_t weights = ceil_div(plan->panels * PANEL_WIDTH * plan->panel_depth, plan->phases);
    bool cached = plan->keeps_weights = weights <= CACHE_FLOATS * 3 / 4;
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
    plan->panel_parts =
        parts_for_threads(plan->phases * plan->pixel_parts, min64(worth / pieces, plan->panels));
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
        .joins_taps = can_join_taps(c),
    };
    plan.phases = plan.phases_x * phase_count(&c->y, c->output.height);
    plan.group_panels = ceil_div(plan.outputs, PANEL_WIDTH);
    plan.panels = c->groups * plan.group_panels;
    plan.panel_depth = c->y.kernel * c->x.kernel * plan.inputs;
    cut_into_tasks(&plan);
    return parallel_for(convolve_task, &plan, plan.pixel_parts * plan.phases * plan.panel_parts,
                        table_bytes(&plan));
}
