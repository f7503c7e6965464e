/* A vector's lanes are neighbouring pixels of the result, so the planes need no transpose. */
#include "simd/image_blob/image_blob.h"

#include "simd/vector.h"

enum { PIXELS_PER_TASK = 4096, CHANNELS_PER_WORD = 4, SPARSE_RATIO = 10 };

struct row {
    const uint8_t *upper, *lower;
    float weight;
    float *out; /* In plane 0. */
};

INLINE ivec load_table(const int32_t *table)
{
    ivec entries;
    memcpy(&entries, table, sizeof entries);
    return entries;
}

/* The four bytes at each offset. */
INLINE ivec gather(const uint8_t *from, ivec offsets)
{
#if defined(ISA_IS_AVX512)
    return (ivec)_mm512_i32gather_epi32((__m512i)offsets, from, 1);
#elif defined(ISA_IS_AVX2) && !defined(__SANITIZE_ADDRESS__)
    return (ivec)_mm256_i32gather_epi32((const int *)from, (__m256i)offsets, 1);
#else
    ivec words = {0};
    UNROLL for (int lane = 0; lane < VEC_LANES; lane++) {
        int32_t word;
        memcpy(&word, from + offsets[lane], sizeof word);
        words[lane] = word;
    }
    return words;
#endif
}

INLINE void finish(const struct image_blob_job *job, struct row row, int64_t x, int64_t c, vec v)
{
    const struct recipe recipe = job->recipes[c];
    float *to = row.out + recipe.plane * job->height * job->width + x;
    vec_store_upto(to, (v - recipe.mean) * recipe.scale, job->width - x);
}

/* One word holds up to four channels of a pixel. Near a row's end it is loaded early and shifted. */
INLINE ivec gather_channels(const struct image_blob_job *job, const uint8_t *line, ivec offsets)
{
    ivec excess = ivec_max(offsets - (int32_t)(job->row_bytes - 4), (ivec){0});
    return gather(line, offsets - excess) >> excess * 8;
}

/* A weight in 11 bits. Adding 2^23 rounds to even, and leaves the number in the low bits. */
INLINE ivec fixed_point(vec weight) { return (ivec)(weight * 2048.0f + 0x1p23f) & 0xfff; }

INLINE void row_of_bytes(const struct image_blob_job *job, struct row row, int blends)
{
    const ivec up = fixed_point(vec_splat(1 - row.weight));
    const ivec down = fixed_point(vec_splat(row.weight));
    for (int64_t c0 = 0; c0 < job->channels; c0 += CHANNELS_PER_WORD) {
        const int64_t c_stop = min64(c0 + CHANNELS_PER_WORD, job->channels);
        for (int64_t x = 0; x < job->width; x += VEC_LANES) {
            ivec first = load_table(job->across.first + x) + (int32_t)c0;
            ivec a = gather_channels(job, row.upper, first);
            if (!blends) {
                for (int64_t c = c0; c < c_stop; c++, a >>= 8)
                    finish(job, row, x, c, __builtin_convertvector(a & 255, vec));
                continue;
            }
            ivec second = load_table(job->across.second + x) + (int32_t)c0;
            ivec b = gather_channels(job, row.upper, second);
            ivec d = gather_channels(job, row.lower, first);
            ivec e = gather_channels(job, row.lower, second);
            vec weight = vec_load(job->across.weight + x);
            ivec left = fixed_point(1 - weight), right = fixed_point(weight);
            for (int64_t c = c0; c < c_stop; c++, a >>= 8, b >>= 8, d >>= 8, e >>= 8) {
                ivec upper = ((a & 255) * left + (b & 255) * right) >> 4;
                ivec lower = ((d & 255) * left + (e & 255) * right) >> 4;
                ivec value = ((upper * up >> 16) + (lower * down >> 16) + 2) >> 2;
                finish(job, row, x, c, __builtin_convertvector(value, vec));
            }
        }
    }
}

INLINE vec blend(vec a, vec b, vec weight) { return a * (1 - weight) + b * weight; }

/* Reads both rows of the picture if `blends_rows`, else `row.upper` alone. */
INLINE void row_of_floats(const struct image_blob_job *job, struct row row, int blends_rows)
{
    for (int64_t x = 0; x < job->width; x += VEC_LANES) {
        ivec first = load_table(job->across.first + x), second = load_table(job->across.second + x);
        vec weight = vec_load(job->across.weight + x);
        for (int64_t c = 0; c < job->channels; c++) {
            const uint8_t *upper = row.upper + 4 * c, *lower = row.lower + 4 * c;
            vec value = (vec)gather(upper, first);
            if (job->blends)
                value = blend(value, (vec)gather(upper, second), weight);
            if (blends_rows) {
                vec below = blend((vec)gather(lower, first), (vec)gather(lower, second), weight);
                value = blend(value, below, vec_splat(row.weight));
            }
            finish(job, row, x, c, value);
        }
    }
}

/* Blending whole rows first halves the gathers. That pays unless most columns are skipped. */
static int is_sparse(const struct image_blob_job *job)
{
    return job->row_bytes / 4 / job->channels > SPARSE_RATIO * job->width;
}

static struct row blended_row(const struct image_blob_job *job, struct row row, float *line)
{
    const float *upper = (const float *)row.upper, *lower = (const float *)row.lower;
    const int64_t count = job->row_bytes / 4;
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        vec a = vec_load_upto(upper + i, count - i), b = vec_load_upto(lower + i, count - i);
        vec_store(line + i, blend(a, b, vec_splat(row.weight)));
    }
    row.upper = (const uint8_t *)line;
    return row;
}

static int64_t rows_per_task(const struct image_blob_job *job)
{
    return ceil_div(PIXELS_PER_TASK, job->width);
}

static void rows_task(const void *arguments, int64_t task, void *scratch)
{
    const struct image_blob_job job = *(const struct image_blob_job *)arguments;
    const int64_t start = task * rows_per_task(&job);
    for (int64_t y = start; y < min64(start + rows_per_task(&job), job.height); y++) {
        const struct row row = {
            .upper = job.pixels + job.down.first[y] * job.row_stride,
            .lower = job.pixels + job.down.second[y] * job.row_stride,
            .weight = job.down.weight[y],
            .out = job.planes + y * job.width,
        };
        if (job.holds_floats && job.blends && is_sparse(&job))
            row_of_floats(&job, row, 1);
        else if (job.holds_floats)
            row_of_floats(&job, job.blends ? blended_row(&job, row, scratch) : row, 0);
        else if (job.blends)
            row_of_bytes(&job, row, 1);
        else
            row_of_bytes(&job, row, 0);
    }
}

int KERNEL(image_to_planes)(const struct image_blob_job *job)
{
    size_t scratch = job->holds_floats ? (size_t)job->row_bytes + sizeof(vec) : 0;
    return parallel_for(rows_task, job, ceil_div(job->height, rows_per_task(job)), scratch);
}
