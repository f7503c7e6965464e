#include "simd/convolution/table.h"

static bool reads_padding(const struct slide *slide, int64_t inputs, int64_t outputs)
{
    int64_t reach = (outputs - 1) * slide->stride + (slide->kernel - 1) * slide->dilation;
    return slide->pad > 0 || reach - slide->pad >= inputs;
}

/* Neighbouring taps must be neighbours in memory. With many channels a tap alone is long enough,
 * and is better than copying the runs at the edges. */
static bool joins_taps(const struct correlation *c)
{
    return c->groups == 1 && c->x.dilation == 1 && c->x.spread == 1 &&
           c->input.stride == c->input.channels &&
           (c->input.channels < 16 || !reads_padding(&c->x, c->input.width, c->output.width));
}

static int64_t zero_count(const struct correlation *c)
{
    return c->input.channels * (joins_taps(c) ? c->x.kernel : 1);
}

size_t KERNEL(table_bytes)(const struct correlation *c, int64_t pixels)
{
    int64_t runs = c->y.kernel * (joins_taps(c) ? 1 : c->x.kernel);
    bool copies = joins_taps(c) && reads_padding(&c->x, c->input.width, c->output.width);
    int64_t floats = zero_count(c) * (1 + (copies ? pixels * runs : 0));
    return runs * pixels * sizeof(float *) + (runs + pixels) * sizeof(int64_t) +
           floats * sizeof(float);
}

static struct table empty_table(const struct correlation *c, struct phase y, struct phase x,
                                int64_t pixels, void *scratch)
{
    int64_t row_runs = joins_taps(c) ? 1 : x.taps, inputs = c->input.channels / c->groups;
    struct table table = {
        .pixels = pixels,
        .runs = y.taps * row_runs,
        .run_length = inputs * (joins_taps(c) ? x.taps : 1),
        .panel_rows = scratch,
    };
    table.targets = table.panel_rows + table.runs;
    table.sources = (const float **)(table.targets + pixels);
    table.zeros = (float *)(table.sources + table.runs * pixels);
    table.copies = table.zeros + zero_count(c);
    memset(table.zeros, 0, zero_count(c) * sizeof(float));
    for (int64_t ty = 0, run = 0; ty < y.taps; ty++)
        for (int64_t tx = 0; tx < row_runs; tx++) {
            int64_t row = y.first_tap + ty * y.tap_step, column = x.first_tap + tx * x.tap_step;
            table.panel_rows[run++] = (row * c->x.kernel + column) * inputs;
        }
    return table;
}

/* The run of `taps` dense pixels from `column` on, of which some or all lie outside the line. */
static const float *padded_run(struct table *table, const struct line *line, int64_t column,
                               int64_t taps)
{
    struct range inside = steps_inside(column, 1, taps, line->width);
    if (!inside.count)
        return table->zeros;
    float *copy = table->copies;
    table->copies += table->run_length;
    memset(copy, 0, table->run_length * sizeof(float));
    memcpy(copy + inside.first * line->stride, line->data + (column + inside.first) * line->stride,
           inside.count * line->stride * sizeof(float));
    return copy;
}

/* Enters one run of `taps` for each of `count` pixels. The first of them starts it at `start`. */
static inline void enter_runs(struct table *table, const float **sources, int64_t count,
                              const struct image *input, struct place start, int64_t stride,
                              int64_t taps)
{
    struct line line = line_of(input, start.n, start.y, table->zeros), starts = line;
    starts.width -= taps - 1;
    struct range inside = enter_pixels(sources, count, &starts, start.x, stride);
    for (int64_t edge = 0; taps > 1 && edge < count - inside.count; edge++) {
        int64_t i = outside(inside, edge);
        sources[i] = padded_run(table, &line, start.x + i * stride, taps);
    }
}

static void fill_table(const struct correlation *c, struct table *table, struct phase y,
                       struct phase x, int64_t first_pixel)
{
    int64_t run_taps = joins_taps(c) ? x.taps : 1;
    struct place at = place_of(first_pixel, y.outputs, x.outputs);
    for (int64_t done = 0, count; done < table->pixels; done += count) {
        count = min64(table->pixels - done, x.outputs - at.x);
        int64_t target = pixel_index(&c->output, at.n, y.first_output + at.y * y.output_step,
                                     x.first_output + at.x * x.output_step);
        for (int64_t i = 0; i < count; i++)
            table->targets[done + i] = target + i * x.output_step;
        for (int64_t ty = 0, run = 0; ty < y.taps; ty++)
            for (int64_t tx = 0; tx < x.taps; tx += run_taps, run++) {
                struct place start = {at.n, y.origin + at.y * y.stride + ty * y.dilation,
                                      x.origin + at.x * x.stride + tx * x.dilation};
                enter_runs(table, table->sources + run * table->pixels + done, count, &c->input,
                           start, x.stride, run_taps);
            }
        advance(&at, count, y.outputs, x.outputs);
    }
}

struct table KERNEL(make_table)(const struct correlation *c, struct phase y, struct phase x,
                                struct range pixels, void *scratch)
{
    struct table table = empty_table(c, y, x, pixels.count, scratch);
    fill_table(c, &table, y, x, pixels.first);
    return table;
}
