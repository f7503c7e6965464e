/* Winograd convolution: transform a block of tiles, multiply point by point, transform back.
 *
 * If there are blocks enough for all threads, a task takes one block through all three steps in
 * its own cache. Otherwise all tiles are transformed first, and tasks split the output channels. */
#include "simd/convolution/epilogue.h"
#include "simd/convolution/tiling.h"

struct plan {
    const struct forward_job *job;
    struct tiling tiling;
    int64_t inputs, outputs; /* The channels of one group. */
    int64_t blocks, panel_parts, slices;
    struct planes transformed, products; /* Their layouts, for one block. */
    float *all_transformed;              /* [group][block], or NULL if each task makes its own. */
};

/* A' m A for one vector of output channels of one tile. */
INLINE void finish_vector(int tile, int kernel, const struct forward_job *job, const float *from,
                          int64_t plane, int64_t rows, struct destination to)
{
    int side = tile + kernel - 1;
    square halfway;
    vec line[MAX_SIDE], values[MAX_SIDE];
    for (int x = 0; x < side; x++, from += plane) {
        UNROLL for (int y = 0; y < side; y++) line[y] = vec_load(from + y * side * plane);
        combine(side, tile, line, halfway[x]);
    }
    for (int y = 0; y < rows; y++, to.pixels += tile) {
        halfway_row(side, halfway, y, line);
        combine(side, tile, line, values);
        tile_sums sums;
        UNROLL for (int x = 0; x < tile; x++) sums[x][0] = values[x];
        finish_tile(tile, 1, sums, job, to);
    }
}

/* How many of a tile's pixels, along one axis, lie in the output. */
INLINE int64_t pixels_inside(int tile, int64_t first, int64_t step, int64_t size)
{
    return first + (tile - 1) * step < size ? tile : ceil_div(size - first, step);
}

INLINE void finish_tiles(int tile, int kernel, const struct plan *plan, struct range tiles,
                         struct range channels, struct planes products)
{
    const struct tiling *tiling = &plan->tiling;
    const struct correlation *c = tiling->correlation;
    struct place at = place_of(tiles.first, tiling->down, tiling->across);
    for (int64_t t = 0; t < tiles.count; t++, advance(&at, 1, tiling->down, tiling->across)) {
        struct place corner = tile_corner(tiling, at);
        int64_t rows = pixels_inside(tile, corner.y, c->y.dilation, c->output.height);
        int64_t columns = pixels_inside(tile, corner.x, c->x.dilation, c->output.width);
        int64_t pixels[MAX_SIDE * MAX_SIDE];
        UNROLL for (int y = 0; y < tile; y++)
            UNROLL for (int x = 0; x < tile; x++)
                pixels[y * tile + x] = pixel_index(&c->output, corner.n, corner.y + y * c->y.dilation,
                                                   corner.x + x * c->x.dilation);
        for (int64_t v = 0; v < channels.count; v += VEC_LANES) {
            struct destination to = {pixels, columns, channels.first + v, channels.count - v};
            finish_vector(tile, kernel, plan->job, products.data + t * products.row + v,
                          products.plane, rows, to);
        }
    }
}

static void multiply_points(const struct plan *plan, int64_t tiles, struct planes transformed,
                            int64_t group, int64_t column, struct planes products)
{
    int64_t points = plan->tiling.points, rows = point_rows(plan->inputs);
    int64_t width = panel_vectors(plan->outputs - column) * VEC_LANES;
    int64_t packed_column = group * round_up(plan->outputs, VEC_LANES) + column;
    struct product product = {
        .next = plan->job->packed + packed_column * points * rows,
        .rows = tiles,
        .columns = width,
        .depth = plan->inputs,
        .left_row = transformed.row,
        .left_step = 1,
        .right_row = width,
        .result_row = products.row,
    };
    for (int64_t p = 0; p < points; p++) {
        product.left = transformed.data + p * transformed.plane;
        product.right = product.next;
        product.next += rows * width;
        product.result = products.data + p * products.plane;
        KERNEL(multiply)(&product);
    }
}

static struct range block_tiles(const struct plan *plan, int64_t block)
{
    return part_of(plan->tiling.count, TILE_ROWS, plan->blocks, block);
}

