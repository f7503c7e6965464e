/* Depthwise convolution. Vectors run across channels; a tile is a few outputs along a row.
 * With a few channels to a group, each of them in turn is copied to all the lanes of its group.
 *
 * As in table.h, a table says where the inputs are, and the padding is a pixel of zeros. */
#include "simd/convolution/depthwise.h"
#include "simd/convolution/depthwise_tile.h"
#include "simd/convolution/phase.h"

enum { SEGMENT_PIXELS = 32 * TILE_PIXELS, TASK_OUTPUTS = 8192 };

struct plan {
    struct forward_job job; /* Its input has been rearranged, if the lanes did not match. */
    int64_t group_inputs, lines, tasks;
    bool has_sections; /* More than one. */
};

/* Some outputs of one phase of one row, with the rows of taps that meet the input there. */
struct segment {
    int64_t pixels, first_pixel, pixel_step;
    int64_t rows, taps, first_tap, row_taps, tap_step;
    int64_t stride;        /* Of an unrolled window, or else 0. */
    const float **sources; /* [row][input] if the window is unrolled, or else [row][tap][pixel]. */
    int64_t row_sources;
    int64_t next_input, input_row; /* Where the rows that the next outputs bring in start. */
};

INLINE int64_t unrolled_sources(int64_t taps, int64_t stride)
{
    return SEGMENT_PIXELS * stride + taps;
}

INLINE void add_general_row(int vectors, tile_sums sums, const struct segment *segment,
                            const float *const sources[], struct member member,
                            const float *weights, int64_t width, struct destination to)
{
    for (int64_t t = 0; t < segment->taps; t++, sources += SEGMENT_PIXELS)
        UNROLL for (int v = 0; v < vectors; v++) {
            vec filter = vec_load(weights + t * segment->tap_step * width + v * VEC_LANES);
            UNROLL for (int r = 0; r < TILE_PIXELS; r++)
                sums[r][v] += load_inputs(sources[r], member, to, v) * filter;
        }
}

/* The filters' taps lie `width` apart. `taps` and `stride` are 0 for a general window. */
INLINE void add_window(int taps, int stride, int vectors, tile_sums sums,
                       const struct segment *segment, const float *const sources[],
                       struct member member, const float *filters, int64_t width,
                       struct destination to)
{
    const float *weights = filters + segment->first_tap * width;
    if (taps == 3 && segment->rows == 3 && segment->row_taps == 3) { /* The usual 3x3, whole. */
        UNROLL for (int row = 0; row < 3; row++)
            add_unrolled_row(taps, stride, vectors, sums,
                             sources + row * unrolled_sources(taps, stride), member,
                             weights + row * taps * width, width, to);
    } else {
        for (int64_t row = 0; row < segment->rows; row++) {
            const float *const *row_sources = sources + row * segment->row_sources;
            const float *row_weights = weights + row * segment->row_taps * width;
            if (taps)
                add_unrolled_row(taps, stride, vectors, sums, row_sources, member, row_weights,
                                 width, to);
            else
                add_general_row(vectors, sums, segment, row_sources, member, row_weights, width,
                                to);
        }
    }
}

/* `filters` are in a panel of `width` channels. `size` is that of a member. */
INLINE void convolve_tile(int taps, int stride, int size, int inputs, int vectors,
                          const struct forward_job *job, const struct segment *segment,
                          const float *const sources[], const float *filters, int64_t width,
                          struct destination to)
{
    tile_sums sums;
    clear_tile(TILE_PIXELS, vectors, sums);
    for (int i = 0; i < inputs; i++) {
        struct member member = {size, i, i * job->correlation.output.channels};
        add_window(taps, stride, vectors, sums, segment, sources, member, filters + i * width,
                   inputs * width, to);
    }
    finish_tile(TILE_PIXELS, vectors, sums, job, to);
}

/* A tile reads and writes too many places at once for the hardware to see what comes next. So each
 * tile asks for its share of the next input rows and of the next outputs, in memory order. */
