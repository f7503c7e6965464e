/* A band is a task's own copy of the input rows that it reads: narrow, dense and padded.
 *
 * Narrow rows are cheap to copy, and in return every patch has the same offsets, with no edge
 * cases. A float32 input is rounded on the way, so no conversion needs a pass of its own. */
#include "simd/narrow/kernels.h"

enum { FEW_CHANNELS = 64 };

/* The padded input, as far as any patch reaches. Its rows are counted over the batch. */
struct extent {
    int64_t height, width, span, pixel_bytes, row_bytes;
};

static struct extent extent_of(const struct narrow_convolution *job)
{
    int64_t span = (job->filters.height - 1) * job->y.dilation + 1;
    int64_t width = (job->output.width - 1) * job->x.stride +
                    (job->filters.width - 1) * job->x.dilation + 1;
    int64_t pixel_bytes = job->input.channels * ELEMENT_BYTES;
    return (struct extent){(job->output.height - 1) * job->y.stride + span, width, span,
                           pixel_bytes, width * pixel_bytes};
}

static bool reads_in_place(const struct narrow_convolution *job)
{
    const struct narrow_filters *f = &job->filters;
    struct extent extent = extent_of(job);
    bool padded = job->y.pad || job->x.pad || extent.height > job->input.height ||
                  extent.width > job->input.width;
    bool dense = taps_per_run(f) == 1 || job->input.pixel_step == extent.pixel_bytes;
    bool whole_words = taps_per_run(f) * f->inputs % WORD_ELEMENTS == 0;
    bool near = extent.span * job->input.width * job->input.pixel_step <= INT32_MAX;
    return job->input.narrow && !f->depthwise && !padded && dense && whole_words && near;
}

/* The input itself, or else a band. */
static struct extent source_of(const struct narrow_convolution *job)
{
    const struct tensor *input = &job->input;
    if (!reads_in_place(job))
        return extent_of(job);
    return (struct extent){input->height, input->width, 0, input->pixel_step,
                           input->width * input->pixel_step};
}

static int64_t top_row(const struct narrow_convolution *job, int64_t height, int64_t output_row)
{
    return output_row / job->output.height * height +
           output_row % job->output.height * job->y.stride;
}

int64_t KERNEL(band_bytes)(const struct narrow_convolution *job, int64_t rows)
{
    if (reads_in_place(job))
        return 0;
    struct extent extent = extent_of(job);
    int64_t seams = min64(ceil_div(rows - 1, job->output.height), job->output.num - 1);
    int64_t height = (rows - 1) * job->y.stride + (seams + 1) * extent.span;
    return round_up(height * extent.row_bytes + VEC_BYTES, CACHE_LINE);
}

struct rows KERNEL(input_rows)(const struct narrow_convolution *job, struct rows rows)
{
    int64_t height = job->input.height, last = rows.first + rows.count - 1;
    int64_t top = rows.first % job->output.height * job->y.stride - job->y.pad;
    int64_t bottom = last % job->output.height * job->y.stride - job->y.pad + extent_of(job).span;
    int64_t first = rows.first / job->output.height * height + max64(top, 0);
    return (struct rows){first, last / job->output.height * height + min64(bottom, height) - first};
}

/* How floats become bytes: `period` channels, which may be those of several pixels. */
struct rounding {
    const struct tensor *input;
    const float *scale;
    const char *zero;
    int64_t period;
};

INLINE void round_vectors(int vectors, char *to, const float *from, const struct rounding *how,
                          int64_t c, int64_t count)
{
    vec v[WORD_ELEMENTS];
    UNROLL for (int i = 0; i < vectors; i++) {
        int64_t at = c + i * VEC_LANES, lanes = vectors > 1 ? VEC_LANES : count;
        v[i] = vec_load_upto(from + at, lanes);
        if (IS_INT8) {
            vec zero = load_narrow(how->zero + at, lanes);
            v[i] = v[i] * vec_load_upto(how->scale + at, lanes) + zero;
        }
        v[i] = within_range(v[i]);
    }
    store_narrow(vectors, to + c * ELEMENT_BYTES, v, count);
}

static void round_run(char *to, const float *from, struct rounding how, int64_t count)
{
    int64_t c = 0;
    for (; c + BLOCK <= count; c += BLOCK)
        round_vectors(WORD_ELEMENTS, to, from, &how, c, BLOCK);
    for (; c < count; c += VEC_LANES)
        round_vectors(1, to, from, &how, c, min64(count - c, VEC_LANES));
}

