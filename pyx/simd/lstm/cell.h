/* What both directions share. A panel of packed weights is four vectors wide. A task multiplies
 * some streams by some panels, and works out those cells while their sums are at hand. */
#ifndef CAFFELITE_LSTM_CELL_H
#define CAFFELITE_LSTM_CELL_H

#include "simd/lstm/lstm.h"
#include "simd/vector_math.h"

enum {
    PANEL_WIDTH = GATES * VEC_LANES,
    TILE_STREAMS = VEC_REGISTERS == 32 ? 6 : 3,
    TASK_STREAMS = 4 * TILE_STREAMS,
    TASK_WORK = 1 << 15, /* Multiplications that are worth a task. */
};

struct gates {
    vec i, f, o, g;
};

INLINE vec logistic(vec x) { return 1 / (1 + vec_exp(-x)); }

/* tanh. Near 0 the subtraction would lose digits, and Taylor's series needs few terms. */
INLINE vec squash(vec x)
{
    const vec square = x * x;
    vec series = ((square * (62.0f / 2835) - 17.0f / 315) * square + 2.0f / 15) * square - 1.0f / 3;
    return vec_select(square < 1.0f / 16, series * square * x + x, 2 * logistic(2 * x) - 1);
}

INLINE struct gates open_gates(const vec z[GATES])
{
    return (struct gates){logistic(z[0]), logistic(z[1]), logistic(z[2]), squash(z[3])};
}

/* Where h (part 0) or c (part 1) of a stream lies before step `t`. */
INLINE float *state_at(const struct lstm_job *job, int64_t t, int part, int64_t stream)
{
    return job->states + ((2 * t + part) * job->streams + stream) * job->width;
}

INLINE void multiply_rows(int rows, const float *left, int64_t depth, const float *panel,
                          vec products[][GATES])
{
    vec sums[TILE_STREAMS][GATES] = {0};
    for (int64_t k = 0; k < depth; k++, panel += PANEL_WIDTH)
        UNROLL for (int v = 0; v < GATES; v++) {
            vec weights = vec_load(panel + v * VEC_LANES);
            UNROLL for (int r = 0; r < rows; r++) sums[r][v] += left[r * depth + k] * weights;
        }
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < GATES; v++) products[r][v] = sums[r][v];
}

/* products = left (rows, depth) times a panel, for up to TASK_STREAMS rows. */
static void multiply_by_panel(int64_t rows, const float *left, int64_t depth, const float *panel,
                              vec products[][GATES])
{
    int64_t r = 0;
    for (; r + TILE_STREAMS <= rows; r += TILE_STREAMS)
        multiply_rows(TILE_STREAMS, left + r * depth, depth, panel, products + r);
    for (; r + 2 <= rows; r += 2)
        multiply_rows(2, left + r * depth, depth, panel, products + r);
    if (r < rows)
        multiply_rows(1, left + r * depth, depth, panel, products + r);
}

/* One step in time. A thread gets the same panels in each, so they stay in its cache. */
struct time_step {
    const struct lstm_job *job;
    int64_t t, panels, panels_per_task, stream_parts;
};

static inline struct time_step plan_steps(const struct lstm_job *job, int64_t panels, int64_t depth)
{
    int64_t panel_work = min64(job->streams, TASK_STREAMS) * depth * PANEL_WIDTH;
    return (struct time_step){job, 0, panels, ceil_div(TASK_WORK, panel_work),
                              ceil_div(job->streams, TASK_STREAMS)};
}

static inline int64_t task_count(const struct time_step *step)
{
    return ceil_div(step->panels, step->panels_per_task) * step->stream_parts;
}

struct share {
    int64_t panel, panel_stop, stream, streams;
};

static inline struct share share_of(const struct time_step *step, int64_t task)
{
    int64_t panel = task / step->stream_parts * step->panels_per_task;
    int64_t stream = task % step->stream_parts * TASK_STREAMS;
    return (struct share){panel, min64(panel + step->panels_per_task, step->panels), stream,
                          min64(TASK_STREAMS, step->job->streams - stream)};
}

#endif
