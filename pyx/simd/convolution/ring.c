#include "simd/convolution/ring.h"

#include "simd/convolution/depthwise_tile.h"

_Static_assert(RING_OVERRUN + 1 == (int)TILE_PIXELS, "a last tile is stored whole");

struct rings KERNEL(plan_rings)(const struct correlation *c, int64_t output_rows)
{
    int64_t reach = (round_up(c->output.width, TILE_PIXELS) - 1) * c->x.stride + c->x.kernel;
    struct rings rings = {
        .count = ceil_div(c->input.channels, PANEL_WIDTH),
        .rows = min64((output_rows - 1) * c->y.stride + c->y.kernel, c->input.height),
        .width = max64(reach, c->x.pad + c->input.width),
        .pitch = panel_vectors(c->input.channels) * VEC_LANES,
    };
    rings.floats = staggered(rings.rows * rings.width * rings.pitch);
    return rings;
}

static float *zero_row(const struct rings *rings)
{
    return rings->data + rings->count * rings->floats;
}

static void clear_pixels(const struct rings *rings, float *row, int64_t first, int64_t end)
{
    for (int64_t i = first * rings->pitch; i < end * rings->pitch; i += VEC_LANES)
        vec_store(row + i, vec_zero());
}

void KERNEL(clear_padding)(const struct rings *rings, const struct correlation *c)
{
    clear_pixels(rings, zero_row(rings), 0, rings->width);
    for (int64_t ring = 0; ring < rings->count; ring++)
        for (int64_t y = 0; y < rings->rows; y++) {
            float *row = rings->data + ring * rings->floats + y * rings->width * rings->pitch;
            clear_pixels(rings, row, 0, c->x.pad);
            clear_pixels(rings, row, c->x.pad + c->input.width, rings->width);
        }
}

/* The input rows under one row of outputs, and where that row goes. */
struct lines {
    const float *inputs[UNROLLED_TAPS];
    struct image output;
};

/* One vector of channels, from `offset` in the lines. Its filters stay in registers if they fit. */
INLINE void filter_vector(int taps, int stride, int pitch, const vec filters[],
                          const struct held_epilogue *epilogue, const struct lines *lines,
                          int64_t offset)
{
    for (int64_t x = 0; x < lines->output.width; x += TILE_PIXELS) {
        tile_sums sums;
        clear_tile(TILE_PIXELS, 1, sums);
        UNROLL for (int y = 0; y < taps; y++)
            UNROLL for (int i = 0; i < (TILE_PIXELS - 1) * stride + taps; i++) {
                vec value = vec_load(lines->inputs[y] + (x * stride + i) * pitch + offset);
                PIN(value);
                UNROLL for (int r = 0; r < TILE_PIXELS; r++)
                    if (is_within(i - r * stride, taps))
                        sums[r][0] += value * filters[y * taps + i - r * stride];
            }
        apply_held(TILE_PIXELS, sums, epilogue);
        UNROLL for (int r = 0; r < TILE_PIXELS; r++)
            vec_store(lines->output.data + (x + r) * lines->output.stride + offset, sums[r][0]);
    }
}

INLINE void filter_row(int pitch_vectors, int taps, int stride, const struct forward_job *job,
                       const struct lines *lines, int64_t channel)
{
    int64_t columns = min64(lines->output.channels - channel, PANEL_WIDTH);
    const float *packed = job->packed + channel * taps * taps;
    for (int64_t done = 0; done < columns; done += VEC_LANES) {
        const struct held_epilogue epilogue =
            hold_epilogue(&job->epilogue, channel + done, columns - done);
        vec filters[UNROLLED_TAPS * UNROLLED_TAPS];
        UNROLL for (int t = 0; t < taps * taps; t++)
            filters[t] = vec_load(packed + t * round_up(columns, VEC_LANES) + done);
        filter_vector(taps, stride, pitch_vectors * VEC_LANES, filters, &epilogue, lines, done);
    }
}

INLINE void filter_rows(int taps, int stride, const struct forward_job *job,
                        const struct rings *rings, int64_t panel, struct range rows)
{
    const struct correlation *c = &job->correlation;
    const float *ring = rings->data + panel * rings->floats;
    struct lines lines = {.output = c->output};
    lines.output.data += panel * PANEL_WIDTH;
    for (int64_t y = rows.first; y < rows.first + rows.count; y++) {
        UNROLL for (int t = 0; t < taps; t++) {
            int64_t row = y * stride - c->y.pad + t;
            lines.inputs[t] = is_within(row, c->input.height)
                                  ? ring + row_start(rings, row) * rings->pitch
                                  : zero_row(rings);
        }
        WITH_VECTORS(rings->pitch / VEC_LANES, filter_row, taps, stride, job, &lines,
                     panel * PANEL_WIDTH)
        lines.output.data += c->output.width * c->output.stride;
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
