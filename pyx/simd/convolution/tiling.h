/* How Winograd's tiles cover a batch of images, and the transforms that read them. */
#ifndef CAFFELITE_TILING_H
#define CAFFELITE_TILING_H

#include "simd/convolution/phase.h"
#include "simd/convolution/transforms.h"

/* With dilation d, a tile's pixels lie d apart, and d tiles in a row interleave. */
struct tiling {
    const struct correlation *correlation;
    int64_t tile, points, down, across, count;
};

static inline int64_t tiles_along(int64_t outputs, int64_t tile, int64_t dilation)
{
    return outputs / (tile * dilation) * dilation + min64(outputs % (tile * dilation), dilation);
}

static inline struct tiling tiling_of(const struct correlation *c, int64_t tile)
{
    int64_t side = tile + c->y.kernel - 1;
    int64_t down = tiles_along(c->output.height, tile, c->y.dilation);
    int64_t across = tiles_along(c->output.width, tile, c->x.dilation);
    return (struct tiling){c, tile, side * side, down, across, c->output.num * down * across};
}

static inline int64_t tile_start(int64_t index, int64_t tile, int64_t dilation)
{
    return dilation == 1 ? index * tile : index / dilation * tile * dilation + index % dilation;
}

/* The first output pixel of the tile at a place in the grid of tiles. */
static inline struct place tile_corner(const struct tiling *tiling, struct place at)
{
    const struct correlation *c = tiling->correlation;
    return (struct place){at.n, tile_start(at.y, tiling->tile, c->y.dilation),
                          tile_start(at.x, tiling->tile, c->x.dilation)};
}

/* Transformed tiles: element (point, tile, channel) is data[point * plane + tile * row + channel].
 * Rows have room for whole vectors. */
struct planes {
    float *data;
    int64_t plane, row;
};

/* B' d B of the correlation's input, and A d A' of its output, for some tiles and channels. */
void KERNEL(transform_inputs)(const struct tiling *tiling, struct range tiles,
                              struct range channels, struct planes to);
void KERNEL(transform_gradients)(const struct tiling *tiling, struct range tiles,
                                 struct range channels, struct planes to);

#endif
