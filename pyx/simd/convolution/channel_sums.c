/* Gradients that are sums over all pixels, channel by channel: of a bias, and of depthwise filters.
 *
 * Each task sums a fixed part of the pixels. The parts are then added up in order. */
#include "simd/convolution/depthwise.h"
#include "simd/convolution/phase.h"

enum {
    STRIP_VECTORS = 4, /* Independent sums, to cover the latency of an addition. */
    STRIP_WIDTH = STRIP_VECTORS * VEC_LANES,
    RUN_PIXELS = 64, /* Short float32 sums round little, and their rows stay in cache. */
    LEAST_PART_FLOATS = 16384,
    MOST_PARTS = 64,
};

struct plan {
    struct correlation correlation; /* For a bias, only its output is used. */
    int64_t taps, parts, row;
    float *sums; /* [part][tap][channel] */
};

/* Pixels that are `step` floats apart. */
struct run {
    const float *data;
    int64_t step;
};

/* sums[c] += the sum over `count` pixels of a[c] * b[c], or of a[c] alone without b's data. */
INLINE void add_strip(int vectors, float *sums, struct run a, struct run b, int64_t channel,
                      int64_t left, int64_t count)
{
    vec totals[STRIP_VECTORS] = {0};
    for (int64_t i = 0; i < count; i++)
        UNROLL for (int v = 0; v < vectors; v++) {
            int64_t c = channel + v * VEC_LANES;
            vec value = vec_load_upto(a.data + i * a.step + c, left);
            totals[v] += b.data ? value * vec_load_upto(b.data + i * b.step + c, left) : value;
        }
    UNROLL for (int v = 0; v < vectors; v++) {
        float *to = sums + channel + v * VEC_LANES;
        vec_store(to, vec_load(to) + totals[v]);
    }
}

INLINE void add_run(float *sums, struct run a, struct run b, int64_t channels, int64_t count)
{
    int64_t c = 0;
    for (; c + STRIP_WIDTH <= channels; c += STRIP_WIDTH)
        add_strip(STRIP_VECTORS, sums, a, b, c, VEC_LANES, count);
    for (; c < channels; c += VEC_LANES)
        add_strip(1, sums, a, b, c, channels - c, count);
}

static float *cleared_sums(const struct plan *plan, int64_t part)
{
    int64_t floats = plan->taps * plan->row;
    return memset(plan->sums + part * floats, 0, floats * sizeof(float));
}

static void bias_task(const void *shared, int64_t part, UNUSED void *scratch)
{
    const struct plan *plan = shared;
    const struct image *image = &plan->correlation.output;
    struct range pixels = part_of(pixel_count(image), 1, plan->parts, part);
    float *sums = cleared_sums(plan, part);
    for (int64_t done = 0; done < pixels.count; done += RUN_PIXELS) {
        struct run run = {image->data + (pixels.first + done) * image->stride, image->stride};
        int64_t count = min64(RUN_PIXELS, pixels.count - done);
        add_run(sums, run, (struct run){0}, image->channels, count);
    }
}

static void add_filter_row(const struct plan *plan, float *sums, const float *gradients,
                           const float *inputs)
{
    const struct correlation *c = &plan->correlation;
    for (int64_t tap = 0; tap < c->x.kernel; tap++) {
        int64_t start = tap * c->x.dilation - c->x.pad;
        struct range x = steps_inside(start, c->x.stride, c->output.width, c->input.width);
        if (!x.count)
            continue;
        struct run a = {gradients + x.first * c->output.stride, c->output.stride};
        struct run b = {inputs + (start + x.first * c->x.stride) * c->input.stride,
                        c->x.stride * c->input.stride};
        add_run(sums + tap * plan->row, a, b, c->output.channels, x.count);
    }
}

static void depthwise_task(const void *shared, int64_t part, UNUSED void *scratch)
{
    const struct plan *plan = shared;
    const struct correlation *c = &plan->correlation;
    struct range lines = part_of(c->output.num * c->output.height, 1, plan->parts, part);
    float *sums = cleared_sums(plan, part);
    for (int64_t line = lines.first; line < lines.first + lines.count; line++) {
        int64_t n = line / c->output.height, top = line % c->output.height * c->y.stride - c->y.pad;
        struct range taps = steps_inside(top, c->y.dilation, c->y.kernel, c->input.height);
        for (int64_t tap = taps.first; tap < taps.first + taps.count; tap++) {
            int64_t pixel = pixel_index(&c->input, n, top + tap * c->y.dilation, 0);
            add_filter_row(plan, sums + tap * c->x.kernel * plan->row,
                           c->output.data + line * c->output.width * c->output.stride,
                           c->input.data + pixel * c->input.stride);
        }
    }
}

/* to[channel][tap] += the sums of all parts. */
static void add_parts(const struct plan *plan, float *to)
{
    int64_t channels = plan->correlation.output.channels, taps = plan->taps;
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t c = 0; c < channels; c += VEC_LANES) {
            vec total = vec_zero();
            for (int64_t part = 0; part < plan->parts; part++)
                total += vec_load(plan->sums + (part * taps + tap) * plan->row + c);
            for (int64_t lane = 0; lane < min64(VEC_LANES, channels - c); lane++)
                to[(c + lane) * taps + tap] += total[lane];
        }
}

static int sum_in_parts(struct correlation correlation, int64_t taps, task_fn task, float *to)
{
    const struct image *gradient = &correlation.output;
    int64_t parts = pixel_count(gradient) * gradient->channels / LEAST_PART_FLOATS;
    struct plan plan = {
        .correlation = correlation,
        .taps = taps,
        .parts = max64(1, min64(min64(parts, MOST_PARTS), pixel_count(gradient) / RUN_PIXELS)),
        .row = round_up(gradient->channels, LINE_FLOATS),
    };
    int64_t sum_floats = plan.parts * taps * plan.row;
    plan.sums = shared_scratch((sum_floats + section_floats(&correlation)) * sizeof(float));
    if (!plan.sums || make_sections(&plan.correlation, plan.sums + sum_floats) ||
        parallel_for(task, &plan, plan.parts, 0))
        return KERNEL_OUT_OF_MEMORY;
    add_parts(&plan, to);
    return KERNEL_OK;
}

int KERNEL(channel_sum)(const struct channel_sum_job *job)
{
    struct correlation correlation = {
        .input = job->image, .output = job->image, .groups = job->image.channels};
    return sum_in_parts(correlation, 1, bias_task, job->sums);
}

int KERNEL(depthwise_gradient)(const struct gradient_job *job)
{
    const struct correlation *c = &job->correlation;
    return sum_in_parts(*c, c->y.kernel * c->x.kernel, depthwise_task, job->weights);
}
