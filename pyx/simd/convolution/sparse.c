#include "simd/convolution/sparse.h"

#include "simd/convolution/epilogue.h"

enum {
    BLOCK = 64, /* A mask's bits. A strip's weights for so many inputs stay in L1. */
    STRIP_WIDTH = STRIP_VECTORS * VEC_LANES,
    LEAST_RUN = 32,
    LEAST_OUTPUTS = 24,
    SAMPLES = 4,
    PIXELS_AHEAD = 2,
    FEW_PIXELS = 4,
};

/* The share of nonzero inputs below which skipping gains. Costs are in multiplications of a tile.
 * Here each multiplication loads its own weights, each term has to be found, and the processor
 * cannot predict where a block's terms end. */
static double break_even(int64_t outputs, int64_t run_length)
{
#if defined(ISA_IS_AVX512) || defined(ISA_IS_AVX2)
    const double per_vector = 1.15;
#else
    const double per_vector = 1.8; /* Many Arm cores multiply faster than they load. */
#endif
    const double per_term = 1.4, per_block = 50;
    double vectors = min64(ceil_div(outputs, VEC_LANES), STRIP_VECTORS);
    double inputs = (double)run_length / ceil_div(run_length, BLOCK);
    return (inputs * vectors - per_block) / (inputs * (vectors * per_vector + per_term));
}

/* Bit i says that lane i is not zero. A NaN is not. */
INLINE uint64_t nonzero_lanes(vec v)
{
#if defined(ISA_IS_AVX512)
    return _mm512_cmp_ps_mask(v, vec_zero(), _CMP_NEQ_UQ);
#elif defined(ISA_IS_AVX2)
    return _mm256_movemask_ps((vec)(v != 0));
#else
    ivec bits = (v != 0) & (ivec){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

INLINE uint64_t mask_of(const float *inputs, int64_t count)
{
    uint64_t mask = 0;
    if (count >= BLOCK) {
        UNROLL for (int i = 0; i < BLOCK; i += VEC_LANES)
            mask |= nonzero_lanes(vec_load(inputs + i)) << i;
        return mask;
    }
    for (int i = 0; i < count; i += VEC_LANES)
        mask |= nonzero_lanes(vec_load_upto(inputs + i, count - i)) << i;
    return mask;
}

static bool is_worth_skipping(const struct table *table, int64_t outputs)
{
    int64_t found = 0, samples = min64(SAMPLES, table->pixels);
    for (int64_t sample = 0; sample < samples; sample++) {
        /* Off the even spacing, which might meet the same edge of the image in each row. */
        int64_t pixel = (sample * table->pixels / samples + sample) % table->pixels;
        for (int64_t run = 0; run < table->runs; run++)
            for (int64_t k = 0; k < table->run_length; k += BLOCK)
                found += __builtin_popcountll(mask_of(
                    table->sources[run * table->pixels + pixel] + k, table->run_length - k));
    }
    int64_t seen = samples * table->runs * table->run_length;
    return seen && found < break_even(outputs, table->run_length) * seen;
}

size_t KERNEL(nonzero_bytes)(const struct correlation *c, int64_t pixels)
{
    if (c->groups > 1 || c->input.channels < LEAST_RUN || c->output.channels < LEAST_OUTPUTS)
        return 0;
    int64_t blocks = c->y.kernel * c->x.kernel * ceil_div(c->input.channels, BLOCK);
    return pixels * (STRIP_WIDTH * sizeof(float) + blocks * sizeof(uint64_t)) + CACHE_LINE;
}

struct nonzeros KERNEL(find_nonzeros)(const struct forward_job *job, const struct table *table,
                                      void *scratch)
{
    const struct correlation *c = &job->correlation;
    if (!KERNEL(nonzero_bytes)(c, 1) || !*job->weights_are_finite ||
        !is_worth_skipping(table, c->output.channels))
        return (struct nonzeros){0};
    int64_t pixels = table->pixels, run_blocks = ceil_div(table->run_length, BLOCK);
    float *sums = (float *)((char *)scratch + -(uintptr_t)scratch % CACHE_LINE);
    uint64_t *masks = (uint64_t *)(sums + pixels * STRIP_WIDTH);
    for (int64_t run = 0; run < table->runs; run++)
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            const float *inputs = table->sources[run * pixels + pixel];
            uint64_t *mask = masks + run * run_blocks * pixels + pixel;
            for (int64_t k = 0; k < table->run_length; k += BLOCK, mask += pixels)
                *mask = mask_of(inputs + k, table->run_length - k);
        }
    return (struct nonzeros){table->runs * run_blocks, masks, sums};
}

/* One block of inputs against one strip, for all the pixels of a table. */
struct visit {
    const struct forward_job *job;
    const struct table *table;
    const float *const *sources;
    const uint64_t *masks;
    float *sums;
    const float *weights; /* The strip's first panel. */
    int64_t panel_floats, row, first_input, channel, columns;
    bool is_first, is_last;
    uintptr_t ahead[STRIP_PANELS]; /* Streams to prefetch, each by `ahead_step` bytes a pixel. */
    int64_t streams, ahead_step;
};

typedef vec strip_sums[STRIP_VECTORS];

/* The vectors of the panel in which a strip's vector `v` lies. Only the last can be narrow. */
INLINE int panel_around(int vectors, int v)
{
    return min64(PANEL_VECTORS, vectors - v / PANEL_VECTORS * PANEL_VECTORS);
}

/* Adds the term of the mask's lowest bit, and returns the other bits. */
INLINE uint64_t add_lowest(int vectors, strip_sums sums, uint64_t mask, const float *inputs,
                           const float *const panels[])
{
    uint64_t k = (unsigned)__builtin_ctzll(mask);
    vec factor = vec_splat(inputs[k]);
    UNROLL for (int v = 0; v < vectors; v++) {
        const float *row = panels[v / PANEL_VECTORS] + k * panel_around(vectors, v) * VEC_LANES;
        sums[v] += factor * vec_load(row + v % PANEL_VECTORS * VEC_LANES);
    }
    return mask & (mask - 1);
}

INLINE struct destination destination_of(int rows, const struct visit *visit, int64_t pixel, int v)
{
    return (struct destination){visit->table->targets + pixel, rows, visit->channel + v * VEC_LANES,
                                visit->columns - v * VEC_LANES};
}

INLINE void finish_strip(int rows, int vectors, strip_sums sums[], const struct visit *visit,
                         int64_t pixel)
{
    UNROLL for (int first = 0; first < vectors; first += PANEL_VECTORS) {
        tile_sums tile;
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < panel_around(vectors, first); v++)
                tile[r][v] = sums[r][first + v];
        finish_tile(rows, panel_around(vectors, first), tile, visit->job,
                    destination_of(rows, visit, pixel, first));
    }
}