INLINE void prefetch_ahead(int stride, const float *input, const float *output,
                           const struct segment *segment, int64_t next_output, int64_t done)
{
    UNROLL for (int i = 0; i < TILE_PIXELS * PANEL_WIDTH; i += LINE_FLOATS) {
        prefetch(output, next_output + done + i);
        UNROLL for (int row = 0; row < stride; row++)
            UNROLL for (int line = 0; line < stride; line++)
                prefetch(input, segment->next_input + row * segment->input_row +
                                    (done + i) * stride + line * LINE_FLOATS);
    }
}

INLINE void convolve_segment_as(int taps, int stride, int size, int inputs,
                                const struct forward_job *job, const struct segment *shared)
{
    const struct segment copy = *shared, *segment = &copy; /* No store can alias a local. */
    const struct correlation *c = &job->correlation;
    int64_t channels = c->output.channels, whole = channels - channels % PANEL_WIDTH;
    int64_t all_taps = c->y.kernel * c->x.kernel * inputs, pixels[TILE_PIXELS];
    int64_t next_output = (segment->first_pixel + TILE_PIXELS) * c->output.stride;
    for (int64_t x = 0; x < segment->pixels; x += TILE_PIXELS) {
        UNROLL for (int r = 0; r < TILE_PIXELS; r++)
            pixels[r] = segment->first_pixel + (x + r) * segment->pixel_step;
        const float **sources = segment->sources + x * (stride ? stride : 1);
        struct destination to = {pixels, min64(TILE_PIXELS, segment->pixels - x), 0, PANEL_WIDTH};
        for (; to.channel < whole; to.channel += PANEL_WIDTH) {
            prefetch_ahead(stride, c->input.data, c->output.data, segment, next_output,
                           x * channels + to.channel * TILE_PIXELS);
            convolve_tile(taps, stride, size, inputs, PANEL_VECTORS, job, segment, sources,
                          job->packed + to.channel * all_taps, PANEL_WIDTH, to);
        }
        for (; to.channel < channels; to.channel += VEC_LANES) {
            to.columns = channels - to.channel;
            convolve_tile(taps, stride, size, inputs, 1, job, segment, sources,
                          job->packed + whole * all_taps + to.channel - whole,
                          round_up(channels - whole, VEC_LANES), to);
        }
    }
}

static __attribute__((noinline)) void convolve_segment(const struct forward_job *job,
                                                       const struct segment *segment)
{
    if (!segment->stride)
        convolve_segment_as(0, 0, 0, 1, job, segment);
    else if (segment->taps == 3 && segment->stride == 1)
        convolve_segment_as(3, 1, 0, 1, job, segment);
    else if (segment->taps == 3)
        convolve_segment_as(3, 2, 0, 1, job, segment);
    else if (segment->stride == 1)
        convolve_segment_as(5, 1, 0, 1, job, segment);
    else
        convolve_segment_as(5, 2, 0, 1, job, segment);
}

static __attribute__((noinline)) void convolve_groups(int size, const struct forward_job *job,
                                                      const struct segment *segment)
{
    if (size < 2)
        __builtin_unreachable();
    if (!segment->stride)
        convolve_segment_as(0, 0, size, size, job, segment);
    else if (segment->stride == 1)
        convolve_segment_as(3, 1, size, size, job, segment);
    else
        convolve_segment_as(3, 2, size, size, job, segment);
}

static __attribute__((noinline)) void convolve_sections(int inputs, const struct forward_job *job,
                                                        const struct segment *segment)
{
    convolve_segment_as(0, 0, 0, inputs, job, segment);
}

