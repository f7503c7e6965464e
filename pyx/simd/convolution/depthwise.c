/* Depthwise convolution. Vectors run across channels; a tile is a few outputs along a row. */
#include "simd/convolution/depthwise.h"
#include "simd/convolution/epilogue.h"
#include "simd/convolution/phase.h"

enum { TILE_PIXELS = 4, MAX_UNROLLED_TAPS = 5, TASK_OUTPUTS = 8192 };

struct plan {
    struct forward_job job; /* Its input has as many channels as its output. */
    int64_t lines, tasks;
};

/* One phase of one row of outputs, and the rows of taps that meet the input there. */
struct line {
    struct phase x;
    int64_t first_pixel;
    int64_t rows, first_input, input_step, first_tap, tap_step;
};

/* Each input is loaded once for all the taps that use it. Bit i of `inside` is for input i. */
INLINE void add_unrolled_row(int taps, int stride, int vectors, tile_sums sums,
                             const struct image *input, int64_t offset, unsigned inside,
                             const float *weights)
{
    vec filter[MAX_UNROLLED_TAPS][PANEL_VECTORS];
    UNROLL for (int t = 0; t < taps; t++)
        UNROLL for (int v = 0; v < vectors; v++)
            filter[t][v] = vec_load(weights + (t * vectors + v) * VEC_LANES);
    UNROLL for (int i = 0; i < (TILE_PIXELS - 1) * stride + taps; i++, offset += input->stride) {
        if (!(inside >> i & 1))
            continue;
        UNROLL for (int v = 0; v < vectors; v++) {
            vec value = vec_load(input->data + offset + v * VEC_LANES);
            UNROLL for (int r = 0; r < TILE_PIXELS; r++)
                if (i - r * stride >= 0 && i - r * stride < taps)
                    sums[r][v] += value * filter[i - r * stride][v];
        }
    }
}

/* For any window, and any number of `columns` of channels. The first input is at `start`. */
INLINE void add_general_row(int vectors, tile_sums sums, const struct image *input, int64_t offset,
                            const struct phase *x, int64_t start, const float *weights,
                            int64_t columns)
{
    for (int64_t t = 0; t < x->taps; t++) {
        const float *filter = weights + t * x->tap_step * vectors * VEC_LANES;
        UNROLL for (int r = 0; r < TILE_PIXELS; r++) {
            int64_t i = r * x->stride + t * x->dilation;
            if (!is_within(start + i, input->width))
                continue;
            const float *from = input->data + (offset + i * input->stride);
            UNROLL for (int v = 0; v < vectors; v++) {
                int64_t left = v < vectors - 1 ? VEC_LANES : columns - v * VEC_LANES;
                sums[r][v] +=
                    vec_load_upto(from + v * VEC_LANES, left) * vec_load(filter + v * VEC_LANES);
            }
        }
    }
}

/* `taps` and `stride` are those of an unrolled row, or 0. */
INLINE void convolve_tile(int vectors, int taps, int stride, const struct forward_job *job,
                          const struct line *line, int64_t start, unsigned inside,
                          struct destination to)
{
    const struct correlation *c = &job->correlation;
    const float *panel = job->packed + to.channel * c->y.kernel * c->x.kernel;
    int64_t offset = line->first_input + start * c->input.stride + to.channel;
    tile_sums sums;
    clear_tile(TILE_PIXELS, vectors, sums);
    for (int64_t row = 0; row < line->rows; row++, offset += line->input_step) {
        const float *weights = panel + (line->first_tap + row * line->tap_step) * vectors * VEC_LANES;
        if (taps)
            add_unrolled_row(taps, stride, vectors, sums, &c->input, offset, inside, weights);
        else
            add_general_row(vectors, sums, &c->input, offset, &line->x, start, weights, to.columns);
    }
    finish_tile(TILE_PIXELS, vectors, sums, job, to);
}

static __attribute__((noinline)) void convolve_ragged_tile(const struct forward_job *job,
                                                           const struct line *line, int64_t start,
                                                           const struct destination *to)
{
    WITH_VECTORS(panel_vectors(to->columns), convolve_tile, 0, 0, job, line, start, 0, *to)
}

