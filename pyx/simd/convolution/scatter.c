/* A correlation turned inside out: each input pixel is multiplied by all the weights, and the
 * products are added to the outputs that they belong to.
 *
 * So no padding is multiplied, and vectors run over the taps too, not only over a few channels.
 * A task owns some rows of the output. The product's columns are [tap][channel], from the last tap
 * to the first, which is the order of their outputs. */
#include "simd/convolution/epilogue.h"
#include "simd/convolution/panel.h"

enum {
    BLOCK_COLUMNS = 256,
    BLOCK_PIXELS = 48,
    LEAST_BAND_WINDOWS = 4, /* Neighbouring bands may both multiply the inputs between them. */
};

struct plan {
    const struct forward_job *job;
    int64_t inputs, outputs, row_columns, columns; /* Of one group; a row is one of taps. */
    int64_t image_parts, bands;
};

/* Some input pixels, and their products with some of one group's columns. */
struct block {
    struct range rows, columns; /* The rows are the task's, in the output. */
    int64_t group, pixels, stride; /* The stride is that of the products. */
    const float *sources[BLOCK_PIXELS];
    int64_t targets[BLOCK_PIXELS];
    struct place corners[BLOCK_PIXELS]; /* The output of each pixel's first column. */
    _Alignas(CACHE_LINE) float products[BLOCK_PIXELS * (BLOCK_COLUMNS + LINE_FLOATS)];
};

/* The first output that input 0 reaches. */
static int64_t first_reached(const struct slide *slide)
{
    return slide->pad - (slide->kernel - 1) * slide->dilation;
}

static void multiply_block(const struct plan *plan, struct block *block)
{
    int64_t first_row = 0;
    const struct table table = {.pixels = block->pixels,
                                .runs = 1,
                                .run_length = plan->inputs,
                                .sources = block->sources,
                                .panel_rows = &first_row,
                                .targets = block->targets};
    const struct forward_job product = {
        .correlation.output = {.data = block->products, .stride = block->stride}};
    int64_t first = block->group * round_up(plan->columns, VEC_LANES) + block->columns.first;
    for (int64_t c = 0; c < block->columns.count; c += PANEL_WIDTH) {
        const struct panel panel = {plan->job->packed + (first + c) * plan->inputs,
                                    block->group * plan->inputs, c,
                                    panel_vectors(block->columns.count - c) * VEC_LANES};
        const float *next = panel.weights + panel.columns * plan->inputs;
        struct lookahead ahead = look_ahead(next, block->pixels);
        KERNEL(convolve_panel)(&product, &table, &panel, &ahead);
    }
}

INLINE void add_floats(float *to, const float *from, int64_t count)
{
    int64_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES)
        vec_store(to + i, vec_load(to + i) + vec_load(from + i));
    if (count - i > VEC_LANES / 2) {
        vec sum = vec_load_first(to + i, count - i) + vec_load_first(from + i, count - i);
        vec_store_first(to + i, sum, count - i);
        return;
    }
    for (; i < count; i++) /* A vector would wait for the last pixel's, which it overlaps. */
        to[i] += from[i];
}

/* Adds the block's products for one row of taps. */
static void scatter_tap_row(const struct plan *plan, const struct block *block, int64_t tap_row)
{
    const struct correlation *c = &plan->job->correlation;
    const struct image output = c->output;
    int64_t channels = plan->outputs, dilation = c->x.dilation;
    int64_t first = block->columns.first - tap_row * plan->row_columns;
    int64_t end = first + block->columns.count, first_tap = max64(first, 0) / channels;
    int64_t end_tap = ceil_div(end, channels);
    bool is_one_run = dilation == 1 && output.stride == channels;
    bool is_whole = is_one_run && first <= 0 && end >= plan->row_columns;
    int64_t whole_starts = is_whole ? max64(0, output.width - c->x.kernel + 1) : 0;
    for (int64_t p = 0; p < block->pixels; p++) {
        struct place at = block->corners[p];
        at.y += tap_row * c->y.dilation;
        if (!is_within(at.y - block->rows.first, block->rows.count))
            continue;
        int64_t to = pixel_index(&output, at.n, at.y, at.x) * output.stride + block->group * channels;
        int64_t from = p * block->stride - first, step = is_one_run ? c->x.kernel : 1;
        if (is_within(at.x, whole_starts)) {
            add_floats(output.data + to, block->products + from, plan->row_columns);
            continue;
        }
        struct range taps = steps_inside(at.x, dilation, c->x.kernel, output.width);
        int64_t last = min64(taps.first + taps.count, end_tap);
        for (int64_t t = max64(taps.first, first_tap); t < last; t += step) {
            int64_t start = max64(t * channels, first);
            int64_t stop = min64(min64(t + step, last) * channels, end);
            add_floats(output.data + (to + t * (dilation * output.stride - channels) + start),
                       block->products + (from + start), stop - start);
        }
    }
}

