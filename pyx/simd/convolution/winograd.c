/* Winograd convolution: transform a block of tiles, multiply point by point, transform back.
 *
 * If there are blocks enough for all threads, a task takes one block through all three steps in
 * its own cache. Otherwise all tiles are transformed first, and tasks split the output channels. */
#include "simd/convolution/epilogue.h"
#include "simd/convolution/tiling.h"

enum {
    PASS_CHANNELS = 64, /* Output channels between one output transform and the next. */
    BLOCK_TILES = 48,   /* Enough to hide the reading of the filters, which each block does. */
    CACHED_WEIGHTS = 8 * CACHE_FLOATS, /* A modest share of the last cache. */
};

struct plan {
    const struct forward_job *job;
    struct tiling tiling;
    int64_t inputs, outputs; /* The channels of one group. */
    int64_t blocks, block_tiles, panel_parts, slices;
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
    int64_t y_step = c->y.dilation * c->output.width;
    struct place at = place_of(tiles.first, tiling->down, tiling->across);
    for (int64_t t = 0; t < tiles.count; t++, advance(&at, 1, tiling->down, tiling->across)) {
        struct place corner = tile_corner(tiling, at);
        int64_t rows = pixels_inside(tile, corner.y, c->y.dilation, c->output.height);
        int64_t columns = pixels_inside(tile, corner.x, c->x.dilation, c->output.width);
        int64_t pixels[MAX_SIDE * MAX_SIDE];
        int64_t first = pixel_index(&c->output, corner.n, corner.y, corner.x);
        UNROLL for (int i = 0; i < tile * tile; i++)
            pixels[i] = first + i / tile * y_step + i % tile * c->x.dilation;
        for (int64_t v = 0; v < channels.count; v += VEC_LANES) {
            struct destination to = {pixels, columns, channels.first + v, channels.count - v};
            if (v % LINE_FLOATS == 0) {
                UNROLL for (int i = 0; i < tile * tile; i++) /* The next tile's outputs. */
                    prefetch(c->output.data, (pixels[i] + tile) * c->output.stride + to.channel);
            }
            finish_vector(tile, kernel, plan->job, products.data + t * products.row + v,
                          products.plane, rows, to);
        }
    }
}

static inline const float *filters_at(const struct plan *plan, int64_t group, int64_t column,
                                      int64_t point)
{
    int64_t packed_column = group * round_up(plan->outputs, VEC_LANES) + column;
    int64_t width = panel_vectors(plan->outputs - column) * VEC_LANES;
    return plan->job->packed +
           (packed_column * plan->tiling.points + point * width) * point_rows(plan->inputs);
}

/* Point by point, so that the inputs of one stay in L1 for all the panels. */
static void multiply_points(const struct plan *plan, int64_t tiles, struct planes transformed,
                            int64_t group, struct range columns, struct planes products)
{
    int64_t points = plan->tiling.points, end = columns.first + columns.count;
    struct product product = {
        .next = filters_at(plan, group, columns.first, 0),
        .rows = tiles,
        .depth = plan->inputs,
        .left_row = transformed.row,
        .result_row = products.row,
    };
    for (int64_t p = 0; p < points; p++)
        for (int64_t column = columns.first; column < end; column += PANEL_WIDTH) {
            product.columns = product.right_row = panel_vectors(end - column) * VEC_LANES;
            product.left = transformed.data + p * transformed.plane;
            product.result = products.data + p * products.plane + column - columns.first;
            product.right = product.next;
            if (column + PANEL_WIDTH < end)
                product.next = filters_at(plan, group, column + PANEL_WIDTH, p);
            else if (p + 1 < points)
                product.next = filters_at(plan, group, columns.first, p + 1);
            else
                product.next = filters_at(plan, group, end % plan->outputs, 0);
            KERNEL(multiply)(&product);
        }
}

static struct range tiles_of(const struct plan *plan, int64_t block)
{
    return part_of(plan->tiling.count, TILE_ROWS, plan->blocks, block);
}

static struct planes shared_block(const struct plan *plan, int64_t group, int64_t block)
{
    struct planes planes = plan->transformed;
    int64_t first_tile = (group * plan->blocks + block) * plan->block_tiles;
    planes.data = plan->all_transformed + first_tile * planes.row;
    return planes;
}

