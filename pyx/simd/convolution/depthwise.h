/* What depthwise convolution shares with its weight gradient. */
#ifndef CAFFELITE_DEPTHWISE_H
#define CAFFELITE_DEPTHWISE_H

#include "simd/convolution/tile.h"

/* Whether each output finds all its inputs in the lanes of its own vector. */
static inline bool lanes_match(const struct correlation *c)
{
    int64_t inputs = c->input.channels / c->groups;
    return c->input.channels == c->output.channels && 8 % inputs == 0;
}

/* Otherwise the input is first rearranged. A pixel then has a section for each of a group's inputs,
 * in which every output has that input in its own place. */
static inline int64_t section_floats(const struct correlation *c)
{
    int64_t inputs = c->input.channels / c->groups;
    return lanes_match(c) ? 0 : pixel_count(&c->input) * inputs * c->output.channels;
}

struct sections_job {
    struct image from, to;
    int64_t groups;
};

static void sections_task(const void *shared, int64_t line, UNUSED void *scratch)
{
    const struct sections_job job = *(const struct sections_job *)shared;
    int64_t inputs = job.from.channels / job.groups, outputs = job.to.channels / job.from.channels;
    for (int64_t pixel = line * job.from.width; pixel < (line + 1) * job.from.width; pixel++)
        for (int64_t input = 0; input < inputs; input++) {
            const float *from = job.from.data + pixel * job.from.stride + input;
            float *section = job.to.data + pixel * job.to.stride + input * job.groups * outputs;
            for (int64_t output = 0; output < outputs; output++)
                for (int64_t group = 0; group < job.groups; group++)
                    section[group * outputs + output] = from[group * inputs];
        }
}

/* Replaces the correlation's input, if need be, by one made in `room`. */
static inline int make_sections(struct correlation *c, float *room)
{
    if (!section_floats(c))
        return KERNEL_OK;
    struct sections_job job = {c->input, c->input, c->groups};
    job.to.data = room;
    job.to.channels = job.to.stride = c->input.channels / c->groups * c->output.channels;
    c->input = job.to;
    return parallel_for(sections_task, &job, job.from.num * job.from.height, 0);
}

#endif
