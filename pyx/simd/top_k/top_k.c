/* Many lines with a small k are searched side by side, one in each lane. Any other line goes
 * through a heap, which few of its values ever enter. */
#include "simd/top_k/top_k.h"

#include "simd/layout/transpose.h"
#include "simd/patches.h"

enum {
    MOST_IN_LANES = 8,      /* The largest k for which lines are searched side by side. */
    SHORT_LINE = 256,       /* Contiguous lines up to this long are transposed for that, */
    LINES_PER_BLOCK = 32,   /* so many at a time. */
    INFINITY_BITS = 0x7f800000,
};

/* Integers in the order of the contract. None is INT32_MIN. */
INLINE ivec ranks_of(vec x)
{
    const ivec magnitude = (ivec)x & INT32_MAX, sign = (ivec)x >> 31;
    const ivec is_nan = magnitude > INFINITY_BITS;
    return (is_nan & INT32_MAX) | (~is_nan & ((magnitude ^ sign) - sign));
}

INLINE ivec either(ivec mask, ivec a, ivec b) { return (ivec)vec_select(mask, (vec)a, (vec)b); }

INLINE const float *line_at(const struct top_k_job *job, int64_t o, int64_t i)
{
    return job->x + o * job->candidates * job->inner + i;
}

INLINE float *result_at(const struct top_k_job *job, int64_t o, int64_t place, int64_t i)
{
    return job->found + (o * (job->indices + job->values) * job->k + place) * job->inner + i;
}

INLINE void report(const struct top_k_job *job, int64_t o, int64_t place, int64_t i, int64_t index)
{
    const float value = line_at(job, o, i)[index * job->inner];
    if (job->indices)
        *result_at(job, o, place, i) = (float)index;
    if (job->values)
        *result_at(job, o, job->indices * job->k + place, i) = value;
}

/* Side by side */

/* Each candidate is inserted into a sorted list, and pushes the lesser ones down. */
INLINE void sort_lanes(const float *x, int64_t stride, int64_t lanes, int64_t candidates, int64_t k,
                       ivec *restrict indices)
{
    ivec best[MOST_IN_LANES];
    for (int64_t place = 0; place < k; place++)
        best[place] = indices[place] = (ivec){0} + INT32_MIN;
    for (int64_t c = 0; c < candidates; c++) {
        const ivec newcomer = ranks_of(vec_load_upto(x + c * stride, lanes));
        ivec rank = newcomer, index = (ivec){0} + (int32_t)c;
        for (int64_t place = 0; place < k; place++) {
            const ivec held = best[place], held_index = indices[place], stays = held > newcomer;
            best[place] = either(stays, held, rank);
            indices[place] = either(stays, held_index, index);
            rank = either(stays, rank, held);
            index = either(stays, index, held_index);
        }
    }
}

static void search_lanes(const struct top_k_job *job, const float *x, int64_t stride, int64_t lanes,
                         ivec indices[MOST_IN_LANES])
{
    if (job->k == 1)
        sort_lanes(x, stride, lanes, job->candidates, 1, indices);
    else
        sort_lanes(x, stride, lanes, job->candidates, job->k, indices);
}

/* A task takes `count` of the `total` units: vectors of lines, blocks of lines, or lines. */
struct plan {
    struct top_k_job job;
    int64_t count, total;
};

static void columns_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct plan plan = *(const struct plan *)arguments;
    const struct top_k_job *job = &plan.job;
    const int64_t vectors = ceil_div(job->inner, VEC_LANES);
    for (int64_t v = task * plan.count; v < min64((task + 1) * plan.count, plan.total); v++) {
        const int64_t o = v / vectors, i = v % vectors * VEC_LANES;
        const int64_t lanes = min64(VEC_LANES, job->inner - i);
        ivec indices[MOST_IN_LANES];
        search_lanes(job, line_at(job, o, i), job->inner, lanes, indices);
        for (int64_t place = 0; place < job->k; place++)
            if (!job->values)
                vec_store_upto(result_at(job, o, place, i),
                               __builtin_convertvector(indices[place], vec), lanes);
            else
                for (int64_t lane = 0; lane < lanes; lane++)
                    report(job, o, place, i + lane, indices[place][lane]);
    }
}

