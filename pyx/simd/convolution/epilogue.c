#include "simd/convolution/epilogue.h"

#include "simd/formula/evaluate.h"

_Static_assert(TILE_ROWS * PANEL_VECTORS <= FORMULA_VECTORS, "a formula takes a whole tile");

void KERNEL(finish_formula)(vec sums[], int vectors, const struct forward_job *job,
                            const struct destination *to)
{
    const struct epilogue *epilogue = &job->epilogue;
    const struct image *residual = &epilogue->residual, *output = &job->correlation.output;
    for (int v = 0; v < vectors && (epilogue->scale || residual->data); v++) {
        int64_t channel = to->channel + v * VEC_LANES, left = to->columns - v * VEC_LANES;
        vec scale = epilogue->scale ? vec_load_upto(epilogue->scale + channel, left) : vec_splat(1);
        vec shift = epilogue->scale ? vec_load_upto(epilogue->shift + channel, left) : vec_zero();
        for (int r = 0; r < to->rows; r++) {
            vec *sum = sums + r * vectors + v;
            *sum = *sum * scale + shift;
            if (residual->data)
                *sum += vec_load_upto(residual->data + to->pixels[r] * residual->stride + channel,
                                      left);
        }
    }
    evaluate_formula(epilogue->formula, (const vec *[]){sums, sums}, sums, to->rows * vectors);
    float *first = output->data + channel_offset(epilogue, to->channel);
    for (int r = 0; r < to->rows; r++)
        for (int v = 0; v < vectors; v++)
            vec_store_upto(first + to->pixels[r] * output->stride + v * VEC_LANES,
                           sums[r * vectors + v], to->columns - v * VEC_LANES);
}
