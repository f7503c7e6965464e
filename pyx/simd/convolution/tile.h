/* The micro-kernel: a tile of sums that stays in registers for a whole reduction.
 *
 * A tile has up to TILE_ROWS rows, each of up to PANEL_VECTORS vectors. Each step multiplies one
 * broadcast float per row by one row of a panel, a matrix that is as wide as the tile. */
#ifndef CAFFELITE_TILE_H
#define CAFFELITE_TILE_H

#include <stdbool.h>

#include "simd/convolution/convolution.h"
#include "simd/vector.h"

/* The sums, one row of the panel and the broadcast floats fill the registers. */
#if defined(ISA_IS_NEON)
#define TILE_ROWS 5
#else
#define TILE_ROWS 6
#endif
#define PANEL_VECTORS (VEC_REGISTERS / 8)

enum {
    PANEL_WIDTH = PANEL_VECTORS * VEC_LANES,
    LINE_FLOATS = CACHE_LINE / sizeof(float),
    PANEL_LINES = (PANEL_WIDTH + LINE_FLOATS - 1) / LINE_FLOATS, /* In one of its rows. */
    /* The share of the L2 cache that a task plans to fill. Current cores have 512 KB or more. */
    CACHE_FLOATS = 96 * 1024,
};

typedef vec tile_sums[TILE_ROWS][PANEL_VECTORS];

/* These call function(n, ...) with a constant n, so that each size gets its own unrolled code. */
#define CASE(n, function, ...)                                                                     \
    case n:                                                                                        \
        function(n, __VA_ARGS__);                                                                  \
        break;
#define CASES_1_TO_2(...) CASE(1, __VA_ARGS__) CASE(2, __VA_ARGS__)
#define CASES_1_TO_3(...) CASES_1_TO_2(__VA_ARGS__) CASE(3, __VA_ARGS__)
#define CASES_1_TO_4(...) CASES_1_TO_3(__VA_ARGS__) CASE(4, __VA_ARGS__)
#define CASES_1_TO_5(...) CASES_1_TO_4(__VA_ARGS__) CASE(5, __VA_ARGS__)
#define CASES_1_TO_6(...) CASES_1_TO_5(__VA_ARGS__) CASE(6, __VA_ARGS__)
#if TILE_ROWS == 5
#define WITH_ROWS(rows, ...) switch (rows) { CASES_1_TO_5(__VA_ARGS__) }
#else
#define WITH_ROWS(rows, ...) switch (rows) { CASES_1_TO_6(__VA_ARGS__) }
#endif
#if PANEL_VECTORS == 2
#define WITH_VECTORS(vectors, ...) switch (vectors) { CASES_1_TO_2(__VA_ARGS__) }
#else
#define WITH_VECTORS(vectors, ...) switch (vectors) { CASES_1_TO_4(__VA_ARGS__) }
#endif

/* The rows of the next tile. One of under four waits on its own sums, so the last few share. */
static inline int tile_rows(int64_t left)
{
    if (left > 2 * TILE_ROWS + 1)
        return TILE_ROWS;
    if (left > 2 * TILE_ROWS)
        return (left + 2) / 3;
    return left > TILE_ROWS + 3 ? TILE_ROWS : left > TILE_ROWS ? (left + 1) / 2 : left;
}

/* The vectors of the next panel. */
static inline int panel_vectors(int64_t columns_left)
{
    return ceil_div(min64(columns_left, PANEL_WIDTH), VEC_LANES);
}

