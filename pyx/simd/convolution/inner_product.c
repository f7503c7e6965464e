/* Products with a matrix of weights that is read where it lies, once, in either of its layouts.
 *
 * A fully connected layer has few rows and large weights. Reading those takes most of the time, so
 * a packed copy would double the memory and gain nothing. */
#include "simd/convolution/tile.h"

enum {
    DOT_ROWS = 3,
    DOT_COLUMNS = 4,
    DOT_DEPTH = 1024,     /* The weights of a tile stay in L1 while all rows pass by. */
    BLOCK_ROWS = 96,      /* And those rows stay in L2. */
    TASK_WORK = 1 << 16,  /* Multiplications that are worth a task. */
    STREAM_LEAD = 128, /* Floats. */
    COPY_COLUMNS = 256,
    COPY_DEPTH = 128,
    COPY_LEAD = 4, /* Rows. */
};

struct plan {
    const struct matrix_job *job;
    int64_t row_parts, column_parts;
};

INLINE void add_dot_step(int rows, vec sums[DOT_ROWS][DOT_COLUMNS], const float *left,
                         int64_t depth, const float *const weights[], int64_t k, int64_t count)
{
    vec values[DOT_ROWS];
    UNROLL for (int r = 0; r < rows; r++) values[r] = vec_load_upto(left + r * depth + k, count);
    UNROLL for (int c = 0; c < DOT_COLUMNS; c++) {
        vec weight = vec_load_upto(weights[c] + k, count);
        UNROLL for (int r = 0; r < rows; r++) sums[r][c] += values[r] * weight;
    }
}

/* Adds the terms in `span` to a tile of results. */
INLINE void add_dot_tile(int rows, const struct matrix_job *job, int64_t row, struct range columns,
                         struct range span, struct lookahead *ahead)
{
    int64_t depth = job->depth, k = span.first, end = span.first + span.count;
    const float *left = job->left + row * depth, *weights[DOT_COLUMNS];
    UNROLL for (int c = 0; c < DOT_COLUMNS; c++)
        weights[c] = job->weights + (columns.first + min64(c, columns.count - 1)) * depth;
    vec sums[DOT_ROWS][DOT_COLUMNS] = {0};
    for (; k + VEC_LANES <= end; k += VEC_LANES, ahead->address += ahead->step) {
        prefetch((const float *)ahead->address, (uint64_t)k / VEC_LANES % DOT_COLUMNS * depth);
        add_dot_step(rows, sums, left, depth, weights, k, VEC_LANES);
    }
    if (k < end)
        add_dot_step(rows, sums, left, depth, weights, k, end - k);
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int c = 0; c < DOT_COLUMNS; c++)
            if (c < columns.count)
                job->result[(row + r) * job->columns + columns.first + c] += vec_sum(sums[r][c]);
}

static void start_with_bias(const struct matrix_job *job, struct range rows, struct range columns)
{
    for (int64_t r = rows.first; r < rows.first + rows.count; r++)
        for (int64_t c = columns.first; c < columns.first + columns.count; c++)
            job->result[r * job->columns + c] = job->bias ? job->bias[c] : 0;
}

static void dot_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct plan *plan = shared;
    const struct matrix_job *job = plan->job;
    struct range rows = part_of(job->rows, DOT_ROWS, plan->row_parts, task % plan->row_parts);
    struct range all =
        part_of(job->columns, DOT_COLUMNS, plan->column_parts, task / plan->row_parts);
    start_with_bias(job, rows, all);
    /* With a single tile of rows, nothing is read twice, and long runs stream best. */
    int64_t tiles = ceil_div(rows.count, DOT_ROWS);
    int64_t spans = tiles > 1 ? ceil_div(job->depth, DOT_DEPTH) : 1;
    int64_t lead = tiles > 1 ? DOT_COLUMNS * job->depth : STREAM_LEAD;
    /* The tiles share the prefetching of the next weights, a row at a time in turn. */
    struct lookahead ahead = {.step = ceil_div(sizeof(vec), tiles)};
    for (int64_t s = 0; s < spans; s++) {
        struct range span = part_of(job->depth, LINE_FLOATS, spans, s);
        for (int64_t c = 0; c < all.count; c += DOT_COLUMNS) {
            struct range columns = {all.first + c, min64(DOT_COLUMNS, all.count - c)};
            const float *weights = job->weights + columns.first * job->depth + span.first;
            ahead.address = (uintptr_t)weights + lead * sizeof(float);
            for (int64_t r = 0; r < rows.count; r += DOT_ROWS)
                switch (min64(DOT_ROWS, rows.count - r)) {
                    CASES_1_TO_3(add_dot_tile, job, rows.first + r, columns, span, &ahead)
                }
        }
    }
}

