/* The weight gradient by Winograd's method: G' [sum over tiles of (A dy A') * (B' x B)] G.
 *
 * The sums are a matrix per point, cut into blocks of output by input channels. If they are small,
 * each thread takes a part of the tiles and keeps all the sums. If they are large, all tiles are
 * transformed first, and a task makes one block of sums from start to finish. */
#include "simd/convolution/tiling.h"

enum {
    BLOCK_OUTPUTS = 64,
    BLOCK_INPUTS = PANEL_WIDTH < 32 ? 32 : PANEL_WIDTH,
    STAGE_TILES = 64, /* Enough to make the loading and storing of sums rare. */
};

/* One side of the products: the channels of a group, in blocks of `width`. */
struct operand {
    int64_t channels, width, blocks, plane;
};

struct plan {
    const struct gradient_job *job;
    struct tiling tiling;
    struct operand outputs, inputs;
    int64_t stage_floats; /* A stage is transformed tiles: [block][point][tile][channel]. */
    int64_t sum_plane, block_floats; /* A block of sums is [point][output][input]. */
    int64_t parts, blocks;
    float *shared; /* Sums as [group][part][block], or else a stage per group. */
};

static struct operand operand_of(int64_t channels, int64_t most, int64_t unit, int64_t tiles)
{
    int64_t blocks = ceil_div(channels, most), width = largest_part(channels, unit, blocks);
    return (struct operand){channels, width, blocks, staggered(tiles * width)};
}

static struct range block_channels(const struct operand *operand, int64_t group, int64_t block)
{
    int64_t first = block * operand->width;
    return (struct range){group * operand->channels + first,
                          min64(operand->width, operand->channels - first)};
}

static struct planes staged_outputs(const struct plan *plan, float *stage, int64_t block)
{
    const struct operand *o = &plan->outputs;
    return (struct planes){stage + block * plan->tiling.points * o->plane, o->plane, o->width};
}

static struct planes staged_inputs(const struct plan *plan, float *stage, int64_t block)
{
    const struct operand *i = &plan->inputs;
    stage = staged_outputs(plan, stage, plan->outputs.blocks).data;
    return (struct planes){stage + block * plan->tiling.points * i->plane, i->plane, i->width};
}

/* Transforms some tiles into the stage's rows from `row` on. */
static void fill_stage(const struct plan *plan, int64_t group, struct range tiles, float *stage,
                       int64_t row)
{
    for (int64_t block = 0; block < plan->outputs.blocks; block++) {
        struct planes to = staged_outputs(plan, stage, block);
        to.data += row * to.row;
        struct range channels = block_channels(&plan->outputs, group, block);
        KERNEL(transform_gradients)(&plan->tiling, tiles, channels, to);
    }
    for (int64_t block = 0; block < plan->inputs.blocks; block++) {
        struct planes to = staged_inputs(plan, stage, block);
        to.data += row * to.row;
        struct range channels = block_channels(&plan->inputs, group, block);
        KERNEL(transform_inputs)(&plan->tiling, tiles, channels, to);
    }
}

static void sum_block(const struct plan *plan, float *stage, int64_t tiles, int64_t block,
                      float *sums, bool add)
{
    int64_t output_block = block / plan->inputs.blocks, input_block = block % plan->inputs.blocks;
    struct planes left = staged_outputs(plan, stage, output_block);
    struct planes right = staged_inputs(plan, stage, input_block);
    struct product product = {
        .rows = block_channels(&plan->outputs, 0, output_block).count,
        .columns = block_channels(&plan->inputs, 0, input_block).count,
        .depth = tiles,
        .left_row = left.row,
        .right_row = right.row,
        .result_row = right.row,
        .add = add,
    };
    for (int64_t p = 0; p < plan->tiling.points; p++) {
        product.left = left.data + p * left.plane;
        product.right = right.data + p * right.plane;
        product.next = product.right + right.plane;
        product.result = sums + p * plan->sum_plane;
        KERNEL(multiply_transposed)(&product);
    }
}

/* Adds G' s G to `count` filters in a row, where s is the total of all parts' sums. */
INLINE void finish_vector(int tile, int kernel, const struct plan *plan, const float *sums,
                          int64_t count, float *weights)
{
    int side = tile + kernel - 1;
    square halfway, taps;
    vec line[MAX_SIDE];
    UNROLL for (int x = 0; x < side; x++) {
        UNROLL for (int y = 0; y < side; y++) line[y] = vec_zero();
        for (int64_t part = 0; part < plan->parts; part++) {
            const float *from = sums + part * plan->blocks * plan->block_floats;
            UNROLL for (int y = 0; y < side; y++)
                line[y] += vec_load(from + (y * side + x) * plan->sum_plane) *
                           (normalizer(side, y) * normalizer(side, x));
        }
        combine(side, kernel, line, halfway[x]);
    }
    for (int y = 0; y < kernel; y++) {
        halfway_row(side, halfway, y, line);
        combine(side, kernel, line, taps[y]);
    }
    for (int64_t lane = 0; lane < count; lane++)
        UNROLL for (int y = 0; y < kernel; y++)
            UNROLL for (int x = 0; x < kernel; x++) *weights++ += taps[y][x][lane];
}

