/* A panel holds the four gates of one vector of units. */
#include "simd/layout/transpose.h"
#include "simd/lstm/cell.h"

static void pack_task(const void *arguments, int64_t panel, UNUSED void *scratch)
{
    const struct lstm_job *job = arguments;
    const int64_t width = job->width, unit = panel * VEC_LANES;
    for (int gate = 0; gate < GATES; gate++)
        transpose_block((struct block){
            .from = job->weights + (gate * width + unit) * width,
            .to = job->packed + panel * width * PANEL_WIDTH + gate * VEC_LANES,
            .rows = min64(VEC_LANES, width - unit),
            .columns = width,
            .from_stride = width,
            .to_stride = PANEL_WIDTH,
        });
}

int KERNEL(pack_for_forward)(const struct lstm_job *job)
{
    return parallel_for(pack_task, job, ceil_div(job->width, VEC_LANES), 0);
}

INLINE void advance(const struct lstm_job *job, int64_t t, int64_t stream, int64_t unit,
                    const vec fed_back[GATES])
{
    const int64_t left = job->width - unit, first = stream * GATES * job->width + unit;
    const float cont = job->cont[t * job->streams + stream];
    vec z[GATES];
    UNROLL for (int gate = 0; gate < GATES; gate++) {
        const int64_t at = first + gate * job->width;
        float *stored = job->z + t * job->streams * GATES * job->width + at;
        z[gate] = vec_load_upto(stored, left) + cont * fed_back[gate];
        if (job->constant)
            z[gate] += vec_load_upto(job->constant + at, left);
        vec_store_upto(stored, z[gate], left);
    }
    const struct gates gates = open_gates(z);
    vec previous = vec_load_upto(state_at(job, t, 1, stream) + unit, left);
    vec c = cont * gates.f * previous + gates.i * gates.g;
    vec_store_upto(state_at(job, t + 1, 1, stream) + unit, c, left);
    vec_store_upto(state_at(job, t + 1, 0, stream) + unit, gates.o * squash(c), left);
}

static void forward_task(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct time_step *step = arguments;
    const struct lstm_job job = *step->job;
    const struct share share = share_of(step, task);
    vec products[TASK_STREAMS][GATES];
    for (int64_t panel = share.panel; panel < share.panel_stop; panel++) {
        multiply_by_panel(share.streams, state_at(&job, step->t, 0, share.stream), job.width,
                          job.packed + panel * job.width * PANEL_WIDTH, products);
        for (int64_t i = 0; i < share.streams; i++)
            advance(&job, step->t, share.stream + i, panel * VEC_LANES, products[i]);
    }
}

int KERNEL(lstm_forward)(const struct lstm_job *job)
{
    struct time_step step = plan_steps(job, ceil_div(job->width, VEC_LANES), job->width);
    int status = KERNEL_OK;
    for (step.t = 0; step.t < job->steps; step.t++)
        status |= parallel_for(forward_task, &step, task_count(&step), 0);
    return status;
}