static void copy_row(void *context, char *to, int64_t row, int64_t count)
{
    const struct rounding how = *(const struct rounding *)context;
    const struct tensor *input = how.input;
    int64_t channels = input->channels, pixel_bytes = channels * ELEMENT_BYTES;
    bool dense = input->pixel_step == channels * (input->narrow ? ELEMENT_BYTES : 4);
    int64_t together = !dense ? 1 : input->narrow || !IS_INT8 ? count : how.period / channels;
    for (int64_t done = 0; done < count; done += together) {
        const char *from = address_in(input, row * input->width + done, 0);
        int64_t pixels = min64(together, count - done);
        if (input->narrow)
            memcpy(to + done * pixel_bytes, from, pixels * pixel_bytes);
        else
            round_run(to + done * pixel_bytes, (const float *)from, how, pixels * channels);
    }
}

/* `count` copies of an item, in ever longer pieces. */
static void repeat(void *to, const void *item, int64_t bytes, int64_t count)
{
    if (count > 0)
        memcpy(to, item, bytes);
    for (int64_t done = 1; done < count; done *= 2)
        memcpy((char *)to + done * bytes, to, min64(done, count - done) * bytes);
}

void KERNEL(make_band)(const struct narrow_convolution *job, struct rows rows, char *to,
                       row_source source, void *context)
{
    const struct tensor *input = &job->input;
    struct extent e = extent_of(job);
    int64_t first = top_row(job, e.height, rows.first);
    int64_t stop = top_row(job, e.height, rows.first + rows.count - 1) + e.span;
    int64_t left = min64(job->x.pad, e.width), inside = min64(input->width, e.width - left);
    for (int64_t row = first; row < stop; row++, to += e.row_bytes) {
        int64_t y = row % e.height - job->y.pad;
        if (y < 0 || y >= input->height) {
            repeat(to, job->padding, e.pixel_bytes, e.width);
            continue;
        }
        repeat(to, job->padding, e.pixel_bytes, left);
        source(context, to + left * e.pixel_bytes, row / e.height * input->height + y, inside);
        repeat(to + (left + inside) * e.pixel_bytes, job->padding, e.pixel_bytes,
               e.width - left - inside);
    }
    memset(to, 0, VEC_BYTES); /* The last word may reach this far, with weights of zero. */
}

void KERNEL(fill_band)(const struct narrow_convolution *job, struct rows rows, char *band)
{
    if (reads_in_place(job))
        return;
    int64_t channels = job->input.channels;
    struct rounding how = {&job->input, job->input_scale, job->padding, channels};
    float scales[FEW_CHANNELS * BLOCK];
    char zeros[FEW_CHANNELS * BLOCK];
    if (IS_INT8 && !job->input.narrow && channels < FEW_CHANNELS) {
        int64_t pixels = BLOCK >> min64(__builtin_ctzll(channels), __builtin_ctz(BLOCK));
        repeat(scales, how.scale, channels * sizeof(float), pixels);
        repeat(zeros, how.zero, channels, pixels);
        how = (struct rounding){how.input, scales, zeros, channels * pixels};
    }
    KERNEL(make_band)(job, rows, band, copy_row, &how);
}

void KERNEL(find_patches)(const struct narrow_convolution *job, struct rows rows, const char *band,
                          int64_t per_row, const char **patches)
{
    struct extent source = source_of(job);
    bool in_place = reads_in_place(job);
    const char *data = in_place ? job->input.data : band;
    int64_t first = in_place ? 0 : top_row(job, source.height, rows.first);
    int64_t step = job->x.stride * source.pixel_bytes;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const char *start = data + (top_row(job, source.height, row) - first) * source.row_bytes;
        for (int64_t x = 0; x < per_row; x++)
            *patches++ = start + x * step;
    }
}

void KERNEL(prepare)(struct narrow_convolution *job)
{
    const struct narrow_filters *f = &job->filters;
    struct extent source = source_of(job);
    int64_t words = f->depthwise ? 1 : run_words(f), count = 0;
    for (int64_t y = 0; y < f->height; y++)
        for (int64_t x = 0; x < f->width; x += f->depthwise ? 1 : taps_per_run(f))
            for (int64_t word = 0; word < words; word++)
                job->offsets[count++] = y * job->y.dilation * source.row_bytes +
                                        x * job->x.dilation * source.pixel_bytes + 4 * word;
    for (; f->depthwise && count % WORD_ELEMENTS; count++) /* Their weights are zero. */
        job->offsets[count] = job->offsets[count - 1];
}
