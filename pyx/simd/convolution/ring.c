#include "simd/convolution/ring.h"

#include "simd/convolution/depthwise_tile.h"

struct rings KERNEL(plan_rings)(const struct correlation *c, int64_t output_rows)
{
    int64_t reach = (round_up(c->output.width, TILE_PIXELS) - 1) * c->x.stride + c->x.kernel;
    struct rings rings = {
        .count = ceil_div(c->input.channels, PANEL_WIDTH),
        .rows = min64((output_rows - 1) * c->y.stride + c->y.kernel, c->input.height),
        .width = max64(reach, c->x.pad + c->input.width),
    };
    rings.floats = staggered(rings.rows * rings.width * PANEL_WIDTH);
    return rings;
}

static float *zero_row(const struct rings *rings)
{
    return rings->data + rings->count * rings->floats;
}

static void clear_pixels(float *row, int64_t first, int64_t end)
{
    for (int64_t i = first * PANEL_WIDTH; i < end * PANEL_WIDTH; i += VEC_LANES)
        vec_store(row + i, vec_zero());
}

void KERNEL(clear_padding)(const struct rings *rings, const struct correlation *c)
{
    clear_pixels(zero_row(rings), 0, rings->width);
    for (int64_t ring = 0; ring < rings->count; ring++)
        for (int64_t y = 0; y < rings->rows; y++) {
            float *row = rings->data + ring * rings->floats + y * rings->width * PANEL_WIDTH;
            clear_pixels(row, 0, c->x.pad);
            clear_pixels(row, c->x.pad + c->input.width, rings->width);
        }
}

/* One row of outputs from `first_pixel` on. The filters are in a panel of `width` channels. */
INLINE void filter_row(int taps, int stride, int vectors, const struct forward_job *job,
                       const float *const lines[], const float *filters, int64_t width,
                       int64_t first_pixel, struct destination to)
{
    int64_t pixels[TILE_PIXELS], count = job->correlation.output.width;
    struct destination in_ring = {.channel = vectors > 1 ? 0 : to.channel % PANEL_WIDTH,
                                  .columns = PANEL_WIDTH};
    to.pixels = pixels;
    for (int64_t x = 0; x < count; x += TILE_PIXELS) {
        tile_sums sums;
        clear_tile(TILE_PIXELS, vectors, sums);
        UNROLL for (int row = 0; row < taps; row++) {
            const float *sources[(TILE_PIXELS - 1) * UNROLLED_STRIDE + UNROLLED_TAPS];
            UNROLL for (int i = 0; i < (TILE_PIXELS - 1) * stride + taps; i++)
                sources[i] = lines[row] + (x * stride + i) * PANEL_WIDTH;
            add_unrolled_row(taps, stride, vectors, sums, sources, (struct member){0},
                             filters + row * taps * width, width, in_ring);
        }
        UNROLL for (int r = 0; r < TILE_PIXELS; r++) pixels[r] = first_pixel + x + r;
        to.rows = min64(TILE_PIXELS, count - x);
        finish_tile(TILE_PIXELS, vectors, sums, job, to);
    }
}

INLINE void filter_rows(int taps, int stride, const struct forward_job *job,
                        const struct rings *rings, int64_t panel, struct range rows)
{
    const struct correlation *c = &job->correlation;
    int64_t channel = panel * PANEL_WIDTH, columns = c->output.channels - channel;
    const float *ring = rings->data + panel * rings->floats, *lines[UNROLLED_TAPS];
    const float *filters = job->packed + channel * taps * taps;
    for (int64_t y = 0; y < rows.count; y++) {
        UNROLL for (int t = 0; t < taps; t++) {
            int64_t row = (rows.first + y) * stride - c->y.pad + t;
            lines[t] = is_within(row, c->input.height) ? ring + row_start(rings, row) * PANEL_WIDTH
                                                       : zero_row(rings);
        }
        if (columns >= PANEL_WIDTH)
            filter_row(taps, stride, PANEL_VECTORS, job, lines, filters, PANEL_WIDTH,
                       y * c->output.width, (struct destination){NULL, 0, channel, PANEL_WIDTH});
        else
            for (int64_t done = 0; done < columns; done += VEC_LANES)
                filter_row(taps, stride, 1, job, lines, filters + done,
                           round_up(columns, VEC_LANES), y * c->output.width,
                           (struct destination){NULL, 0, channel + done, columns - done});
    }
}

void KERNEL(filter_ring)(const struct forward_job *job, const struct rings *rings, int64_t panel,
                         struct range rows)
{
    const struct slide *x = &job->correlation.x;
    if (x->kernel == 3 && x->stride == 1)
        filter_rows(3, 1, job, rings, panel, rows);
    else if (x->kernel == 3)
        filter_rows(3, 2, job, rings, panel, rows);
    else if (x->stride == 1)
        filter_rows(5, 1, job, rings, panel, rows);
    else
        filter_rows(5, 2, job, rings, panel, rows);
}
