/* The bytes are cut into chunks of a fixed size. Each chunk is hashed with its number, and the
 * results are added, which gives the same sum in any order. */
#include <stdatomic.h>
#include <string.h>

#include "simd/layout/layout.h"

enum { CHUNK_BYTES = 1 << 17, CHAINS = 8, STRIPE_BYTES = CHAINS * sizeof(uint64_t) };

static const uint64_t GOLDEN_RATIO = 0x9e3779b97f4a7c15;

/* One-to-one, so a change to a single word always changes its chain. Folding the high half down
 * on both sides of the product keeps sign bits, which a product alone never spreads, from
 * cancelling each other. */
INLINE uint64_t absorb(uint64_t state, uint64_t word)
{
    state ^= word;
    state = (state ^ state >> 32) * GOLDEN_RATIO;
    return state ^ state >> 29;
}

INLINE void absorb_stripe(uint64_t chains[CHAINS], const char *stripe)
{
    UNROLL for (int i = 0; i < CHAINS; i++) {
        uint64_t word;
        memcpy(&word, stripe + i * sizeof word, sizeof word);
        chains[i] = absorb(chains[i], word);
    }
}

struct plan {
    const char *bytes;
    int64_t size;
    _Atomic uint64_t *sum;
};

static void hash_chunk(const void *arguments, int64_t chunk, UNUSED void *scratch)
{
    const struct plan *plan = arguments;
    const char *bytes = plan->bytes + chunk * CHUNK_BYTES;
    int64_t left = min64(CHUNK_BYTES, plan->size - chunk * CHUNK_BYTES);
    uint64_t chains[CHAINS];
    UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = absorb(GOLDEN_RATIO, chunk * CHAINS + i);

    for (; left >= STRIPE_BYTES; left -= STRIPE_BYTES, bytes += STRIPE_BYTES)
        absorb_stripe(chains, bytes);
    char last[STRIPE_BYTES] = {0};
    memcpy(last, bytes, left);
    absorb_stripe(chains, last);

    uint64_t hash = plan->size;
    UNROLL for (int i = 0; i < CHAINS; i++) hash = absorb(hash, chains[i]);
    *plan->sum += absorb(hash, GOLDEN_RATIO);
}

int KERNEL(hash_bytes)(const void *bytes, int64_t size, uint64_t *hash)
{
    _Atomic uint64_t sum = 0;
    struct plan plan = {bytes, size, &sum};
    int status = parallel_for(hash_chunk, &plan, ceil_div(size, CHUNK_BYTES), 0);
    *hash = sum;
    return status;
}
