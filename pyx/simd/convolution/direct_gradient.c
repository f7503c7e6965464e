/* The weight gradient as one matrix product: the output's gradient, transposed, times the patches.
 *
 * A task makes one block of sums, of output channels by [tap][input channel], copying a few
 * hundred pixels of both operands at a time. If the blocks are too few for the threads, the pixels
 * are cut into parts, whose sums are added up afterwards in a fixed order. */
#include "simd/convolution/phase.h"
#include "simd/layout/transpose.h"

enum {
    BLOCK_OUTPUTS = 264, /* The sums of a block and both operands of a stage share L2. */
    BLOCK_COLUMNS = 256,
    STAGE_PIXELS = 128,
    COPY_PIXELS = 8, /* Copied together, and prefetched this far ahead. */
    LEAST_PART_PIXELS = 512,
};

struct plan {
    const struct gradient_job *job;
    int64_t outputs, inputs, taps; /* Channels are those of one group. */
    int64_t output_blocks, input_blocks, input_unit, blocks, parts;
    int64_t most_outputs, row, stage_pixels; /* `row` is that of the patches and of the sums. */
    float *part_sums;                        /* [block][part], or NULL if there is one part. */
};

/* Channels, numbered over all groups. */
struct channels {
    struct range outputs, inputs;
};

static struct channels block_at(const struct plan *plan, int64_t index)
{
    struct place at = place_of(index, plan->output_blocks, plan->input_blocks);
    struct channels block = {part_of(plan->outputs, TILE_ROWS, plan->output_blocks, at.y),
                          part_of(plan->inputs, plan->input_unit, plan->input_blocks, at.x)};
    block.outputs.first += at.n * plan->outputs;
    block.inputs.first += at.n * plan->inputs;
    return block;
}

/* Copies `rows` runs of `length` floats. It may write up to a vector past the end of each. */
INLINE void copy_runs(float *to, int64_t to_step, const float *from, int64_t from_step,
                      int64_t rows, int64_t length)
{
    int64_t whole = length - length % VEC_LANES;
    for (int64_t r = 0; r < rows && whole; r++) {
        if (length >= LINE_FLOATS)
            prefetch_run(from, (r + COPY_PIXELS) * from_step, length);
        for (int64_t i = 0; i < whole; i += VEC_LANES)
            vec_store(to + r * to_step + i, vec_load(from + r * from_step + i));
    }
    for (int64_t r = 0; r < rows && whole < length; r++)
        vec_store(to + r * to_step + whole,
                  vec_load_first(from + r * from_step + whole, length - whole));
}

/* A tile's rows go side by side, pixel after pixel, so that the product reads them in order. */
enum { SLIVER = (TILE_ROWS + VEC_LANES - 1) / VEC_LANES * VEC_LANES };

static int64_t sliver_gap(const struct plan *plan)
{
    return staggered(plan->stage_pixels * TILE_ROWS + SLIVER);
}

static __attribute__((noinline)) void stage_gradients(const struct plan *plan, struct range pixels,
                                                      struct range channels, float *slivers)
{
    const struct image *gradient = &plan->job->correlation.output;
    int64_t gap = sliver_gap(plan), stride = gradient->stride;
    for (int64_t p = 0; p < pixels.count; p += COPY_PIXELS) {
        const float *from = gradient->data + (pixels.first + p) * stride + channels.first;
        int64_t count = min64(COPY_PIXELS, pixels.count - p);
        for (int i = 0; i < COPY_PIXELS; i++)
            prefetch_run(from, (COPY_PIXELS + i) * stride, channels.count + VEC_LANES);
        for (int64_t c = 0, gaps = 0, rows; c < channels.count; c += rows, gaps += gap) {
            float *to = slivers + gaps + c + p * TILE_ROWS;
            rows = tile_rows(channels.count - c);
            if (count == COPY_PIXELS && c + SLIVER <= channels.count) {
                UNROLL for (int i = 0; i < COPY_PIXELS; i++)
                    UNROLL for (int v = 0; v < SLIVER; v += VEC_LANES)
                        vec_store(to + i * TILE_ROWS + v, vec_load(from + i * stride + c + v));
            } else {
                for (int i = 0; i < count; i++)
                    copy_runs(to + i * TILE_ROWS, 0, from + i * stride + c, 0, 1, rows);
            }
        }
    }
}