/* At least `floats`, in an odd number of cache lines: rows this far apart use every cache set. */
static inline int64_t staggered(int64_t floats)
{
    return (ceil_div(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

struct range {
    int64_t first, count;
};

/* Part `index` of `total` things cut evenly into `parts`, at multiples of `unit`. */
static inline struct range part_of(int64_t total, int64_t unit, int64_t parts, int64_t index)
{
    int64_t units = ceil_div(total, unit), first = index * units / parts * unit;
    return (struct range){first, min64((index + 1) * units / parts * unit, total) - first};
}

/* The most things that part_of gives to one part. */
static inline int64_t largest_part(int64_t total, int64_t unit, int64_t parts)
{
    return ceil_div(ceil_div(total, unit), parts) * unit;
}

/* How many tasks so many multiplications are worth: each must repay its move to a core. */
static inline int64_t tasks_worth(double multiplications)
{
    return 1 + multiplications / (8192 * VEC_LANES);
}

/* Into how many parts, at most `most`, to cut each of `tasks` tasks to keep all threads busy. */
static inline int64_t parts_for_threads(int64_t tasks, int64_t most)
{
    int64_t threads = thread_count();
    if (threads == 1 || tasks >= 16 * threads)
        return 1;
    int64_t parts = max64(1, min64(ceil_div(8 * threads, tasks), most));
    for (int64_t even = parts; even <= min64(2 * parts, most); even++)
        if (tasks * even % threads == 0)
            return even;
    return parts;
}

/* A hint that takes any address, also one outside an array. */
INLINE void prefetch(const float *data, int64_t index)
{
    __builtin_prefetch((const void *)((uintptr_t)data + index * sizeof(float)));
}

INLINE void prefetch_to_l2(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }

INLINE void prefetch_run(const float *data, int64_t index, int64_t count)
{
    for (int64_t i = 0; i < count; i += LINE_FLOATS)
        prefetch(data, index + i);
}

/* Fetches the next panel into L2 bit by bit, while all the tiles of this panel are computed. */
struct lookahead {
    uintptr_t address; /* Not a pointer, since it may run past the end of the array. */
    int64_t step;
};

static inline struct lookahead look_ahead(const float *next, int64_t rows)
{
    unsigned tiles = ceil_div(rows, TILE_ROWS);
    return (struct lookahead){(uintptr_t)next, (CACHE_LINE + tiles - 1) / tiles};
}

/* For so many bytes per tile, over all the steps of all its panels. */
static inline struct lookahead look_ahead_by(uintptr_t address, int64_t bytes, int64_t steps)
{
    return (struct lookahead){address, min64(CACHE_LINE, ceil_div(bytes, steps * PANEL_LINES))};
}

INLINE void clear_tile(int rows, int vectors, tile_sums sums)
{
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vec_zero();
}

/* sums[r] += left[r][index] * right, where `right` is a row of a panel. */
INLINE void add_step(int rows, int vectors, tile_sums sums, const float *const left[],
                     int64_t index, const float *right)
{
    vec values[PANEL_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) values[v] = vec_load(right + v * VEC_LANES);
    UNROLL for (int r = 0; r < rows; r++) {
        vec factor = vec_splat(left[r][index]);
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] += factor * values[v];
    }
}

/* sums[r] += left[r][k * left_step] * (row k of the panel), for every k below `depth`. */
INLINE void accumulate(int rows, int vectors, tile_sums sums, const float *const left[],
                       int64_t left_step, const float *panel, int64_t panel_step, int64_t depth,
                       struct lookahead *ahead)
{
    /* Unrolled by hand, the steps get interleaved until gcc runs out of registers. */
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; k++) {
        UNROLL for (int v = 0; v < vectors; v += LINE_FLOATS / VEC_LANES) {
            prefetch_to_l2(ahead->address);
            ahead->address += ahead->step;
        }
        add_step(rows, vectors, sums, left, k * left_step, panel + k * panel_step);
    }
}

/* result = left * right, or result += left * right.
 *
 * Element (r, k) of `left` is at r * left_row + k. For multiply_transposed it is at
 * k * left_row + r, plus `left_gap` for each tile before r's. The rows of `right` and `result` are
 * read and written in whole vectors. */
struct product {
    const float *left, *right, *next; /* `next` is the matrix to prefetch, as large as `right`. */
    float *result;
    int64_t rows, columns, depth;
    int64_t left_row, left_gap, right_row, result_row;
    bool add;
};

void KERNEL(multiply)(const struct product *product);
void KERNEL(multiply_transposed)(const struct product *product);

#endif
