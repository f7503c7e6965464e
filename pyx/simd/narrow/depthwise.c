/* Depthwise convolution. A dot product needs a word of one channel's taps, so the blocks under
 * several taps are interleaved first. Rounding the sums puts the channels back in order. */
#include <math.h>

#include "simd/narrow/kernels.h"

/* One block of channels, for all the rows of a task. */
struct column {
    vec scale[WORD_ELEMENTS], shift[WORD_ELEMENTS], floor;
    const struct narrow_convolution *job;
    struct rows rows;
    const char *const *starts;
    const char *weights;
    int64_t channel; /* Past the last one, it goes on into the next pixel. */
    int64_t fold;    /* Pixels per step. */
};

INLINE void sum_taps(int64_t taps, sum_vec sums[WORD_ELEMENTS], const char *patch,
                     const int32_t *offsets, const ivec *weights)
{
    UNROLL for (int v = 0; v < WORD_ELEMENTS; v++) sums[v] = (sum_vec){0};
    _Pragma("GCC unroll 5") for (int64_t tap = 0; tap < taps; tap += WORD_ELEMENTS) {
        ivec blocks[WORD_ELEMENTS], words[WORD_ELEMENTS];
        UNROLL for (int i = 0; i < WORD_ELEMENTS; i++)
            blocks[i] = centred(load_bytes(patch + offsets[tap + i]));
        interleave(blocks, words);
        UNROLL for (int v = 0; v < WORD_ELEMENTS; v++)
            sums[v] = dot(sums[v], words[v], weights[tap + v]);
    }
}

INLINE void filter_in_registers(bool nine_taps, const struct column *shared)
{
    const struct column c = *shared;
    const struct narrow_convolution *job = c.job;
    enum { KEPT = (9 + WORD_ELEMENTS - 1) / WORD_ELEMENTS * WORD_ELEMENTS };
    ivec kept[KEPT];
    int32_t near[KEPT];
    if (nine_taps) {
        UNROLL for (int i = 0; i < KEPT; i++) kept[i] = load_bytes(c.weights + i * VEC_BYTES);
        UNROLL for (int i = 0; i < KEPT; i++) near[i] = job->offsets[min64(i, 8)];
    }
    int64_t taps = nine_taps ? KEPT : filter_words(&job->filters) * WORD_ELEMENTS;
    int64_t channels = job->output.channels, width = job->output.width;
    int64_t input_step = c.fold * job->x.stride * channels * ELEMENT_BYTES;
    int64_t output_step = c.fold * job->output.pixel_step;
    /* With a fold, the row's last step may be short. Without, every step may be. */
    int64_t steps = ceil_div(width * channels - c.channel, c.fold * channels);
    int64_t usual = min64(c.fold * channels - c.channel, BLOCK);
    int64_t last = min64(usual, (width - (steps - 1) * c.fold) * channels - c.channel);
    for (int64_t row = 0; row < c.rows.count; row++) {
        const char *patch = c.starts[row] + c.channel * ELEMENT_BYTES;
        char *to = address_in(&job->output, (c.rows.first + row) * width, c.channel);
        for (int64_t step = 0; step < steps; step++) {
            sum_vec sums[WORD_ELEMENTS];
            vec values[WORD_ELEMENTS];
            sum_taps(taps, sums, patch + step * input_step, nine_taps ? near : job->offsets,
                     nine_taps ? kept : (const ivec *)c.weights);
            UNROLL for (int v = 0; v < WORD_ELEMENTS; v++) {
                values[v] = sum_as_floats(sums[v]) * c.scale[v] + c.shift[v];
                if (!IS_INT8) /* Bytes are clipped at zero anyway. */
                    values[v] = vec_max(c.floor, values[v]);
            }
            store_first_bytes(to + step * output_step, round_interleaved(values),
                              (step + 1 < steps ? usual : last) * ELEMENT_BYTES, VEC_BYTES);
        }
    }
}

static __attribute__((noinline)) void filter_nine_taps(const struct column *c)
{
    filter_in_registers(true, c);
}

static __attribute__((noinline)) void filter_any_taps(const struct column *c)
{
    filter_in_registers(false, c);
}

static void filter_in_memory(const struct column *c)
{
    enum { BATCH = 8 };
    const struct narrow_convolution *job = c->job;
    int64_t taps = filter_words(&job->filters) * WORD_ELEMENTS, width = job->output.width;
    int64_t channels = job->output.channels, step = job->x.stride * channels * ELEMENT_BYTES;
    float ordered[BATCH][BLOCK];
    for (int64_t row = 0; row < c->rows.count; row++)
        for (int64_t x = 0; x < width; x += BATCH) {
            struct sums all = {*ordered, (c->rows.first + row) * width + x, min64(BATCH, width - x),
                               c->channel, min64(BLOCK, channels - c->channel), BLOCK};
            for (int64_t i = 0; i < all.pixels; i++) {
                sum_vec sums[WORD_ELEMENTS];
                const char *patch = c->starts[row] + (x + i) * step + c->channel * ELEMENT_BYTES;
                sum_taps(taps, sums, patch, job->offsets, (const ivec *)c->weights);
                UNROLL for (int v = 0; v < WORD_ELEMENTS; v++) {
                    vec sum = sum_as_floats(sums[v]);
                    UNROLL for (int lane = 0; lane < VEC_LANES; lane += 4)
                        memcpy(ordered[i] + interleaved_channel(v, lane), (float *)&sum + lane, 16);
                }
            }
            KERNEL(finish_sums)(&job->epilogue, &job->output, &all);
        }
}

/* A block of per-channel values, in the order of the sums. */
static void load_interleaved(vec to[WORD_ELEMENTS], const float *values, int64_t first,
                             int64_t channels)
{
    float wrapped[BLOCK];
    const float *from = values + first;
    if (first + BLOCK > channels) {
        for (int64_t i = 0, c = first % channels; i < BLOCK; i++, c = c + 1 < channels ? c + 1 : 0)
            wrapped[i] = values[c];
        from = wrapped;
    }
    UNROLL for (int v = 0; v < WORD_ELEMENTS; v++)
        UNROLL for (int lane = 0; lane < VEC_LANES; lane += 4)
            memcpy((float *)&to[v] + lane, from + interleaved_channel(v, lane), 16);
}

void KERNEL(filter_rows)(const struct narrow_convolution *job, struct rows rows,
                         const char *const *starts)
{
    const struct narrow_epilogue *e = &job->epilogue;
    int64_t channels = job->output.channels;
    bool in_registers = job->output.narrow && e->activation != LEAKY && !e->residual.data;
    bool folds = in_registers && job->x.stride == 1 &&
                 job->output.pixel_step == channels * ELEMENT_BYTES;
    struct column c = {.floor = vec_splat(e->activation == RECTIFIED ? 0 : -INFINITY),
                       .job = job,
                       .rows = rows,
                       .starts = starts,
                       .fold = folds ? pixels_per_fold(channels) : 1};
    for (; c.channel < min64(c.fold, job->output.width) * channels; c.channel += BLOCK) {
        c.weights = job->filters.packed + c.channel * filter_words(&job->filters) * 4;
        if (!in_registers) {
            filter_in_memory(&c);
            continue;
        }
        load_interleaved(c.scale, e->scale, c.channel, channels);
        load_interleaved(c.shift, e->shift, c.channel, channels);
        (job->filters.height * job->filters.width == 9 ? filter_nine_taps : filter_any_taps)(&c);
    }
}
