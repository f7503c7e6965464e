/* Weights, rearranged into panels in the order that the kernels read them.
 *
 * A panel has PANEL_WIDTH output channels, or at the end of a group as few whole vectors as are
 * needed, filled up with zeros. For the direct kernels its rows are [tap][input]. */
#include "simd/convolution/transforms.h"

static int64_t panel_rows(const struct pack_job *job)
{
    const struct filters *filters = &job->filters;
    int64_t side = job->tile + filters->height - 1;
    return job->tile ? side * side * point_rows(filters->inputs)
                     : filters->height * filters->width * filters->inputs;
}

int64_t KERNEL(packed_floats)(const struct pack_job *job)
{
    return job->filters.groups * round_up(job->filters.outputs, VEC_LANES) * panel_rows(job);
}

/* The first min(left, VEC_LANES) of some floats that lie `step` apart. */
INLINE vec gather(const float *from, int64_t step, int64_t left)
{
    if (step == 1)
        return vec_load_upto(from, left);
    vec gathered = vec_zero();
    if (left >= VEC_LANES) {
        UNROLL for (int lane = 0; lane < VEC_LANES; lane++) gathered[lane] = from[lane * step];
        return gathered;
    }
    float lanes[VEC_LANES] = {0};
    for (int lane = 0; lane < left; lane++)
        lanes[lane] = from[lane * step];
    return vec_load(lanes);
}

/* One panel: its first filter in the source, and where it goes. */
struct panel {
    const float *from;
    float *to;
    int64_t columns, width;
};

/* A few inputs at a time, so that the lines on both sides stay in L1 until they are used up.
 * Returns whether all the weights are finite. */
static bool pack_direct(const struct filters *f, struct panel panel)
{
    ivec finite = vec_zero() == 0;
    for (int64_t first = 0; first < f->inputs; first += LINE_FLOATS)
        for (int64_t c = 0; c < panel.width; c += VEC_LANES)
            for (int64_t y = 0; y < f->height; y++)
                for (int64_t x = 0; x < f->width; x++) {
                    const float *from =
                        panel.from + c * f->output_step + y * f->y_step + x * f->x_step;
                    float *to = panel.to + (y * f->width + x) * f->inputs * panel.width + c;
                    for (int64_t i = first; i < min64(first + LINE_FLOATS, f->inputs); i++) {
                        vec v = gather(from + i * f->input_step, f->output_step, panel.columns - c);
                        vec_store(to + i * panel.width, v);
                        finite &= v * 0 == 0;
                    }
                }
    return vec_sum(vec_keep(finite, vec_splat(1))) == VEC_LANES;
}

/* G g G' for one vector of filters. The points go `plane` floats apart. */
INLINE void transform_filters(int tile, int kernel, const struct filters *f, const float *from,
                              int64_t left, float *to, int64_t plane)
{
    int side = tile + kernel - 1;
    square halfway;
    vec line[MAX_SIDE], points[MAX_SIDE];
    for (int x = 0; x < kernel; x++) {
        for (int y = 0; y < kernel; y++)
            line[y] = gather(from + y * f->y_step + x * f->x_step, f->output_step, left);
        evaluate(side, kernel, line, halfway[x]);
    }
    UNROLL for (int y = 0; y < side; y++) {
        halfway_row(kernel, halfway, y, line);
        evaluate(side, kernel, line, points);
        UNROLL for (int x = 0; x < side; x++, to += plane)
            vec_store(to, points[x] * (normalizer(side, y) * normalizer(side, x)));
    }
}

INLINE void pack_winograd(int tile, int kernel, const struct filters *f, struct panel panel)
{
    for (int64_t i = 0; i < f->inputs; i++)
        for (int64_t c = 0; c < panel.width; c += VEC_LANES)
            transform_filters(tile, kernel, f, panel.from + i * f->input_step + c * f->output_step,
                              panel.columns - c, panel.to + i * panel.width + c,
                              point_rows(f->inputs) * panel.width);
}

static void pack_task(const void *shared, int64_t task, UNUSED void *scratch)
{
    const struct pack_job *job = shared;
    const struct filters *f = &job->filters;
    int64_t panels = ceil_div(f->outputs, PANEL_WIDTH);
    int64_t group = task / panels, column = task % panels * PANEL_WIDTH;
    struct panel panel = {
        .from = f->data + group * f->group_step + column * f->output_step,
        .to = job->packed + (group * round_up(f->outputs, VEC_LANES) + column) * panel_rows(job),
        .columns = f->outputs - column,
        .width = panel_vectors(f->outputs - column) * VEC_LANES,
    };
    if (job->tile)
        WITH_VARIANT(job->tile, f->height, pack_winograd, f, panel);
    else if (!pack_direct(f, panel))
        *job->weights_are_finite = false;
}

int KERNEL(pack_filters)(const struct pack_job *job)
{
    int64_t panels = job->filters.groups * ceil_div(job->filters.outputs, PANEL_WIDTH);
    *job->weights_are_finite = true;
    return parallel_for(pack_task, job, panels, 0);
}

static int64_t scattering_columns(const struct filters *f)
{
    return round_up(f->height * f->width * f->outputs, VEC_LANES);
}

int64_t KERNEL(scattering_floats)(const struct pack_job *job)
{
    return job->filters.groups * scattering_columns(&job->filters) * job->filters.inputs;
}

/* One input's weights, which as a rule lie together. They are put in order, and then dealt out. */
static void scattering_task(const void *shared, int64_t task, void *scratch)
{
    const struct pack_job *job = shared;
    const struct filters *f = &job->filters;
    int64_t group = task / f->inputs, input = task % f->inputs, columns = scattering_columns(f);
    const float *from = f->data + group * f->group_step + input * f->input_step;
    float *row = scratch, *next = row, *packed = job->packed + group * columns * f->inputs;
    vec_store(row + columns - VEC_LANES, vec_zero());
    for (int64_t y = f->height - 1; y >= 0; y--)
        for (int64_t x = f->width - 1; x >= 0; x--)
            for (int64_t o = 0; o < f->outputs; o++)
                *next++ = from[y * f->y_step + x * f->x_step + o * f->output_step];
    for (int64_t c = 0; c < columns; c += PANEL_WIDTH) {
        int64_t width = min64(PANEL_WIDTH, columns - c);
        for (int64_t i = 0; i < width; i += VEC_LANES)
            vec_store(packed + c * f->inputs + input * width + i, vec_load(row + c + i));
    }
}

int KERNEL(pack_scattering)(const struct pack_job *job)
{
    const struct filters *f = &job->filters;
    return parallel_for(scattering_task, job, f->groups * f->inputs,
                        scattering_columns(f) * sizeof(float));
}

static void unpack_filter(const struct filters *f, const float *from, int64_t width, float *to)
{
    for (int64_t y = 0; y < f->height; y++)
        for (int64_t x = 0; x < f->width; x++)
            for (int64_t i = 0; i < f->inputs; i++, from += width)
                to[i * f->input_step + y * f->y_step + x * f->x_step] = *from;
}

void KERNEL(unpack_filters)(const struct pack_job *job, float *weights)
{
    const struct filters *f = &job->filters;
    for (int64_t group = 0; group < f->groups; group++)
        for (int64_t output = 0; output < f->outputs; output++) {
            int64_t column = output / PANEL_WIDTH * PANEL_WIDTH;
            const float *panel =
                job->packed + (group * round_up(f->outputs, VEC_LANES) + column) * panel_rows(job);
            unpack_filter(f, panel + output - column, panel_vectors(f->outputs - column) * VEC_LANES,
                          weights + group * f->group_step + output * f->output_step);
        }
}
