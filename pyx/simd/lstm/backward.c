/* A panel holds four vectors of units. A step first finishes the product of the step after it. */
#include "simd/lstm/cell.h"

static void pack_task(const void *arguments, int64_t panel, UNUSED void *scratch)
{
    const struct lstm_job *job = arguments;
    const int64_t depth = GATES * job->width, unit = panel * PANEL_WIDTH;
    for (int64_t k = 0; k < depth; k++)
        memcpy(job->packed + (panel * depth + k) * PANEL_WIDTH,
               job->weights + k * job->width + unit,
               min64(PANEL_WIDTH, job->width - unit) * sizeof(float));
}

int KERNEL(pack_for_backward)(const struct lstm_job *job)
{
    return parallel_for(pack_task, job, ceil_div(job->width, PANEL_WIDTH), 0);
}

/* `from_later` is the part of dh that comes through the next step. */
INLINE void retreat(const struct lstm_job *job, int64_t t, int64_t stream, int64_t unit,
                    vec from_later)
{
    const int64_t width = job->width, left = width - unit, row = t * job->streams + stream;
    const float cont = job->cont[row];
    float *carried = job->diff + (job->streams + stream) * width + unit;
    vec z[GATES];
    UNROLL for (int gate = 0; gate < GATES; gate++)
        z[gate] = vec_load_upto(job->z + (row * GATES + gate) * width + unit, left);
    const struct gates gates = open_gates(z);
    vec previous = vec_load_upto(state_at(job, t, 1, stream) + unit, left);
    vec tanh_c = squash(vec_load_upto(state_at(job, t + 1, 1, stream) + unit, left));
    vec dh = from_later + vec_load_upto(job->dy + row * width + unit, left);
    vec dc = vec_load_upto(carried, left) + dh * gates.o * (1 - tanh_c * tanh_c);
    vec d_previous = dc * cont * gates.f;
    const vec limit = vec_splat(job->limit), dz[GATES] = {
        dc * gates.g * gates.i * (1 - gates.i),
        d_previous * previous * (1 - gates.f),
        dh * tanh_c * gates.o * (1 - gates.o),
        dc * gates.i * (1 - gates.g * gates.g),
    };
    UNROLL for (int gate = 0; gate < GATES; gate++)
        vec_store_upto(job->dz + (row * GATES + gate) * width + unit,
                       vec_min(limit, vec_max(-limit, dz[gate])), left);
    vec_store_upto(carried, d_previous, left);
    vec_store_upto(job->fed_back + row * width + unit,
                   cont * vec_load_upto(state_at(job, t, 0, stream) + unit, left), left);
}

/* Step -1 only finishes the product of step 0, which gives the diff of the first h. */
INLINE void finish_stream(const struct lstm_job *job, int64_t t, int64_t stream, int64_t panel,
                          const vec products[GATES])
{
    for (int v = 0; v < GATES && (panel * GATES + v) * VEC_LANES < job->width; v++) {
        const int64_t unit = (panel * GATES + v) * VEC_LANES, left = job->width - unit;
        float *outer = job->diff + stream * job->width + unit;
        vec dh = t + 1 == job->steps ? vec_load_upto(outer, left)
                                     : job->cont[(t + 1) * job->streams + stream] * products[v];
        if (t < 0)
            vec_store_upto(outer, dh, left);
        else
            retreat(job, t, stream, unit, dh);
    }
}

static void backward_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct time_step *step = arguments;
    const struct lstm_job job = *step->job;
    const struct share share = share_of(step, task);
    const int64_t depth = GATES * job.width, later_row = (step->t + 1) * job.streams + share.stream;
    vec products[TASK_STREAMS][GATES];
    for (int64_t panel = share.panel; panel < share.panel_stop; panel++) {
        if (step->t + 1 < job.steps)
            multiply_by_panel(share.streams, job.dz + later_row * depth, depth,
                              job.packed + panel * depth * PANEL_WIDTH, products);
        for (int64_t i = 0; i < share.streams; i++)
            finish_stream(&job, step->t, share.stream + i, panel, products[i]);
    }
}

int KERNEL(lstm_backward)(const struct lstm_job *job)
{
    struct time_step step = plan_steps(job, ceil_div(job->width, PANEL_WIDTH), GATES * job->width);
    int status = KERNEL_OK;
    for (step.t = job->steps - 1; step.t >= -1; step.t--)
        status |= parallel_for(backward_task, &step, task_count(&step), 0);
    return status;
}
