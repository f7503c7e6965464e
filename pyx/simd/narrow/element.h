/* The element type of the variant that is being compiled.
 *
 * A word is four bytes of elements, and a block is a whole vector of them. Each type provides:
 *
 *     dot(sum, x, weights)     adds to each lane the products of one word of centred(x) and weights
 *     widen(v)                 the first VEC_LANES elements, as floats
 *     round_in_order(v)        WORD_ELEMENTS vectors of floats as one block
 *     within_range(v)          makes any float safe to round
 *     interleave(taps, words)  from a block per tap, a word of taps per channel
 *     round_interleaved(v)     rounds, and undoes the order in which `interleave` leaves channels
 *     struct maximum           a running maximum of blocks, which keeps a NaN */
#ifndef CAFFELITE_NARROW_ELEMENT_H
#define CAFFELITE_NARROW_ELEMENT_H

#ifdef VARIANT_IS_INT8
#include "simd/narrow/int8.h"
#else
#include "simd/narrow/bfloat16.h"
#endif

enum {
    ELEMENT_BYTES = sizeof(element),
    IS_INT8 = ELEMENT_BYTES == 1,
    BLOCK = WORD_ELEMENTS * VEC_LANES,
};

/* The channel of a block that `interleave` puts in the first of four lanes of vector v. */
static inline int interleaved_channel(int v, int lane) { return lane * WORD_ELEMENTS + 4 * v; }

/* The first `count` elements as floats, 0 < count <= VEC_LANES. */
INLINE vec load_narrow(const char *from, int64_t count)
{
    return widen(load_first_bytes(from, count * ELEMENT_BYTES, VEC_LANES * ELEMENT_BYTES));
}

/* Rounds and stores the first `count` floats of some vectors. The last vector has at least one. */
INLINE void store_narrow(int vectors, char *to, const vec v[], int64_t count)
{
    UNROLL for (int first = 0; first < vectors; first += WORD_ELEMENTS) {
        int used = min64(vectors - first, WORD_ELEMENTS), most = used * VEC_LANES;
        vec block[WORD_ELEMENTS];
        UNROLL for (int i = 0; i < WORD_ELEMENTS; i++) block[i] = v[first + i % used];
        int64_t stored = first + used < vectors ? most : count - first * VEC_LANES;
        store_first_bytes(to + first * VEC_LANES * ELEMENT_BYTES, round_in_order(block),
                          stored * ELEMENT_BYTES, most * ELEMENT_BYTES);
    }
}

INLINE char *address_in(const struct tensor *tensor, int64_t pixel, int64_t channel)
{
    return tensor->data + pixel * tensor->pixel_step +
           channel * (tensor->narrow ? ELEMENT_BYTES : (int64_t)sizeof(float));
}

/* `count` channels of a tensor of either type, 0 < count <= VEC_LANES. */
INLINE vec load_from(const struct tensor *tensor, int64_t pixel, int64_t channel, int64_t count)
{
    const char *from = address_in(tensor, pixel, channel);
    return tensor->narrow ? load_narrow(from, count) : vec_load_upto((const float *)from, count);
}

#endif