/* Fills in the sources of a segment whose first output reads (start.n, start.y, start.x) first. */
static void fill_table(struct segment *segment, const struct plan *plan, struct phase x,
                       struct place start, int64_t y_step, const float *zeros)
{
    int64_t pixels = round_up(segment->pixels, TILE_PIXELS);
    const struct image *input = &plan->job.correlation.input;
    bool unrolled = (x.taps == 3 || (x.taps == UNROLLED_TAPS && plan->group_inputs == 1)) &&
                    x.stride <= UNROLLED_STRIDE && x.dilation == 1 && x.tap_step == 1 &&
                    !plan->has_sections;
    segment->stride = unrolled ? x.stride : 0;
    segment->row_sources = unrolled ? unrolled_sources(x.taps, x.stride) : x.taps * SEGMENT_PIXELS;
    segment->input_row = input->width * input->stride;
    for (int64_t row = 0; row < segment->rows; row++, start.y += y_step) {
        const float **sources = segment->sources + row * segment->row_sources;
        struct line line = line_of(input, start.n, start.y, zeros);
        if (unrolled)
            enter_pixels(sources, (pixels - 1) * x.stride + x.taps, &line, start.x, 1);
        for (int64_t t = 0; t < (unrolled ? 0 : x.taps); t++)
            enter_pixels(sources + t * SEGMENT_PIXELS, pixels, &line, start.x + t * x.dilation,
                         x.stride);
    }
    segment->next_input = pixel_index(input, start.n, start.y, start.x) * input->stride;
}

static void convolve_row(const struct plan *plan, int64_t n, int64_t row, const float **table,
                         const float *zeros)
{
    const struct correlation *c = &plan->job.correlation;
    struct phase y = phase_of(&c->y, c->output.height, row % c->y.spread);
    int64_t top = y.origin + row / c->y.spread * y.stride;
    struct range taps = steps_inside(top, y.dilation, y.taps, c->input.height);
    for (int64_t index = 0; index < phase_count(&c->x, c->output.width); index++) {
        struct phase x = phase_of(&c->x, c->output.width, index);
        for (int64_t done = 0; done < x.outputs; done += SEGMENT_PIXELS) {
            int64_t column = x.first_output + done * x.output_step;
            struct segment segment = {
                .pixels = min64(SEGMENT_PIXELS, x.outputs - done),
                .first_pixel = pixel_index(&c->output, n, row, column),
                .pixel_step = x.output_step,
                .rows = taps.count,
                .taps = x.taps,
                .first_tap = (y.first_tap + taps.first * y.tap_step) * c->x.kernel + x.first_tap,
                .row_taps = y.tap_step * c->x.kernel,
                .tap_step = x.tap_step,
                .sources = table,
            };
            struct place start = {n, top + taps.first * y.dilation, x.origin + done * x.stride};
            fill_table(&segment, plan, x, start, y.dilation, zeros);
            if (plan->has_sections)
                convolve_sections(plan->group_inputs, &plan->job, &segment);
            else if (plan->group_inputs > 1)
                convolve_groups(plan->group_inputs, &plan->job, &segment);
            else
                convolve_segment(&plan->job, &segment);
        }
    }
}

static size_t zero_bytes(const struct correlation *c)
{
    return round_up(c->input.channels, LINE_FLOATS) * sizeof(float);
}

static void convolve_task(const void *shared, int64_t task, void *scratch)
{
    const struct plan *plan = shared;
    const struct correlation *c = &plan->job.correlation;
    const float *zeros = memset(scratch, 0, zero_bytes(c));
    const float **table = (const float **)((char *)scratch + zero_bytes(c));
    struct range lines = part_of(plan->lines, 1, plan->tasks, task);
    for (int64_t line = lines.first; line < lines.first + lines.count; line++)
        convolve_row(plan, line / c->output.height, line % c->output.height, table, zeros);
}

int KERNEL(depthwise_forward)(const struct forward_job *job)
{
    const struct correlation *c = &job->correlation;
    struct plan plan = {.job = *job, .lines = c->output.num * c->output.height};
    plan.group_inputs = c->input.channels / c->groups;
    plan.has_sections = plan.group_inputs > 1 && !lanes_match(c);
    int64_t outputs = pixel_count(&c->output) * c->output.channels * plan.group_inputs;
    plan.tasks = min64(plan.lines, ceil_div(outputs, TASK_OUTPUTS));
    int64_t sources = min64(c->y.kernel, c->input.height) * c->x.kernel * SEGMENT_PIXELS;
    float *sections = shared_scratch(section_floats(c) * sizeof(float));
    if (!sections || make_sections(&plan.job.correlation, sections))
        return KERNEL_OUT_OF_MEMORY;
    size_t scratch_bytes = zero_bytes(&plan.job.correlation) + sources * sizeof(float *);
    return parallel_for(convolve_task, &plan, plan.tasks, scratch_bytes);
}