INLINE void prefetch_for(int rows, int vectors, const struct visit *visit, int64_t pixel)
{
    for (int64_t s = 0; s < visit->streams; s++)
        for (int64_t at = pixel * visit->ahead_step; at < (pixel + rows) * visit->ahead_step;
             at += CACHE_LINE)
            prefetch_to_l2(visit->ahead[s] + at);
    if (pixel + PIXELS_AHEAD + rows > visit->table->pixels)
        return;
    UNROLL for (int r = 0; r < rows; r++)
        prefetch_run(visit->sources[pixel + PIXELS_AHEAD + r], visit->first_input, BLOCK);
    if (visit->is_last)
        prefetch_destination(rows, vectors, false, visit->job,
                             destination_of(rows, visit, pixel + PIXELS_AHEAD, 0));
}

/* `rows` is 1, or 2 where one pixel's few sums would wait for one another. */
INLINE void add_block(int rows, int vectors, const struct visit *visit,
                      const float *const panels[], int64_t pixel)
{
    prefetch_for(rows, vectors, visit, pixel);
    strip_sums sums[2];
    uint64_t masks[2];
    const float *inputs[2];
    float *kept = visit->sums + pixel * vectors * VEC_LANES;
    UNROLL for (int r = 0; r < rows; r++) {
        masks[r] = visit->masks[pixel + r];
        inputs[r] = visit->sources[pixel + r] + visit->first_input;
        UNROLL for (int v = 0; v < vectors; v++)
            sums[r][v] = visit->is_first ? vec_zero() : vec_load(kept + (r * vectors + v) * VEC_LANES);
    }
    while (rows == 2 && masks[0] && masks[1]) {
        masks[0] = add_lowest(vectors, sums[0], masks[0], inputs[0], panels);
        masks[1] = add_lowest(vectors, sums[1], masks[1], inputs[1], panels);
    }
    UNROLL for (int r = 0; r < rows; r++)
        while (masks[r])
            masks[r] = add_lowest(vectors, sums[r], masks[r], inputs[r], panels);
    if (visit->is_last) {
        finish_strip(rows, vectors, sums, visit, pixel);
        return;
    }
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++)
            vec_store(kept + (r * vectors + v) * VEC_LANES, sums[r][v]);
}

