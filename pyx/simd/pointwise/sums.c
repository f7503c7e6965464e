/* Each task sums a fixed share of the pixels, and the shares are then added in order.
 * Products of floats are exact in double, so a variance can come from one pass without harm. */
#include "simd/pointwise/activation.h"

enum {
    MAX_SHARES = 64,
    MIN_SHARE_PIXELS = 64, /* Keeps the shares' sums small beside the image. */
    RUN_PIXELS = 8,        /* Summed in registers. Longer runs defeat the hardware prefetcher. */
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

INLINE void sum_run(const struct sums_job *job, int64_t start, int64_t stop, int64_t c,
                    int64_t lanes, double *plain_sums, double *product_sums)
{
    doubles plain[2] = {{0}}, products[2] = {{0}};
    for (int64_t p = start; p < stop; p++) {
        vec g = gradient_at(&job->g, p, c, lanes), z = load_at(&job->z, p, c, lanes);
        if (job->negative_part)
            z = vec_min(vec_zero(), z);
        UNROLL for (int half = 0; half < 2; half++) {
            plain[half] += widen(g, half);
            products[half] += widen(g, half) * widen(z, half);
        }
    }
    UNROLL for (int half = 0; half < 2; half++) {
        *(doubles *)(plain_sums + c + half * HALF) += plain[half];
        *(doubles *)(product_sums + c + half * HALF) += products[half];
    }
}

static void sum_share(const void *arguments, int64_t share, void *scratch)
{
    const struct plan plan = *(const struct plan *)arguments;
    int64_t pixels = pixel_count(&plan.job.z), stop = pixels * (share + 1) / plan.shares;
    size_t bytes = 2 * plan.padded_channels * sizeof(double);
    double *sums = memset(scratch, 0, bytes);
    for (int64_t p = pixels * share / plan.shares; p < stop; p += RUN_PIXELS)
        FOR_VECTORS(c, lanes, 0, plan.job.z.channels, {
            sum_run(&plan.job, p, min64(p + RUN_PIXELS, stop), c, lanes, sums,
                    sums + plan.padded_channels);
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

int KERNEL(sum_channels)(const struct sums_job *job)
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
