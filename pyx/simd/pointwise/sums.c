/* Each task sums a fixed share of the pixels, and the shares are then added in order. */
#include "simd/pointwise/activation.h"
#include "simd/pointwise/folding.h"

enum {
    MAX_SHARES = 64,
    MIN_SHARE_PIXELS = 64, /* Keeps the shares' sums small beside the image. */
    HALF = VEC_LANES / 2,
};

typedef double doubles __attribute__((vector_size(8 * HALF), aligned(8)));

INLINE doubles widen(vec v, int half)
{
#if defined(ISA_IS_AVX512)
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(v, 1) : _mm512_castps512_ps256(v));
#elif defined(ISA_IS_AVX2)
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v));
#else
    return (doubles){v[half * HALF], v[half * HALF + 1]};
#endif
}

struct plan {
    struct sums_job job;
    int64_t shares, padded_channels;
    double *share_sums; /* [shares][2][padded_channels] */
};

/* The sums stay in the first cache. Keeping them in registers would mean walking down the
 * pixels, which defeats the hardware prefetcher, and takes three times as long on large images. */
INLINE void add_bundle(const struct sums_job *job, int64_t p, struct bundle b, doubles *plain,
                       doubles *products)
{
    vec g[BUNDLE], z[BUNDLE];
    load_gradient(&job->g, p, b, g);
    EACH_VECTOR(v, b) z[v] = load_in(b, v, &job->z, p);
    if (job->center)
        EACH_VECTOR(v, b) {
            g[v] -= per_channel(b, v, job->center);
            z[v] -= per_channel(b, v, job->center);
        }
    if (job->negative_part)
        EACH_VECTOR(v, b) z[v] = vec_min(vec_zero(), z[v]);
    EACH_VECTOR(v, b)
        UNROLL for (int half = 0; half < 2; half++) {
            plain[2 * v + half] += widen(g[v], half);
            products[2 * v + half] += widen(g[v], half) * widen(z[v], half);
        }
}

static void sum_share(const void *arguments, int64_t share, void *scratch)
{
    const struct plan plan = *(const struct plan *)arguments;
    int64_t pixels = pixel_count(&plan.job.z), stop = pixels * (share + 1) / plan.shares;
    size_t bytes = 2 * plan.padded_channels * sizeof(double);
    double *sums = memset(scratch, 0, bytes), *products = sums + plan.padded_channels;
    for (int64_t p = pixels * share / plan.shares; p < stop; p++)
        FOR_BUNDLES(b, 0, plan.job.z.channels, {
            add_bundle(&plan.job, p, b, (doubles *)(sums + b.c), (doubles *)(products + b.c));
        });
    memcpy(plan.share_sums + 2 * share * plan.padded_channels, sums, bytes);
}

static void add_shares(const struct plan *plan)
{
    int64_t padded = plan->padded_channels, channels = plan->job.z.channels;
    double *total = plan->share_sums;
    for (int64_t share = 1; share < plan->shares; share++)
        for (int64_t i = 0; i < 2 * padded; i += HALF)
            *(doubles *)(total + i) += *(doubles *)(total + 2 * share * padded + i);
    memcpy(plan->job.sums, total, channels * sizeof(double));
    memcpy(plan->job.sums + channels, total + padded, channels * sizeof(double));
}

static int sum_pixels(const struct sums_job *job)
{
    if (job->z.channels == 0)
        return KERNEL_OK;
    int64_t share_pixels = max64(MIN_SHARE_PIXELS, pixels_per_task(job->z.channels));
    struct plan plan = {
        .job = *job,
        .shares = max64(1, min64(pixel_count(&job->z) / share_pixels, MAX_SHARES)),
        .padded_channels = round_up(job->z.channels, VEC_LANES),
    };
    size_t share_bytes = 2 * plan.padded_channels * sizeof(double);
    if (!(plan.share_sums = shared_scratch(plan.shares * share_bytes)))
        return KERNEL_OUT_OF_MEMORY;
    int status = parallel_for(sum_share, &plan, plan.shares, share_bytes);
    if (status == KERNEL_OK)
        add_shares(&plan);
    return status;
}

int KERNEL(sum_channels)(const struct sums_job *job)
{
    struct sums_job part = *job;
    struct image *const images[] = {&part.z, &part.g.dy, &part.g.gate};
    struct folding folding;
    if (!start_folding(&folding, images, 3))
        return sum_pixels(job);
    keep_the_rest(&folding, images, 3);
    int status = sum_pixels(&part);

    double folded[2 * MAX_FOLDED_CHANNELS];
    part = *job;
    part.sums = folded;
    fold_images(&folding, images, 3);
    fold_array(&folding, &part.center);
    fold_activation(&folding, &part.g.activation);
    if ((status |= sum_pixels(&part)) != KERNEL_OK)
        return status;
    for (int64_t p = 0; p < 2 * folding.pixels; p++)
        for (int64_t c = 0; c < folding.channels; c++)
            job->sums[p / folding.pixels * folding.channels + c] += folded[p * folding.channels + c];
    return KERNEL_OK;
}
