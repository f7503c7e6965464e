/* The whole epilogue, for sums in memory. Convolutions do its commonest cases in registers. */
#include "simd/narrow/kernels.h"

enum { TASK_ELEMENTS = 16384 };

/* The last vector has `last` channels, and the others are full. */
INLINE void finish_vectors(int vectors, const struct narrow_epilogue *e,
                           const struct tensor *output, vec v[], int64_t pixel, int64_t channel,
                           int64_t last)
{
    UNROLL for (int i = 0; i < vectors; i++) {
        int64_t c = channel + i * VEC_LANES, n = i + 1 < vectors ? VEC_LANES : last;
        v[i] = v[i] * vec_load_upto(e->scale + c, n) + vec_load_upto(e->shift + c, n);
        if (e->residual.data)
            v[i] += load_from(&e->residual, pixel, c, n) * vec_load_upto(e->residual_scale + c, n);
        if (e->activation == RECTIFIED)
            v[i] = vec_max(vec_zero(), v[i]);
        if (e->activation == LEAKY) {
            vec slope = vec_load_upto(e->slope + c, n), ceiling = vec_load_upto(e->ceiling + c, n);
            v[i] = vec_activate(v[i], slope, ceiling) + vec_load_upto(e->zero + c, n);
        }
    }
    char *to = address_in(output, pixel, channel);
    if (output->narrow) {
        UNROLL for (int i = 0; i < vectors; i++) v[i] = within_range(v[i]);
        store_narrow(vectors, to, v, (vectors - 1) * VEC_LANES + last);
    } else {
        UNROLL for (int i = 0; i < vectors; i++)
            vec_store_upto((float *)to + i * VEC_LANES, v[i], i + 1 < vectors ? VEC_LANES : last);
    }
}

/* Pixel p of `source`, from its channel 0 on, goes to a pixel of the output from `channel` on. */
INLINE void finish_pixel(const struct narrow_epilogue *e, const struct tensor *source, int64_t p,
                         const struct tensor *output, int64_t pixel, int64_t channel)
{
    vec v[WORD_ELEMENTS];
    int64_t c = 0;
    for (; c + BLOCK <= source->channels; c += BLOCK) {
        UNROLL for (int i = 0; i < WORD_ELEMENTS; i++)
            v[i] = load_from(source, p, c + i * VEC_LANES, VEC_LANES);
        finish_vectors(WORD_ELEMENTS, e, output, v, pixel, channel + c, VEC_LANES);
    }
    for (; c < source->channels; c += VEC_LANES) {
        int64_t count = min64(source->channels - c, VEC_LANES);
        v[0] = load_from(source, p, c, count);
        finish_vectors(1, e, output, v, pixel, channel + c, count);
    }
}

void KERNEL(finish_sums)(const struct narrow_epilogue *epilogue, const struct tensor *output,
                         const struct sums *sums)
{
    /* Copies, which the stores of bytes cannot be taken to change. */
    const struct narrow_epilogue e = *epilogue;
    const struct tensor to = *output;
    const struct sums s = *sums;
    const struct tensor from = {
        .data = (char *)s.data, .channels = s.channels, .pixel_step = s.step * sizeof(float)};
    for (int64_t p = 0; p < s.pixels; p++)
        finish_pixel(&e, &from, p, &to, s.pixel + p, s.channel);
}

static int64_t task_pixels(const struct tensor *tensor)
{
    return ceil_div(TASK_ELEMENTS, max64(1, tensor->channels));
}

static void transform_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct narrow_transform job = *(const struct narrow_transform *)shared;
    int64_t count = task_pixels(&job.input);
    int64_t stop = min64((task + 1) * count, tensor_pixels(&job.input));
    for (int64_t p = task * count; p < stop; p++)
        finish_pixel(&job.epilogue, &job.input, p, &job.output, p, 0);
}

int KERNEL(transform)(const struct narrow_transform *job)
{
    int64_t tasks = ceil_div(tensor_pixels(&job->input), task_pixels(&job->input));
    return parallel_for(transform_task, job, tasks, 0);
}