static struct range tap_rows_of(const struct plan *plan, struct range columns)
{
    int64_t first = columns.first / plan->row_columns;
    return (struct range){first, ceil_div(columns.first + columns.count, plan->row_columns) - first};
}

static void empty_block(const struct plan *plan, struct block *block)
{
    if (!block->pixels)
        return;
    multiply_block(plan, block);
    /* From the last row up, so that each output gets its terms in the order of the pixels. */
    struct range tap_rows = tap_rows_of(plan, block->columns);
    for (int64_t row = tap_rows.first + tap_rows.count - 1; row >= tap_rows.first; row--)
        scatter_tap_row(plan, block, row);
    block->pixels = 0;
}

/* Takes all the inputs that reach the task's rows through the block's columns. */
static void scatter_columns(const struct plan *plan, struct block *block, struct range images)
{
    const struct correlation *c = &plan->job->correlation;
    struct range tap_rows = tap_rows_of(plan, block->columns);
    int64_t span = (tap_rows.count - 1) * c->y.dilation, top = first_reached(&c->y);
    int64_t lowest = top + tap_rows.first * c->y.dilation + span - block->rows.first;
    struct range lines = steps_inside(lowest, c->y.spread, c->input.height, block->rows.count + span);
    for (int64_t n = images.first; n < images.first + images.count; n++)
        for (int64_t y = lines.first; y < lines.first + lines.count; y++)
            for (int64_t x = 0; x < c->input.width; x++) {
                int64_t p = block->pixels++;
                block->sources[p] = c->input.data + pixel_index(&c->input, n, y, x) * c->input.stride;
                block->targets[p] = p;
                block->corners[p] = (struct place){n, top + y * c->y.spread,
                                                   first_reached(&c->x) + x * c->x.spread};
                if (block->pixels == BLOCK_PIXELS)
                    empty_block(plan, block);
            }
    empty_block(plan, block);
}

static void clear_pixels(const struct image *image, struct range pixels)
{
    int64_t step = image->stride == image->channels ? pixels.count : 1;
    for (int64_t p = pixels.first; p < pixels.first + pixels.count; p += step)
        memset(image->data + p * image->stride, 0, step * image->channels * sizeof(float));
}

static struct range band_pixels(const struct image *image, int64_t n, struct range rows)
{
    return (struct range){pixel_index(image, n, rows.first, 0), rows.count * image->width};
}

static void scatter_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    const struct correlation *c = &plan->job->correlation;
    struct range images = part_of(c->output.num, 1, plan->image_parts, task / plan->bands);
    struct block *block = scratch;
    block->rows = part_of(c->output.height, 1, plan->bands, task % plan->bands);
    block->pixels = 0;
    for (int64_t n = images.first; n < images.first + images.count; n++)
        clear_pixels(&c->output, band_pixels(&c->output, n, block->rows));
    for (block->group = 0; block->group < c->groups; block->group++)
        for (int64_t first = 0; first < plan->columns; first += BLOCK_COLUMNS) {
            block->columns = (struct range){first, min64(BLOCK_COLUMNS, plan->columns - first)};
            block->stride = staggered(block->columns.count);
            scatter_columns(plan, block, images);
        }
    for (int64_t n = images.first; n < images.first + images.count; n++)
        KERNEL(finish_in_place)(plan->job, band_pixels(&c->output, n, block->rows));
}

/* Tasks stay in cache if they can, but each needs pixels enough to repay reading the weights. */
static void cut_into_tasks(struct plan *plan)
{
    const struct correlation *c = &plan->job->correlation;
    int64_t pixels = pixel_count(&c->input), images = c->output.num;
    int64_t floats = pixels * c->input.channels + pixel_count(&c->output) * c->output.channels;
    int64_t worth = tasks_worth((double)pixels * c->groups * plan->columns * (plan->inputs + 32));
    int64_t tasks = max64(min64(2 * thread_count(), worth), floats / (2 * CACHE_FLOATS));
    tasks = min64(tasks, max64(min64(thread_count(), worth), pixels / BLOCK_PIXELS));
    plan->image_parts = min64(images, tasks);
    int64_t span = min64(c->y.kernel - 1, BLOCK_COLUMNS / plan->row_columns) * c->y.dilation;
    int64_t most = max64(1, c->output.height / (LEAST_BAND_WINDOWS * span + 1));
    plan->bands = min64(most, ceil_div(tasks, plan->image_parts));
}

int KERNEL(scatter_forward)(const struct forward_job *job)
{
    const struct correlation *c = &job->correlation;
    struct plan plan = {
        .job = job,
        .inputs = c->input.channels / c->groups,
        .outputs = c->output.channels / c->groups,
    };
    plan.row_columns = c->x.kernel * plan.outputs;
    plan.columns = c->y.kernel * plan.row_columns;
    cut_into_tasks(&plan);
    return parallel_for(scatter_task, &plan, plan.image_parts * plan.bands, sizeof(struct block));
}