static void short_rows_task(const void *arguments, int64_t task, void *scratch)
{
    const struct plan plan = *(const struct plan *)arguments;
    const struct top_k_job *job = &plan.job;
    float *columns = scratch;
    for (int64_t b = task * plan.count; b < min64((task + 1) * plan.count, plan.total); b++) {
        const int64_t first = b * LINES_PER_BLOCK;
        const int64_t rows = min64(LINES_PER_BLOCK, job->outer - first);
        transpose_block((struct block){line_at(job, first, 0), columns, rows, job->candidates,
                                       job->candidates, LINES_PER_BLOCK});
        for (int64_t r = 0; r < rows; r += VEC_LANES) {
            const int64_t lanes = min64(VEC_LANES, rows - r);
            ivec indices[MOST_IN_LANES];
            search_lanes(job, columns + r, LINES_PER_BLOCK, lanes, indices);
            for (int64_t place = 0; place < job->k; place++)
                for (int64_t lane = 0; lane < lanes; lane++)
                    report(job, first + r + lane, place, 0, indices[place][lane]);
        }
    }
}

/* Through a heap, whose least entry is on top. An entry has a rank above an index. */

INLINE int64_t entry_of(int32_t rank, int64_t index) { return rank * ((int64_t)1 << 32) + index; }

INLINE void replace_least(int64_t *heap, int64_t size, int64_t entry)
{
    int64_t at = 0;
    for (int64_t child = 1; child < size; at = child, child = 2 * child + 1) {
        child += child + 1 < size && heap[child + 1] < heap[child];
        if (heap[child] >= entry)
            break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

INLINE int any_lane(ivec mask)
{
#if defined(ISA_IS_AVX512)
    return _mm512_movepi32_mask((__m512i)mask) != 0;
#elif defined(ISA_IS_AVX2)
    return _mm256_movemask_ps((vec)mask) != 0;
#else
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
#endif
}

INLINE vec load_spaced(const float *from, int64_t stride, int64_t lanes)
{
    if (stride == 1)
        return vec_load_upto(from, lanes);
    float values[VEC_LANES] = {0};
    for (int64_t lane = 0; lane < lanes; lane++)
        values[lane] = from[lane * stride];
    return vec_load(values);
}

/* From the end, so that a value that only ties with the heap's least can be passed over. */
static void fill_heap(const struct top_k_job *job, const float *line, int64_t *heap)
{
    for (int64_t place = 0; place < job->k; place++)
        heap[place] = INT64_MIN;
    for (int64_t stop = job->candidates; stop > 0; stop -= VEC_LANES) {
        const int64_t lanes = min64(VEC_LANES, stop), start = stop - lanes;
        const ivec ranks = ranks_of(load_spaced(line + start * job->inner, job->inner, lanes));
        if (any_lane(ranks > (int32_t)(heap[0] >> 32)))
            for (int64_t lane = lanes - 1; lane >= 0; lane--)
                if (entry_of(ranks[lane], start + lane) > heap[0])
                    replace_least(heap, job->k, entry_of(ranks[lane], start + lane));
    }
}

static void heap_task(const void *arguments, int64_t task, void *scratch)
{
    const struct plan plan = *(const struct plan *)arguments;
    const struct top_k_job *job = &plan.job;
    int64_t *heap = scratch;
    const int64_t stop = min64((task + 1) * plan.count, plan.total);
    for (int64_t line = task * plan.count; line < stop; line++) {
        const int64_t o = line / job->inner, i = line % job->inner;
        fill_heap(job, line_at(job, o, i), heap);
        for (int64_t place = job->k - 1; place >= 0; place--) {
            report(job, o, place, i, heap[0] & INT32_MAX);
            replace_least(heap, place, heap[place]);
        }
    }
}

static int share_out(task_fn run, const struct top_k_job *job, int64_t units, int64_t lines_in_unit,
                     size_t scratch_bytes)
{
    const struct plan plan = {*job, pixels_per_task(lines_in_unit * job->candidates), units};
    return parallel_for(run, &plan, ceil_div(units, plan.count), scratch_bytes);
}

int KERNEL(top_k)(const struct top_k_job *job)
{
    if (job->k <= MOST_IN_LANES && job->inner > job->k)
        return share_out(columns_task, job, job->outer * ceil_div(job->inner, VEC_LANES),
                         VEC_LANES, 0);
    if (job->k <= MOST_IN_LANES && job->inner == 1 && job->candidates <= SHORT_LINE)
        return share_out(short_rows_task, job, ceil_div(job->outer, LINES_PER_BLOCK),
                         LINES_PER_BLOCK, LINES_PER_BLOCK * job->candidates * sizeof(float));
    return share_out(heap_task, job, job->outer * job->inner, 1, job->k * sizeof(int64_t));
}
