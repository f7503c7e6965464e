/* What the sources of one variant share. */
#ifndef CAFFELITE_NARROW_KERNELS_H
#define CAFFELITE_NARROW_KERNELS_H

#include "simd/narrow/element.h"

/* The sums, one row of weights and the temporaries of `dot` fill the registers. */
#if VEC_REGISTERS == 32 && defined(VARIANT_HAS_DOT)
enum { TILE_ROWS = 6, PANEL_VECTORS = 4 };
#elif VEC_REGISTERS == 32
enum { TILE_ROWS = 4, PANEL_VECTORS = 4 };
#elif defined(VARIANT_HAS_DOT)
enum { TILE_ROWS = 6, PANEL_VECTORS = 2 };
#else
enum { TILE_ROWS = 4, PANEL_VECTORS = 2 };
#endif

enum { PANEL_WIDTH = PANEL_VECTORS * VEC_LANES };

/* A patch is read in runs of neighbouring elements, each rounded up to whole words. A run covers
 * a row of taps if it can, so that a first layer's three channels waste little. */
static inline int64_t taps_per_run(const struct narrow_filters *f)
{
    return f->groups == 1 && !f->dilated ? f->width : 1;
}

static inline int64_t run_words(const struct narrow_filters *f)
{
    return ceil_div(taps_per_run(f) * f->inputs, WORD_ELEMENTS);
}

/* The words of one output's filter. A depthwise filter's words hold taps, not channels. */
static inline int64_t filter_words(const struct narrow_filters *f)
{
    int64_t taps = f->height * f->width;
    return f->depthwise ? ceil_div(taps, WORD_ELEMENTS) : taps / taps_per_run(f) * run_words(f);
}

static inline int64_t group_panels(const struct narrow_filters *f)
{
    return ceil_div(f->outputs, PANEL_WIDTH);
}

/* Up to PANEL_WIDTH outputs of one group. Its weights are [word][output], in whole vectors. */
struct panel {
    char *weights;
    int64_t group, channel, columns;
};

static inline struct panel panel_at(const struct narrow_filters *f, int64_t index)
{
    int64_t group = f->groups == 1 ? 0 : index / group_panels(f);
    int64_t column = (index - group * group_panels(f)) * PANEL_WIDTH;
    int64_t before = group * round_up(f->outputs, VEC_LANES) + column;
    return (struct panel){f->packed + before * filter_words(f) * 4, group,
                          group * f->outputs + column, min64(f->outputs - column, PANEL_WIDTH)};
}

/* So many neighbouring pixels of a depthwise layer fill whole blocks; 1 if no few do. The filters
 * are packed that many times over. */
static inline int64_t pixels_per_fold(int64_t channels)
{
    for (int64_t pixels = 1; pixels <= 4; pixels *= 2)
        if (channels * pixels % BLOCK == 0)
            return pixels;
    return 1;
}

/* Some output pixels in a row, counted over the batch, and where the patch of each begins. */
struct pixels {
    const char **patches;
    int64_t first, count;
};

/* Some whole rows of a convolution's output, counted over the batch. */
struct rows {
    int64_t first, count;
};

static inline struct rows share_of(int64_t rows, int64_t shares, int64_t index)
{
    int64_t first = rows * index / shares;
    return (struct rows){first, rows * (index + 1) / shares - first};
}

/* Writes the first `count` pixels of a row of the input, narrow and dense. */
typedef void (*row_source)(void *context, char *to, int64_t row, int64_t count);

/* band.c. An input that can be read in place has a band of no bytes. */
int64_t KERNEL(band_bytes)(const struct narrow_convolution *job, int64_t rows);
struct rows KERNEL(input_rows)(const struct narrow_convolution *job, struct rows rows);
void KERNEL(make_band)(const struct narrow_convolution *job, struct rows rows, char *band,
                       row_source source, void *context);
void KERNEL(fill_band)(const struct narrow_convolution *job, struct rows rows, char *band);
void KERNEL(find_patches)(const struct narrow_convolution *job, struct rows rows, const char *band,
                          int64_t per_row, const char **patches);
void KERNEL(prepare)(struct narrow_convolution *job);

/* epilogue.c. Sums are [pixel][channel], with room for whole vectors. */
struct sums {
    const float *data;
    int64_t pixel, pixels, channel, channels, step;
};
void KERNEL(finish_sums)(const struct narrow_epilogue *epilogue, const struct tensor *output,
                         const struct sums *sums);
int KERNEL(transform)(const struct narrow_transform *job);

/* pack.c */
int64_t KERNEL(packed_bytes)(const struct narrow_filters *filters);
int KERNEL(pack)(const struct narrow_filters *filters, const void *weights);

/* panel.c. `next` is the weights to prefetch meanwhile, or NULL. */
void KERNEL(convolve_panel)(const struct narrow_convolution *job, struct panel panel,
                            const struct pixels *pixels, const char *next);

/* depthwise.c. `starts` has the first patch of each row. */
void KERNEL(filter_rows)(const struct narrow_convolution *job, struct rows rows,
                         const char *const *starts);

int KERNEL(separable)(const struct narrow_separable *job);
int KERNEL(pool)(const struct narrow_pooling *job);
int KERNEL(lrn)(const struct narrow_lrn *job);

#endif