INLINE void visit_as(int vectors, const struct visit *shared)
{
    const struct visit visit = *shared; /* No store can alias a local. */
    const float *panels[STRIP_PANELS];
    UNROLL for (int v = 0; v < vectors; v += PANEL_VECTORS)
        panels[v / PANEL_VECTORS] = visit.weights + v / PANEL_VECTORS * visit.panel_floats +
                                    visit.row * panel_around(vectors, v) * VEC_LANES;
    int64_t pixel = 0, pixels = visit.table->pixels;
    for (; vectors <= STRIP_VECTORS / 2 && pixel + 1 < pixels; pixel += 2)
        add_block(2, vectors, &visit, panels, pixel);
    for (; pixel < pixels; pixel++)
        add_block(1, vectors, &visit, panels, pixel);
}

static __attribute__((noinline)) void visit_pixels(const struct visit *visit)
{
    switch (ceil_div(visit->columns, VEC_LANES)) {
        CASES_1_TO_6(visit_as, visit)
        CASE(7, visit_as, visit)
        CASE(8, visit_as, visit)
    }
}

/* Aims the prefetching at the rows after this block's, or else at the next strip's first. */
static void look_at_weights(struct visit *visit)
{
    int vectors = ceil_div(visit->columns, VEC_LANES);
    visit->streams = ceil_div(vectors, PANEL_VECTORS);
    visit->ahead_step = ceil_div(BLOCK * PANEL_LINES, visit->table->pixels) * CACHE_LINE;
    int64_t next_row = visit->row + min64(BLOCK, visit->table->run_length - visit->first_input);
    for (int s = 0; s < visit->streams; s++) {
        int64_t start = visit->is_last
                            ? visit->streams * visit->panel_floats
                            : next_row * panel_around(vectors, s * PANEL_VECTORS) * VEC_LANES;
        visit->ahead[s] =
            (uintptr_t)visit->weights + (s * visit->panel_floats + start) * sizeof(float);
    }
}

/* With so few pixels, memory sets the pace, and many rows of weights are not needed at all. */
static void prefetch_needed_weights(const struct visit *visit)
{
    uint64_t needed = 0;
    for (int64_t pixel = 0; pixel < visit->table->pixels && !visit->is_last; pixel++)
        needed |= visit->masks[visit->table->pixels + pixel];
    for (; needed; needed &= needed - 1)
        for (int64_t s = 0; s < visit->streams; s++)
            UNROLL for (int line = 0; line < PANEL_LINES; line++)
                prefetch_to_l2(visit->ahead[s] + line * CACHE_LINE +
                               __builtin_ctzll(needed) * PANEL_WIDTH * sizeof(float));
}

static void convolve_strip(struct visit *visit, const struct nonzeros *nonzeros,
                           bool streams_weights)
{
    const struct table *table = visit->table;
    for (int64_t run = 0, block = 0; run < table->runs; run++)
        for (int64_t k = 0; k < table->run_length; k += BLOCK, block++) {
            visit->sources = table->sources + run * table->pixels;
            visit->masks = nonzeros->masks + block * table->pixels;
            visit->row = table->panel_rows[run] + k;
            visit->first_input = k;
            visit->is_first = block == 0;
            visit->is_last = block == nonzeros->blocks - 1;
            if (streams_weights)
                look_at_weights(visit);
            if (streams_weights && table->pixels <= FEW_PIXELS) {
                prefetch_needed_weights(visit);
                visit->streams = 0;
            }
            visit_pixels(visit);
            visit->ahead[0] += table->pixels * visit->ahead_step;
        }
}

void KERNEL(convolve_nonzeros)(const struct forward_job *job, const struct table *table,
                               const struct nonzeros *nonzeros, struct range panels,
                               uintptr_t next_input)
{
    const struct correlation *c = &job->correlation;
    int64_t strips = ceil_div(panels.count, STRIP_PANELS);
    int64_t pixel_bytes = c->x.stride * c->input.stride * sizeof(float);
    struct visit visit = {
        .job = job,
        .table = table,
        .sums = nonzeros->sums,
        .panel_floats = PANEL_WIDTH * panel_depth(c),
        .ahead = {next_input},
        .streams = 1,
        .ahead_step = round_up(ceil_div(pixel_bytes, strips * nonzeros->blocks), CACHE_LINE),
    };
    for (int64_t strip = 0; strip < strips; strip++) {
        struct range part = part_of(panels.count, 1, strips, strip);
        visit.channel = (panels.first + part.first) * PANEL_WIDTH;
        visit.columns = min64(part.count * PANEL_WIDTH, c->output.channels - visit.channel);
        visit.weights = panel_at(job, 0, visit.channel).weights;
        convolve_strip(&visit, nonzeros, !next_input);
    }
}
