/* The plain matrix product, on operands that their caller has arranged to stay in cache. */
#include "simd/convolution/tile.h"

INLINE void multiply_tile(int rows, int vectors, bool transposed, const struct product *product,
                          const float *left, const float *panel, float *result,
                          struct lookahead *ahead)
{
    const float *left_rows[TILE_ROWS];
    UNROLL for (int r = 0; r < rows; r++) {
        left_rows[r] = left + r * (transposed ? 1 : product->left_row);
        prefetch_run(result, r * product->result_row, vectors * VEC_LANES);
    }
    tile_sums sums;
    clear_tile(rows, vectors, sums);
    accumulate(rows, vectors, sums, left_rows, transposed ? product->left_row : 1, panel,
               product->right_row, product->depth, ahead);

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

INLINE void multiply_panel(int vectors, bool transposed, const struct product *product,
                           int64_t column)
{
    struct lookahead ahead = look_ahead(product->next, product->rows);
    ahead.address += column * product->depth * sizeof(float);
    for (int64_t row = 0, gaps = 0, rows; row < product->rows; row += rows) {
        rows = tile_rows(product->rows - row);
        const float *left = product->left + (transposed ? row + gaps : row * product->left_row);
        float *result = product->result + row * product->result_row + column;
        WITH_ROWS(rows, multiply_tile, vectors, transposed, product, left, product->right + column,
                  result, &ahead)
        gaps += product->left_gap;
    }
}

void KERNEL(multiply)(const struct product *product)
{
    for (int64_t c = 0; c < product->columns; c += PANEL_WIDTH)
        WITH_VECTORS(panel_vectors(product->columns - c), multiply_panel, false, product, c)
}

void KERNEL(multiply_transposed)(const struct product *product)
{
    for (int64_t c = 0; c < product->columns; c += PANEL_WIDTH)
        WITH_VECTORS(panel_vectors(product->columns - c), multiply_panel, true, product, c)
}
