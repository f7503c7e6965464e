#include "simd/convolution/tiling.h"

/* A square of pixels. Pixel (y, x) is at data[corner + y * y_step + x * x_step], if it is in the
 * image: that is, if bit y of `rows` and bit x of `columns` are set. */
struct patch {
    const float *data;
    int64_t corner, y_step, x_step;
    unsigned rows, columns;
};

INLINE unsigned inside_bits(int count, int64_t first, int64_t step, int64_t size)
{
    unsigned bits = 0;
    UNROLL for (int i = 0; i < count; i++) bits |= (unsigned)is_within(first + i * step, size) << i;
    return bits;
}

INLINE struct patch patch_at(int size, const struct correlation *c, const struct image *image,
                             struct place corner)
{
    return (struct patch){
        .data = image->data,
        .corner = pixel_index(image, corner.n, corner.y, corner.x) * image->stride,
        .y_step = c->y.dilation * image->width * image->stride,
        .x_step = c->x.dilation * image->stride,
        .rows = inside_bits(size, corner.y, c->y.dilation, image->height),
        .columns = inside_bits(size, corner.x, c->x.dilation, image->width),
    };
}

/* An input patch is as large as the square of points; a patch of gradients is smaller. */
INLINE void transform_line(int side, int size, const vec from[], vec to[])
{
    if (size == side)
        interpolate(side, from, to);
    else
        evaluate(side, size, from, to);
}

/* The columns that the next tile adds. They are too many streams for the hardware to follow. */
INLINE void prefetch_next_patch(int tile, int size, const struct patch *patch, int64_t corner)
{
    for (int x = size; x < size + tile; x++)
        UNROLL for (int y = 0; y < size; y++)
            prefetch(patch->data, corner + x * patch->x_step + y * patch->y_step);
}

/* One vector of channels, of which `left` exist. If `whole`, the patch has no padding. */
INLINE void transform_patch(int tile, int side, int size, bool whole, const struct patch *patch,
                            int64_t channel, int64_t left, float *to, int64_t plane)
{
    square halfway;
    vec line[MAX_SIDE], points[MAX_SIDE];
    int64_t column = patch->corner + channel;
    if (channel % LINE_FLOATS < VEC_LANES)
        prefetch_next_patch(tile, size, patch, column);
    for (int x = 0; x < size; x++, column += patch->x_step) {
        unsigned rows = patch->columns >> x & 1 ? patch->rows : 0;
        UNROLL for (int y = 0; y < size; y++)
            line[y] = whole || rows >> y & 1
                          ? vec_load_upto(patch->data + (column + y * patch->y_step), left)
                          : vec_zero();
        transform_line(side, size, line, halfway[x]);
    }
    for (int y = 0; y < side; y++, to += side * plane) {
        halfway_row(size, halfway, y, line);
        transform_line(side, size, line, points);
        UNROLL for (int x = 0; x < side; x++) vec_store(to + x * plane, points[x]);
    }
}

INLINE void transform_channels(int tile, int side, int size, const struct patch *patch,
                               struct range channels, float *to, int64_t plane)
{
    int64_t c = 0, first = channels.first, rest = channels.count % VEC_LANES;
    if ((patch->rows & patch->columns) == (1u << size) - 1)
        for (; c < channels.count - rest; c += VEC_LANES)
            transform_patch(tile, side, size, true, patch, first + c, VEC_LANES, to + c, plane);
    for (; c < channels.count - rest; c += VEC_LANES)
        transform_patch(tile, side, size, false, patch, first + c, VEC_LANES, to + c, plane);
    if (rest)
        transform_patch(tile, side, size, false, patch, first + c, rest, to + c, plane);
}

INLINE void transform_tiles(int tile, int kernel, bool inputs, const struct tiling *tiling,
                            struct range tiles, struct range channels, struct planes to)
{
    const struct correlation *c = tiling->correlation;
    int side = tile + kernel - 1, size = inputs ? side : tile;
    struct place at = place_of(tiles.first, tiling->down, tiling->across);
    for (int64_t t = 0; t < tiles.count; t++, advance(&at, 1, tiling->down, tiling->across)) {
        struct place corner = tile_corner(tiling, at);
        if (inputs)
            corner = (struct place){corner.n, corner.y - c->y.pad, corner.x - c->x.pad};
        struct patch patch = patch_at(size, c, inputs ? &c->input : &c->output, corner);
        transform_channels(tile, side, size, &patch, channels, to.data + t * to.row, to.plane);
    }
}

void KERNEL(transform_inputs)(const struct tiling *tiling, struct range tiles,
                              struct range channels, struct planes to)
{
    int64_t kernel = tiling->correlation->y.kernel;
    WITH_VARIANT(tiling->tile, kernel, transform_tiles, true, tiling, tiles, channels, to);
}

void KERNEL(transform_gradients)(const struct tiling *tiling, struct range tiles,
                                 struct range channels, struct planes to)
{
    int64_t kernel = tiling->correlation->y.kernel;
    WITH_VARIANT(tiling->tile, kernel, transform_tiles, false, tiling, tiles, channels, to);
}
