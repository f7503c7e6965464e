/* What depthwise convolution shares with its weight gradient. */
#ifndef CAFFELITE_DEPTHWISE_H
#define CAFFELITE_DEPTHWISE_H

#include "simd/convolution/tile.h"

/* With a multiplier, each input channel feeds several outputs. It is repeated for each of them
 * beforehand, so that the kernels find input and output in the same lane. */
static inline int64_t repeated_floats(const struct correlation *c)
{
    return c->input.channels < c->output.channels ? pixel_count(&c->input) * c->output.channels : 0;
}

static void repeat_task(const void *shared, int64_t line, UNUSED void *scratch)
{
    const struct image *from = shared, *to = from + 1;
    int64_t multiplier = to->channels / from->channels;
    float *next = to->data + line * to->width * to->stride;
    for (int64_t pixel = line * from->width; pixel < (line + 1) * from->width; pixel++)
        for (int64_t channel = 0; channel < from->channels; channel++)
            for (int64_t copy = 0; copy < multiplier; copy++)
                *next++ = from->data[pixel * from->stride + channel];
}

/* Replaces the correlation's input, if need be, by one made in `room`. */
static inline int repeat_channels(struct correlation *c, float *room)
{
    if (!repeated_floats(c))
        return KERNEL_OK;
    struct image from = c->input;
    c->input.data = room;
    c->input.channels = c->input.stride = c->output.channels;
    return parallel_for(repeat_task, (struct image[]){from, c->input}, from.num * from.height, 0);
}

#endif
