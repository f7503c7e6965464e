#include "simd/dropout/dropout.h"

#include "simd/patches.h"

/* The finaliser of MurmurHash3: one-to-one, and each input bit reaches every output bit. */
INLINE uvec scramble(uvec h)
{
    h = (h ^ h >> 16) * 0x85ebca6b;
    h = (h ^ h >> 13) * 0xc2b2ae35;
    return h ^ h >> 16;
}

/* Half of the key enters between the rounds, or two keys would give shifted copies of one mask. */
INLINE ivec is_kept(struct dropout_mask mask, uvec index)
{
    uvec hash = scramble(scramble(index + (uint32_t)mask.key) ^ (uint32_t)(mask.key >> 32));
    return hash >= mask.threshold;
}

static void dropout_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct dropout_job job = *(const struct dropout_job *)arguments;
    const struct patch patch = patch_at(&job.x, task);
    int64_t area = job.x.height * job.x.width;
    uvec lane_offsets = (uvec)lane_numbers() * (uint32_t)area;
    for (int64_t p = patch.pixel; p < patch.pixel_stop; p++) {
        int64_t origin = p / area * area * job.x.channels + p % area;
        FOR_VECTORS(c, lanes, patch.channel, patch.channel_stop, {
            ivec kept = is_kept(job.mask, lane_offsets + (uint32_t)(origin + c * area));
            vec factor = vec_keep(kept, vec_splat(job.scale));
            store_at(&job.y, p, c, lanes, load_at(&job.x, p, c, lanes) * factor);
        });
    }
}

int KERNEL(apply_dropout)(const struct dropout_job *job)
{
    return parallel_for(dropout_task, job, patch_count(&job->x), 0);
}

void KERNEL(write_dropout_mask)(struct dropout_mask mask, uint8_t *kept, int64_t count)
{
    FOR_VECTORS(i, lanes, 0, count, {
        ivec flags = is_kept(mask, (uvec)lane_numbers() + (uint32_t)i) & 1;
        for (int lane = 0; lane < lanes; lane++)
            kept[i + lane] = (uint8_t)flags[lane];
    });
}