/* For `count` patches in a line, the `channels` of `taps` neighbouring pixels from `start` on. */
static __attribute__((noinline)) void stage_taps(const struct plan *plan, struct place start,
                                                 int64_t count, int64_t taps, struct range channels,
                                                 float *to)
{
    struct line line = line_of(&plan->job->correlation.input, start.n, start.y, NULL);
    int64_t stride = plan->job->correlation.x.stride, step = plan->row;
    int64_t length = taps * channels.count;
    struct range inside = steps_inside(start.x, stride, count, line.width - taps + 1);
    if (inside.count)
        copy_runs(to + inside.first * step, step,
                  line.data + (start.x + inside.first * stride) * line.stride + channels.first,
                  stride * line.stride, inside.count, length);
    for (int64_t edge = 0; edge < count - inside.count; edge++) {
        int64_t i = outside(inside, edge), column = start.x + i * stride;
        for (int64_t c = 0; c < length; c += VEC_LANES)
            vec_store(to + i * step + c, vec_zero());
        struct range present = steps_inside(column, 1, taps, line.width);
        if (present.count)
            copy_runs(to + i * step + present.first * channels.count, 0,
                      line.data + (column + present.first) * line.stride + channels.first, 0, 1,
                      present.count * channels.count);
    }
}

/* Taps are staged in order, since each may write a little past its end. */
static void stage_patches(const struct plan *plan, struct range pixels, struct range channels,
                          float *patches)
{
    const struct correlation *c = &plan->job->correlation;
    int64_t run_taps = c->x.dilation == 1 && channels.count == c->input.stride ? c->x.kernel : 1;
    struct place at = place_of(pixels.first, c->output.height, c->output.width);
    for (int64_t done = 0, count; done < pixels.count; done += count) {
        count = min64(pixels.count - done, c->output.width - at.x);
        for (int64_t ty = 0; ty < c->y.kernel; ty++)
            for (int64_t tx = 0; tx < c->x.kernel; tx += run_taps) {
                struct place start = {at.n, at.y * c->y.stride - c->y.pad + ty * c->y.dilation,
                                      at.x * c->x.stride - c->x.pad + tx * c->x.dilation};
                stage_taps(plan, start, count, run_taps, channels,
                           patches + done * plan->row + (ty * c->x.kernel + tx) * channels.count);
            }
        advance(&at, count, c->output.height, c->output.width);
    }
}

/* With large filters over few pixels, this is much of the work. `spare` holds one row of sums. */
static void add_to_weights(const struct plan *plan, struct channels block, const float *sums,
                           float *spare)
{
    int64_t taps = plan->taps, inputs = block.inputs.count, count = inputs * taps;
    int64_t first = block.inputs.first % plan->inputs, filter = plan->inputs * taps;
    for (int64_t o = 0; o < block.outputs.count; o++, sums += plan->row) {
        float *to = plan->job->weights + (block.outputs.first + o) * filter + first * taps;
        const float *from = taps > 1 ? spare : sums;
        prefetch_run(to, filter, count);
        if (taps > 1)
            transpose_block((struct block){sums, spare, taps, inputs, inputs, taps});
        for (int64_t i = 0; i < count; i += VEC_LANES)
            vec_store_upto(to + i,
                           vec_load_upto(to + i, count - i) + vec_load_upto(from + i, count - i),
                           count - i);
    }
}

static int64_t sum_floats(const struct plan *plan) { return plan->most_outputs * plan->row; }

static size_t scratch_bytes(const struct plan *plan)
{
    int64_t slivers = plan->most_outputs / TILE_ROWS * sliver_gap(plan) + plan->most_outputs;
    return (sum_floats(plan) + plan->stage_pixels * plan->row + slivers) * sizeof(float);
}

