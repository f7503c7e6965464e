#include "simd/layout/layout.h"
#include "simd/layout/transpose.h"

enum {
    TASK_FLOATS = 8192, /* What a task reads and writes together stays in the first two caches. */
    STRIP = 32,         /* The short side of a task's block: two cache lines. */
};

/* A task is one block of a large matrix, or several small matrices. */
struct plan {
    struct transpose_job job;
    int64_t matrices_per_task, row_blocks, column_blocks;
};

static void transpose_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct plan *plan = arguments;
    int64_t rows = plan->job.rows, columns = plan->job.columns;
    int64_t i = task / plan->column_blocks % plan->row_blocks, j = task % plan->column_blocks;
    int64_t top = rows * i / plan->row_blocks, bottom = rows * (i + 1) / plan->row_blocks;
    int64_t left = columns * j / plan->column_blocks;
    int64_t right = columns * (j + 1) / plan->column_blocks;
    int64_t first = task / (plan->row_blocks * plan->column_blocks) * plan->matrices_per_task;
    for (int64_t n = first; n < min64(first + plan->matrices_per_task, plan->job.num); n++)
        transpose_block((struct block){
            .from = plan->job.from + (n * rows + top) * columns + left,
            .to = plan->job.to + (n * columns + left) * rows + top,
            .rows = bottom - top,
            .columns = right - left,
            .from_stride = columns,
            .to_stride = rows,
        });
}

int KERNEL(transpose_batch)(const struct transpose_job *job)
{
    if (job->num == 0 || job->rows == 0 || job->columns == 0)
        return KERNEL_OK;
    int64_t block_rows = min64(job->rows, TASK_FLOATS / min64(job->columns, STRIP));
    struct plan plan = {
        .job = *job,
        .matrices_per_task = max64(1, TASK_FLOATS / (job->rows * job->columns)),
        .row_blocks = ceil_div(job->rows, block_rows),
        .column_blocks = ceil_div(job->columns, TASK_FLOATS / block_rows),
    };
    int64_t groups = ceil_div(job->num, plan.matrices_per_task);
    return parallel_for(transpose_task, &plan, groups * plan.row_blocks * plan.column_blocks, 0);
}