/* The bits i for which start + i lies in [0, size). */
static unsigned inside_bits(int64_t start, int64_t size)
{
    int64_t begin = min64(max64(-start, 0), 31), end = min64(max64(size - start, 0), 31);
    return ((1u << end) - 1) & ~((1u << begin) - 1);
}

INLINE void convolve_line_as(int taps, int stride, const struct forward_job *job,
                             const struct line *line)
{
    int64_t channels = job->correlation.output.channels, pixels[TILE_PIXELS];
    for (int64_t x = 0; x < line->x.outputs; x += TILE_PIXELS) {
        UNROLL for (int r = 0; r < TILE_PIXELS; r++)
            pixels[r] = line->first_pixel + (x + r) * line->x.output_step;
        int64_t start = line->x.origin + x * line->x.stride, channel = 0;
        int64_t rows = min64(TILE_PIXELS, line->x.outputs - x);
        unsigned inside = inside_bits(start, job->correlation.input.width);
        for (; channel + PANEL_WIDTH <= channels; channel += PANEL_WIDTH)
            convolve_tile(PANEL_VECTORS, taps, stride, job, line, start, inside,
                          (struct destination){pixels, rows, channel, PANEL_WIDTH});
        if (channel < channels)
            convolve_ragged_tile(job, line, start,
                                 &(struct destination){pixels, rows, channel, channels - channel});
    }
}

static void convolve_line(const struct forward_job *job, const struct line *line)
{
    const struct phase *x = &line->x;
    int64_t taps = x->dilation == 1 && x->tap_step == 1 ? x->taps : 0;
    if (taps == 3 && x->stride == 1)
        convolve_line_as(3, 1, job, line);
    else if (taps == 3 && x->stride == 2)
        convolve_line_as(3, 2, job, line);
    else if (taps == 5 && x->stride == 1)
        convolve_line_as(5, 1, job, line);
    else if (taps == 5 && x->stride == 2)
        convolve_line_as(5, 2, job, line);
    else
        convolve_line_as(0, 0, job, line);
}

static void convolve_row(const struct forward_job *job, int64_t n, int64_t row)
{
    const struct correlation *c = &job->correlation;
    struct phase y = phase_of(&c->y, c->output.height, row % c->y.spread);
    int64_t top = y.origin + row / c->y.spread * y.stride;
    struct range taps = steps_inside(top, y.dilation, y.taps, c->input.height);
    for (int64_t index = 0; index < phase_count(&c->x, c->output.width); index++) {
        struct line line = {.x = phase_of(&c->x, c->output.width, index), .rows = taps.count};
        line.first_pixel = pixel_index(&c->output, n, row, line.x.first_output);
        line.first_input =
            pixel_index(&c->input, n, top + taps.first * y.dilation, 0) * c->input.stride;
        line.input_step = y.dilation * c->input.width * c->input.stride;
        line.first_tap = (y.first_tap + taps.first * y.tap_step) * c->x.kernel + line.x.first_tap;
        line.tap_step = y.tap_step * c->x.kernel;
        convolve_line(job, &line);
    }
}

static void convolve_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct plan *plan = shared;
    int64_t height = plan->job.correlation.output.height;
    struct range lines = part_of(plan->lines, 1, plan->tasks, task);
    for (int64_t line = lines.first; line < lines.first + lines.count; line++)
        convolve_row(&plan->job, line / height, line % height);
}

int KERNEL(depthwise_forward)(const struct forward_job *job)
{
    const struct image *output = &job->correlation.output;
    struct plan plan = {.job = *job, .lines = output->num * output->height};
    plan.tasks = min64(plan.lines, ceil_div(pixel_count(output) * output->channels, TASK_OUTPUTS));
    float *repeated = shared_scratch(repeated_floats(&job->correlation) * sizeof(float));
    return !repeated || repeat_channels(&plan.job.correlation, repeated) ||
           parallel_for(convolve_task, &plan, plan.tasks, 0);
}