INLINE void finish_variant(int tile, int kernel, const struct plan *plan, int64_t group,
                           int64_t block, const float *sums)
{
    struct range outputs = block_channels(&plan->outputs, group, block / plan->inputs.blocks);
    struct range inputs = block_channels(&plan->inputs, 0, block % plan->inputs.blocks);
    for (int64_t o = 0; o < outputs.count; o++)
        for (int64_t i = 0; i < inputs.count; i += VEC_LANES) {
            int64_t filter = (outputs.first + o) * plan->inputs.channels + inputs.first + i;
            finish_vector(tile, kernel, plan, sums + o * plan->inputs.width + i,
                          min64(VEC_LANES, inputs.count - i),
                          plan->job->weights + filter * kernel * kernel);
        }
}

static void finish_block(const struct plan *plan, int64_t group, int64_t block, const float *sums)
{
    int64_t kernel = plan->job->correlation.y.kernel;
    WITH_VARIANT(plan->job->tile, kernel, finish_variant, plan, group, block, sums);
}

static void sum_part_task(const void *shared, int64_t task, void *stage)
{
    const struct plan *plan = shared;
    struct range part = part_of(plan->tiling.count, 1, plan->parts, task % plan->parts);
    float *sums = plan->shared + task * plan->blocks * plan->block_floats;
    int64_t rounds = ceil_div(part.count, STAGE_TILES);
    for (int64_t round = 0; round < rounds; round++) {
        struct range tiles = part_of(part.count, 1, rounds, round);
        tiles.first += part.first;
        fill_stage(plan, task / plan->parts, tiles, stage, 0);
        for (int64_t b = 0; b < plan->blocks; b++)
            sum_block(plan, stage, tiles.count, b, sums + b * plan->block_floats, round > 0);
    }
}

static void total_parts_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct plan *plan = shared;
    int64_t group = task / plan->blocks, block = task % plan->blocks;
    int64_t first_part = group * plan->parts * plan->blocks + block;
    finish_block(plan, group, block, plan->shared + first_part * plan->block_floats);
}

static void stage_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct plan *plan = shared;
    int64_t slices = ceil_div(plan->tiling.count, TILE_ROWS), group = task / slices;
    struct range tiles = part_of(plan->tiling.count, 1, slices, task % slices);
    fill_stage(plan, group, tiles, plan->shared + group * plan->stage_floats, tiles.first);
}

static void whole_block_task(const void *shared, int64_t task, void *sums)
{
    const struct plan *plan = shared;
    int64_t group = task / plan->blocks, block = task % plan->blocks;
    float *stage = plan->shared + group * plan->stage_floats;
    sum_block(plan, stage, plan->tiling.count, block, sums, false);
    finish_block(plan, group, block, sums);
}

static int split_tiles(struct plan *plan, int64_t groups)
{
    int64_t tasks = groups * plan->parts;
    plan->shared = shared_scratch(tasks * plan->blocks * plan->block_floats * sizeof(float));
    return !plan->shared ||
           parallel_for(sum_part_task, plan, tasks, plan->stage_floats * sizeof(float)) ||
           parallel_for(total_parts_task, plan, groups * plan->blocks, 0);
}

static int split_weights(struct plan *plan, int64_t groups)
{
    plan->shared = shared_scratch(groups * plan->stage_floats * sizeof(float));
    return !plan->shared ||
           parallel_for(stage_task, plan, groups * ceil_div(plan->tiling.count, TILE_ROWS), 0) ||
           parallel_for(whole_block_task, plan, groups * plan->blocks,
                        plan->block_floats * sizeof(float));
}

int KERNEL(winograd_gradient)(const struct gradient_job *job)
{
    const struct correlation *c = &job->correlation;
    struct plan plan = {.job = job, .tiling = tiling_of(c, job->tile)};
    int64_t outputs = c->output.channels / c->groups, inputs = c->input.channels / c->groups;
    int64_t tiles = plan.tiling.count;
    int64_t parts = min64(ceil_div(thread_count(), c->groups), ceil_div(tiles, STAGE_TILES));

    /* Whichever keeps less in memory. */
    bool splits_tiles = parts * outputs * inputs < tiles * (outputs + inputs);
    plan.parts = splits_tiles ? parts : 1;
    int64_t staged = splits_tiles ? STAGE_TILES : tiles;
    plan.outputs = operand_of(outputs, BLOCK_OUTPUTS, VEC_LANES, staged);
    plan.inputs = operand_of(inputs, BLOCK_INPUTS, PANEL_WIDTH, staged);
    plan.blocks = plan.outputs.blocks * plan.inputs.blocks;
    plan.stage_floats = plan.tiling.points * (plan.outputs.blocks * plan.outputs.plane +
                                              plan.inputs.blocks * plan.inputs.plane);
    plan.sum_plane = staggered(plan.outputs.width * plan.inputs.width);
    plan.block_floats = plan.tiling.points * plan.sum_plane;
    return splits_tiles ? split_tiles(&plan, c->groups) : split_weights(&plan, c->groups);
}