static void transform_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct plan *plan = shared;
    struct place at = place_of(task, plan->blocks, plan->slices); /* Group, block, slice. */
    struct range block = tiles_of(plan, at.y), slice = part_of(block.count, 1, plan->slices, at.x);
    struct planes to = shared_block(plan, at.n, at.y);
    to.data += slice.first * to.row;
    KERNEL(transform_inputs)(&plan->tiling, (struct range){block.first + slice.first, slice.count},
                             (struct range){at.n * plan->inputs, plan->inputs}, to);
}

static void convolve_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    struct place at = place_of(task, plan->blocks, plan->panel_parts); /* Group, block, panels. */
    struct range tiles = tiles_of(plan, at.y);
    struct planes products = plan->products, transformed = plan->transformed;
    products.data = scratch;
    if (plan->all_transformed) {
        transformed = shared_block(plan, at.n, at.y);
    } else {
        transformed.data = products.data + plan->block_tiles * products.row;
        struct range channels = {at.n * plan->inputs, plan->inputs};
        KERNEL(transform_inputs)(&plan->tiling, tiles, channels, transformed);
    }
    struct range part = part_of(plan->outputs, PANEL_WIDTH, plan->panel_parts, at.x);
    for (int64_t done = 0; done < part.count; done += PASS_CHANNELS) {
        struct range channels = {part.first + done, min64(PASS_CHANNELS, part.count - done)};
        multiply_points(plan, tiles.count, transformed, at.n, channels, products);
        channels.first += at.n * plan->outputs;
        WITH_VARIANT(plan->job->tile, plan->job->correlation.y.kernel, finish_tiles, plan, tiles,
                     channels, products);
    }
}

/* A tile's points lie together, so the transforms, which wait for memory, go in order. */
static struct planes tile_by_tile(int64_t points, int64_t channels)
{
    int64_t plane = channels > PASS_CHANNELS ? staggered(channels) : round_up(channels, VEC_LANES);
    return (struct planes){NULL, plane, staggered(points * plane)};
}

/* Threads that part the tiles share nothing, but each reads all the filters. */
static void cut_into_tasks(struct plan *plan)
{
    int64_t groups = plan->job->correlation.groups, tiles = plan->tiling.count;
    int64_t weights = plan->tiling.points * plan->inputs * plan->outputs, threads = thread_count();
    plan->blocks = max64(1, (tiles + BLOCK_TILES / 2) / BLOCK_TILES);
    int64_t even = round_up(groups * plan->blocks, threads);
    if (weights <= CACHED_WEIGHTS && even % groups == 0 &&
        tiles / (even / groups) >= 3 * TILE_ROWS) {
        plan->blocks = even / groups;
        plan->panel_parts = 1;
    } else {
        int64_t worth = tasks_worth((double)weights * tiles / plan->blocks);
        int64_t most = min64(worth, ceil_div(plan->outputs, PANEL_WIDTH));
        plan->panel_parts = parts_for_threads(groups * plan->blocks, most);
    }
    plan->block_tiles = min64(tiles, largest_part(tiles, TILE_ROWS, plan->blocks));
    plan->slices = parts_for_threads(groups * plan->blocks, plan->block_tiles);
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
    plan.transformed = tile_by_tile(plan.tiling.points, plan.inputs);
    plan.products = tile_by_tile(plan.tiling.points, min64(plan.outputs, PASS_CHANNELS));
    cut_into_tasks(&plan);
    int64_t blocks = c->groups * plan.blocks;
    size_t transformed_bytes = plan.block_tiles * plan.transformed.row * sizeof(float);
    size_t product_bytes = plan.block_tiles * plan.products.row * sizeof(float);
    if (plan.panel_parts == 1)
        return parallel_for(convolve_task, &plan, blocks, product_bytes + transformed_bytes);

    plan.all_transformed = shared_scratch(blocks * transformed_bytes);
    return !plan.all_transformed || parallel_for(transform_task, &plan, blocks * plan.slices, 0) ||
           parallel_for(convolve_task, &plan, blocks * plan.panel_parts, product_bytes);
}
