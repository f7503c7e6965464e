/* Transposing one block, on the calling thread. */
#ifndef CAFFELITE_TRANSPOSE_H
#define CAFFELITE_TRANSPOSE_H

#include "simd/vector.h"

enum { TILE = VEC_LANES < 8 ? 4 : 8 };

typedef float row __attribute__((vector_size(4 * TILE), aligned(4)));
typedef float quad __attribute__((vector_size(16), aligned(4)));

#if VEC_LANES < 8
#define LOW_SINGLES 0, 4, 1, 5
#define HIGH_SINGLES 2, 6, 3, 7
#define LOW_PAIRS 0, 1, 4, 5
#define HIGH_PAIRS 2, 3, 6, 7
#else /* The same within each half of a row, since shuffles across the halves are slow. */
#define LOW_SINGLES 0, 8, 1, 9, 4, 12, 5, 13
#define HIGH_SINGLES 2, 10, 3, 11, 6, 14, 7, 15
#define LOW_PAIRS 0, 1, 8, 9, 4, 5, 12, 13
#define HIGH_PAIRS 2, 3, 10, 11, 6, 7, 14, 15
#endif

#ifdef __clang__
#define SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed" /* That is only a hint. */
#else
typedef int32_t row_lanes __attribute__((vector_size(4 * TILE)));
#define SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (row_lanes){lanes})
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Four floats from `from`, and in a row of eight, four more from four rows further down. */
INLINE row load_quads(const float *from, int64_t stride)
{
#if VEC_LANES < 8
    (void)stride;
    return *(const quad *)from;
#else
    return _mm256_set_m128(*(const quad *)(from + 4 * stride), *(const quad *)from);
#endif
}

/* Transposes TILE rows of 4 columns. */
INLINE void transpose_tile(const float *from, int64_t from_stride, float *to, int64_t to_stride)
{
    row in[4];
    UNROLL for (int i = 0; i < 4; i++) in[i] = load_quads(from + i * from_stride, from_stride);
    row low01 = SHUFFLE(in[0], in[1], LOW_SINGLES), high01 = SHUFFLE(in[0], in[1], HIGH_SINGLES);
    row low23 = SHUFFLE(in[2], in[3], LOW_SINGLES), high23 = SHUFFLE(in[2], in[3], HIGH_SINGLES);
    *(row *)to = SHUFFLE(low01, low23, LOW_PAIRS);
    *(row *)(to + to_stride) = SHUFFLE(low01, low23, HIGH_PAIRS);
    *(row *)(to + 2 * to_stride) = SHUFFLE(high01, high23, LOW_PAIRS);
    *(row *)(to + 3 * to_stride) = SHUFFLE(high01, high23, HIGH_PAIRS);
}

/* Part of one matrix. */
struct block {
    const float *from;
    float *to;
    int64_t rows, columns, from_stride, to_stride;
};

/* Edge tiles are moved inwards, and so repeat some of their neighbours' work. */
static void transpose_by_tiles(struct block b)
{
    for (int64_t next_c = 0; next_c < b.columns; next_c += 4) {
        int64_t c = min64(next_c, b.columns - 4);
        for (int64_t next_r = 0; next_r < b.rows; next_r += TILE) {
            int64_t r = min64(next_r, b.rows - TILE);
            transpose_tile(b.from + r * b.from_stride + c, b.from_stride,
                           b.to + c * b.to_stride + r, b.to_stride);
        }
    }
}

static void transpose_by_elements(struct block b)
{
    for (int64_t r = 0; r < b.rows; r++)
        for (int64_t c = 0; c < b.columns; c++)
            b.to[c * b.to_stride + r] = b.from[r * b.from_stride + c];
}

/* For a matrix with a side too short for a tile, as in colour images. With `side` and the trip
 * count constant, the compiler turns these loops into shuffles. */
enum { RUN = 16 };

INLINE void interleave_rows(struct block b, int side)
{
    for (int64_t next = 0; next < b.columns; next += RUN) {
        int64_t c = min64(next, b.columns - RUN);
        INDEPENDENT for (int i = 0; i < RUN; i++)
            UNROLL for (int r = 0; r < side; r++)
                b.to[(c + i) * side + r] = b.from[r * b.from_stride + c + i];
    }
}

INLINE void separate_columns(struct block b, int side)
{
    for (int64_t next = 0; next < b.rows; next += RUN) {
        int64_t r = min64(next, b.rows - RUN);
        INDEPENDENT for (int i = 0; i < RUN; i++)
            UNROLL for (int c = 0; c < side; c++)
                b.to[c * b.to_stride + r + i] = b.from[(r + i) * side + c];
    }
}

/* The loops for a short side need its elements to lie close together. */
static void transpose_block(struct block b)
{
    const int64_t few_rows = b.columns >= RUN && b.to_stride == b.rows ? b.rows : 0;
    const int64_t few_columns = b.rows >= RUN && b.from_stride == b.columns ? b.columns : 0;
    if (b.rows >= TILE && b.columns >= 4)
        transpose_by_tiles(b);
    else if (few_rows == 1 || few_columns == 1)
        memcpy(b.to, b.from, b.rows * b.columns * sizeof(float));
    else if (few_rows == 2)
        interleave_rows(b, 2);
    else if (few_rows == 3)
        interleave_rows(b, 3);
    else if (few_rows == 4)
        interleave_rows(b, 4);
    else if (few_columns == 2)
        separate_columns(b, 2);
    else if (few_columns == 3)
        separate_columns(b, 3);
    else
        transpose_by_elements(b);
}

#endif