static void sum_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    int64_t index = task % plan->blocks, part = task / plan->blocks;
    int64_t slot = index * plan->parts + part;
    struct channels block = block_at(plan, index);
    struct range all = part_of(pixel_count(&plan->job->correlation.output), 1, plan->parts, part);
    float *patches = (float *)scratch + sum_floats(plan);
    float *slivers = patches + plan->stage_pixels * plan->row;
    struct product product = {
        .left = slivers,
        .right = patches,
        .next = patches,
        .result = plan->part_sums ? plan->part_sums + slot * sum_floats(plan) : scratch,
        .rows = block.outputs.count,
        .columns = plan->taps * block.inputs.count,
        .left_row = TILE_ROWS,
        .left_gap = sliver_gap(plan),
        .right_row = plan->row,
        .result_row = plan->row,
    };
    int64_t rounds = ceil_div(all.count, plan->stage_pixels);
    for (int64_t round = 0; round < rounds; round++) {
        struct range pixels = part_of(all.count, 1, rounds, round);
        pixels.first += all.first;
        stage_gradients(plan, pixels, block.outputs, slivers);
        stage_patches(plan, pixels, block.inputs, patches);
        product.depth = pixels.count;
        product.add = round > 0;
        KERNEL(multiply_transposed)(&product);
    }
    if (!plan->part_sums)
        add_to_weights(plan, block, product.result, patches);
}

static void total_task(const void *shared, int64_t index, void *scratch)
{
    const struct plan *plan = shared;
    int64_t floats = sum_floats(plan);
    float *total = plan->part_sums + index * plan->parts * floats;
    for (int64_t part = 1; part < plan->parts; part++)
        for (int64_t i = 0; i < floats; i += VEC_LANES)
            vec_store(total + i, vec_load(total + i) + vec_load(total + part * floats + i));
    add_to_weights(plan, block_at(plan, index), total, scratch);
}

int KERNEL(direct_gradient)(const struct gradient_job *job)
{
    const struct correlation *c = &job->correlation;
    struct plan plan = {
        .job = job,
        .outputs = c->output.channels / c->groups,
        .inputs = c->input.channels / c->groups,
        .taps = c->y.kernel * c->x.kernel,
    };
    /* Whole panels of channels, unless the window is so large that they would flood the cache. */
    plan.input_unit = max64(1, min64(PANEL_WIDTH, 4 * BLOCK_COLUMNS / plan.taps));
    int64_t block_inputs = round_up(ceil_div(BLOCK_COLUMNS, plan.taps), plan.input_unit);
    plan.input_blocks = ceil_div(plan.inputs, block_inputs);
    plan.output_blocks = ceil_div(plan.outputs, BLOCK_OUTPUTS);
    plan.blocks = c->groups * plan.output_blocks * plan.input_blocks;
    plan.most_outputs = largest_part(plan.outputs, TILE_ROWS, plan.output_blocks);
    int64_t most_inputs = largest_part(plan.inputs, plan.input_unit, plan.input_blocks);
    plan.row = staggered(plan.taps * min64(most_inputs, plan.inputs) + VEC_LANES);
    plan.stage_pixels = max64(8, min64(STAGE_PIXELS, CACHE_FLOATS / plan.row));
    plan.parts = parts_for_threads(plan.blocks, pixel_count(&c->output) / LEAST_PART_PIXELS);
    if (plan.parts == 1)
        return parallel_for(sum_task, &plan, plan.blocks, scratch_bytes(&plan));

    plan.part_sums = shared_scratch(plan.blocks * plan.parts * sum_floats(&plan) * sizeof(float));
    return !plan.part_sums ||
           parallel_for(sum_task, &plan, plan.blocks * plan.parts, scratch_bytes(&plan)) ||
           parallel_for(total_task, &plan, plan.blocks, plan.row * sizeof(float));
}
