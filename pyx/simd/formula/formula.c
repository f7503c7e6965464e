#include "simd/formula/formula.h"

#include "simd/formula/evaluate.h"

enum { CHUNK_VECTORS = 16, CHUNK = CHUNK_VECTORS * VEC_LANES, TASK_FLOATS = 8192 };

static void formula_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct formula_job job = *(const struct formula_job *)shared;
    vec values[2][CHUNK_VECTORS];
    int64_t end = min64(job.count, (task + 1) * TASK_FLOATS);
    for (int64_t at = task * TASK_FLOATS; at < end; at += CHUNK) {
        int64_t left = min64(CHUNK, end - at), vectors = ceil_div(left, VEC_LANES);
        for (int input = 0; input < 2 && job.inputs[input]; input++)
            for (int64_t v = 0, i = 0; v < vectors; v++, i += VEC_LANES)
                values[input][v] = vec_load_upto(job.inputs[input] + at + i, left - i);
        evaluate_formula(job.formula, (const vec *[]){values[0], values[1]}, values[0], vectors);
        for (int64_t v = 0, i = 0; v < vectors; v++, i += VEC_LANES)
            vec_store_upto(job.y + at + i, values[0][v], left - i);
    }
}

int KERNEL(apply_formula)(const struct formula_job *job)
{
    return parallel_for(formula_task, job, ceil_div(job->count, TASK_FLOATS), 0);
}