int KERNEL(dot_products)(const struct matrix_job *job)
{
    int64_t columns = round_up(max64(32, TASK_WORK / job->depth / job->rows), DOT_COLUMNS);
    struct plan plan = {job, ceil_div(job->rows, BLOCK_ROWS), ceil_div(job->columns, columns)};
    return parallel_for(dot_task, &plan, plan.row_parts * plan.column_parts, 0);
}

/* Copies a block of weights into rows that do not compete for cache sets. */
static void copy_weights(const struct matrix_job *job, struct range span, struct range columns,
                         float *to)
{
    for (int64_t k = span.first; k < span.first + span.count; k++, to += staggered(COPY_COLUMNS)) {
        const float *from = job->weights + k * job->columns + columns.first;
        prefetch_run(from, COPY_LEAD * job->columns, columns.count);
        for (int64_t c = 0; c < columns.count; c += VEC_LANES)
            vec_store(to + c, vec_load_upto(from + c, columns.count - c));
    }
}

static void product_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    const struct matrix_job *job = plan->job;
    struct range rows = part_of(job->rows, TILE_ROWS, plan->row_parts, task % plan->row_parts);
    struct range columns =
        part_of(job->columns, PANEL_WIDTH, plan->column_parts, task / plan->row_parts);
    int64_t row = staggered(COPY_COLUMNS), spans = ceil_div(job->depth, COPY_DEPTH);
    struct product product = {
        .right = scratch,
        .next = scratch,
        .result = (float *)scratch + COPY_DEPTH * row,
        .rows = rows.count,
        .columns = columns.count,
        .left_row = job->depth,
        .right_row = row,
        .result_row = row,
    };
    for (int64_t s = 0; s < spans; s++) {
        struct range span = part_of(job->depth, 1, spans, s);
        copy_weights(job, span, columns, scratch);
        product.left = job->left + rows.first * job->depth + span.first;
        product.depth = span.count;
        product.add = s > 0;
        KERNEL(multiply)(&product);
    }
    for (int64_t r = 0; r < rows.count; r++)
        for (int64_t c = 0; c < columns.count; c += VEC_LANES) {
            int64_t column = columns.first + c, left = columns.count - c;
            vec bias = job->bias ? vec_load_upto(job->bias + column, left) : vec_zero();
            vec_store_upto(job->result + (rows.first + r) * job->columns + column,
                           vec_load(product.result + r * row + c) + bias, left);
        }
}

int KERNEL(matrix_product)(const struct matrix_job *job)
{
    struct plan plan = {job, ceil_div(job->rows, BLOCK_ROWS), ceil_div(job->columns, COPY_COLUMNS)};
    int64_t panels = ceil_div(job->columns, PANEL_WIDTH);
    plan.column_parts *=
        parts_for_threads(plan.row_parts * plan.column_parts, panels / plan.column_parts / 2);
    int64_t rows = COPY_DEPTH + largest_part(job->rows, TILE_ROWS, plan.row_parts);
    return parallel_for(product_task, &plan, plan.row_parts * plan.column_parts,
                        rows * staggered(COPY_COLUMNS) * sizeof(float));
}
