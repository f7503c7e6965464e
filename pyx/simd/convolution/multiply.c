/* The plain matrix product, on operands that their caller has arranged to stay in cache. */
#include "simd/convolution/tile.h"

INLINE void multiply_tile(int rows, int vectors, const struct product *product, const float *left,
                          const float *panel, float *result, struct lookahead *ahead)
{
    const float *left_rows[TILE_ROWS];
    UNROLL for (int r = 0; r < rows; r++) {
        left_rows[r] = left + r * product->left_row;
        __builtin_prefetch(result + r * product->result_row, 1);
    }
    tile_sums sums;
    clear_tile(rows, vectors, sums);
    accumulate(rows, vectors, sums, left_rows, product->left_step, panel, product->right_row,
               product->depth, ahead);

    int64_t stride = product->result_row;
    if (product->add) {
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++)
                sums[r][v] += vec_load(result + r * stride + v * VEC_LANES);
    }
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++)
            vec_store(result + r * stride + v * VEC_LANES, sums[r][v]);
}

INLINE void multiply_panel(int vectors, const struct product *product, int64_t column)
{
    struct lookahead ahead = look_ahead(product->next, product->rows);
    ahead.address += column * product->depth * sizeof(float);
    for (int64_t row = 0, tile = 0, rows; row < product->rows; row += rows, tile++) {
        rows = tile_rows(product->rows - row);
        const float *left = product->left + row * product->left_row + tile * product->left_gap;
        float *result = product->result + row * product->result_row + column;
        WITH_ROWS(rows, multiply_tile, vectors, product, left, product->right + column, result,
                  &ahead)
    }
}

void KERNEL(multiply)(const struct product *product)
{
    for (int64_t column = 0; column < product->columns; column += PANEL_WIDTH)
        WITH_VECTORS(panel_vectors(product->columns - column), multiply_panel, product, column)
}
