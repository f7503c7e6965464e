/* Weights, rearranged into the order in which the kernels read them. */
#include "simd/narrow/kernels.h"

struct packing {
    const struct narrow_filters *filters;
    const element *weights;
};

static int64_t depthwise_blocks(const struct narrow_filters *f)
{
    return ceil_div(f->groups * pixels_per_fold(f->groups), BLOCK);
}

int64_t KERNEL(packed_bytes)(const struct narrow_filters *f)
{
    int64_t columns =
        f->depthwise ? depthwise_blocks(f) * BLOCK : f->groups * round_up(f->outputs, VEC_LANES);
    return columns * filter_words(f) * 4;
}

/* One word of each of a panel's filters, which lie `step` elements apart. */
INLINE void pack_row(char *to, const element *from, int64_t step, int64_t columns, int64_t count)
{
    for (int64_t column = 0; column < columns; column++)
        memcpy(to + 4 * column, from + column * step, count * ELEMENT_BYTES);
}

static void pack_panel(const void *shared, int64_t index, UNUSED void *scratch)
{
    const struct packing *job = shared;
    const struct narrow_filters *f = job->filters;
    struct panel panel = panel_at(f, index);
    int64_t size = f->height * f->width * f->inputs, run = taps_per_run(f) * f->inputs;
    int64_t row_bytes = round_up(panel.columns, VEC_LANES) * 4;
    const element *from = job->weights + panel.channel * size;
    char *to = memset(panel.weights, 0, filter_words(f) * row_bytes);
    for (int64_t start = 0; start < size; start += run)
        for (int64_t i = 0; i < run; i += WORD_ELEMENTS, to += row_bytes) {
            if (i + WORD_ELEMENTS <= run)
                pack_row(to, from + start + i, size, panel.columns, WORD_ELEMENTS);
            else
                pack_row(to, from + start + i, size, panel.columns, run - i);
        }
}

/* A block's weights are [word of taps][vector][lane], in the order that `interleave` gives. */
static void pack_block(const void *shared, int64_t block, UNUSED void *scratch)
{
    const struct packing *job = shared;
    const struct narrow_filters *f = job->filters;
    int64_t taps = f->height * f->width, words = filter_words(f);
    element *to = (element *)(f->packed + block * words * BLOCK * 4);
    for (int64_t word = 0; word < words; word++)
        for (int v = 0; v < WORD_ELEMENTS; v++)
            for (int lane = 0; lane < VEC_LANES; lane++) {
                int64_t column = block * BLOCK + interleaved_channel(v, lane / 4 * 4) + lane % 4;
                const element *filter = job->weights + column % f->groups * taps;
                for (int64_t tap = word * WORD_ELEMENTS; tap < (word + 1) * WORD_ELEMENTS; tap++)
                    *to++ = tap < taps ? filter[tap] : 0;
            }
}

int KERNEL(pack)(const struct narrow_filters *f, const void *weights)
{
    struct packing job = {f, weights};
    return f->depthwise ? parallel_for(pack_block, &job, depthwise_blocks(f), 0)
                        : parallel_for(pack_panel, &job, f->groups * group_panels(f), 0);
}
