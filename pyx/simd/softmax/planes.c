/* Each lane is a position of its own, and the classes follow each other. */
#include "simd/layout/transpose.h"
#include "simd/softmax/softmax.h"
#include "simd/softmax/sums.h"

enum { BLOCK_PIXELS = 8 * VEC_LANES };

/* Some positions of each array of a job. Its classes lie `stride` apart. */
struct planes {
    const float *input, *y;
    float *output;
    int64_t classes, stride;
};

INLINE void forward(struct planes of, int64_t at, int64_t lanes, vec *weights)
{
    const float *x = of.input + at;
    vec largest = vec_splat(-INFINITY);
    for (int64_t c = 0; c < of.classes; c++)
        largest = vec_max(vec_load_upto(x + c * of.stride, lanes), largest);
    struct running_sum sum = {0};
    for (int64_t c = 0; c < of.classes; c++) {
        weights[c] = vec_exp(vec_load_upto(x + c * of.stride, lanes) - largest);
        add_to(&sum, weights[c]);
    }
    for (int64_t c = 0; c < of.classes; c++)
        vec_store_upto(of.output + at + c * of.stride, weights[c] / sum.total, lanes);
}

INLINE void backward(struct planes of, int64_t at, int64_t lanes)
{
    const int64_t stop = at + of.classes * of.stride;
    struct running_sum sum = {0};
    for (int64_t i = at; i < stop; i += of.stride)
        add_to(&sum, vec_load_upto(of.input + i, lanes) * vec_load_upto(of.y + i, lanes));
    for (int64_t i = at; i < stop; i += of.stride) {
        vec dx = vec_load_upto(of.y + i, lanes) * (vec_load_upto(of.input + i, lanes) - sum.total);
        vec_store_upto(of.output + i, dx, lanes);
    }
}

/* One copy of the code serves both layouts, so that they give the same bits. */
static __attribute__((noinline)) void run(struct planes of, int64_t positions, vec *weights)
{
    for (int64_t at = 0; at < positions; at += VEC_LANES)
        if (of.y)
            backward(of, at, positions - at);
        else
            forward(of, at, positions - at, weights);
}

static int64_t task_positions(int64_t classes)
{
    return round_up(pixels_per_task(EXP_COST * classes), BLOCK_PIXELS);
}

static void planes_task(const void *arguments, int64_t task, void *scratch)
{
    const struct softmax_planes_job *job = arguments;
    const int64_t size = task_positions(job->classes), inner = job->inner;
    const int64_t stop = min64((task + 1) * size, job->outer * inner);
    for (int64_t position = task * size, count; position < stop; position += count) {
        int64_t at = position / inner * job->classes * inner + position % inner;
        struct planes of = {job->input + at, job->y ? job->y + at : NULL, job->output + at,
                            job->classes, inner};
        count = min64(inner - position % inner, stop - position);
        run(of, count, scratch);
    }
}

int KERNEL(softmax_planes)(const struct softmax_planes_job *job)
{
    int64_t tasks = ceil_div(job->outer * job->inner, task_positions(job->classes));
    return parallel_for(planes_task, job, tasks, job->classes * sizeof(vec));
}

static float *to_planes(const struct image *image, int64_t pixel, int64_t count, float *planes)
{
    const int64_t classes = image->channels;
    transpose_block((struct block){image->data + pixel * image->stride, planes, count, classes,
                                   image->stride, BLOCK_PIXELS});
    return planes;
}

static void pixels_task(const void *arguments, int64_t task, void *scratch)
{
    const struct softmax_job *job = arguments;
    const int64_t classes = job->input.channels, size = task_positions(classes);
    const int64_t stop = min64((task + 1) * size, pixel_count(&job->input));
    float *values = scratch, *spare = values + classes * BLOCK_PIXELS;
    for (int64_t p = task * size; p < stop; p += BLOCK_PIXELS) {
        int64_t count = min64(BLOCK_PIXELS, stop - p);
        const float *y = job->y.data ? to_planes(&job->y, p, count, spare) : NULL;
        to_planes(&job->input, p, count, values);
        run((struct planes){values, y, values, classes, BLOCK_PIXELS}, count, (vec *)spare);
        transpose_block((struct block){values, job->output.data + p * job->output.stride, classes,
                                       count, BLOCK_PIXELS, job->output.stride});
    }
}

int KERNEL(softmax_of_few)(const struct softmax_job *job)
{
    const int64_t classes = job->input.channels;
    int64_t tasks = ceil_div(pixel_count(&job->input), task_positions(classes));
    return parallel_for(pixels_task, job, tasks, 2 * classes * BLOCK_PIXELS * sizeof(float));
}