static struct planes shared_block(const struct plan *plan, int64_t group, int64_t block)
{
    struct planes planes = plan->transformed;
    int64_t index = group * plan->blocks + block;
    planes.data = plan->all_transformed + index * plan->tiling.points * planes.plane;
    return planes;
}

static void transform_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct plan *plan = shared;
    struct place at = place_of(task, plan->blocks, plan->slices); /* Group, block, slice. */
    struct range block = block_tiles(plan, at.y), slice = part_of(block.count, 1, plan->slices, at.x);
    struct planes to = shared_block(plan, at.n, at.y);
    to.data += slice.first * to.row;
    KERNEL(transform_inputs)(&plan->tiling, (struct range){block.first + slice.first, slice.count},
                             (struct range){at.n * plan->inputs, plan->inputs}, to);
}

static void convolve_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    struct place at = place_of(task, plan->blocks, plan->panel_parts); /* Group, block, panels. */
    struct range tiles = block_tiles(plan, at.y);
    struct planes products = plan->products, transformed = plan->transformed;
    products.data = scratch;
    if (plan->all_transformed) {
        transformed = shared_block(plan, at.n, at.y);
    } else {
        transformed.data = products.data + plan->tiling.points * products.plane;
        struct range channels = {at.n * plan->inputs, plan->inputs};
        KERNEL(transform_inputs)(&plan->tiling, tiles, channels, transformed);
    }
    struct range part = part_of(plan->outputs, PANEL_WIDTH, plan->panel_parts, at.x);
    for (int64_t column = part.first; column < part.first + part.count; column += PANEL_WIDTH) {
        multiply_points(plan, tiles.count, transformed, at.n, column, products);
        struct range channels = {at.n * plan->outputs + column,
                                 min64(PANEL_WIDTH, plan->outputs - column)};
        WITH_VARIANT(plan->job->tile, plan->job->correlation.y.kernel, finish_tiles, plan, tiles,
                     channels, products);
    }
}

extern long tune[32];

/* Each block reads all the filters. Small ones come from a cache, and the block should fit there
 * too. Large ones come from memory, and need more tiles to hide that behind. */
static int64_t tiles_per_block(const struct plan *plan)
{
    int64_t points = plan->tiling.points;
    if (points * plan->inputs * plan->outputs > tune[6] * CACHE_FLOATS)
        return tune[7];
    int64_t fitting = CACHE_FLOATS * tune[10] / 4 / (points * (plan->inputs + PANEL_WIDTH));
    return max64(tune[8], min64(fitting, tune[9]));
}

int KERNEL(winograd_forward)(const struct forward_job *job)
{
    const struct correlation *c = &job->correlation;
    struct plan plan = {
        .job = job,
        .tiling = tiling_of(c, job->tile),
        .inputs = c->input.channels / c->groups,
        .outputs = c->output.channels / c->groups,
    };
    plan.blocks = ceil_div(plan.tiling.count, round_up(tiles_per_block(&plan), TILE_ROWS));
    int64_t blocks = c->groups * plan.blocks, row = round_up(plan.inputs, VEC_LANES);
    int64_t tiles = min64(plan.tiling.count, largest_part(plan.tiling.count, TILE_ROWS, plan.blocks));
    plan.transformed = (struct planes){NULL, staggered(tiles * row), row};
    plan.products = (struct planes){NULL, staggered(tiles * PANEL_WIDTH), PANEL_WIDTH};
    size_t transformed_bytes = plan.tiling.points * plan.transformed.plane * sizeof(float);
    size_t product_bytes = plan.tiling.points * plan.products.plane * sizeof(float);

    plan.panel_parts = blocks % thread_count() == 0 && tune[11] ? 1 : parts_for_threads(blocks, ceil_div(plan.outputs, PANEL_WIDTH));
    if (plan.panel_parts == 1)
        return parallel_for(convolve_task, &plan, blocks, product_bytes + transformed_bytes);

    plan.all_transformed = shared_scratch(blocks * transformed_bytes);
    if (!plan.all_transformed)
        return KERNEL_OUT_OF_MEMORY;
    plan.slices = parts_for_threads(blocks, tiles);
    return parallel_for(transform_task, &plan, blocks * plan.slices, 0) ||
           parallel_for(convolve_task, &plan, blocks * plan.panel_parts, product_bytes);
}
