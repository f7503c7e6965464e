#include <float.h>

#include "simd/roi_pooling/roi_pooling.h"
#include "simd/vector.h"

enum { WIDE = 4 }; /* Vectors at a time, to hide the latency of the maximum. */

struct bin {
    const float *corner;
    int64_t height, width, row_stride, pixel_stride;
};

/* `vectors` vectors of channels from `c` on, of which `left` channels exist. */
INLINE void pool_channels(struct bin bin, int64_t c, int vectors, int64_t left, float *y)
{
    vec best[WIDE];
    UNROLL for (int v = 0; v < vectors; v++) best[v] = vec_splat(-FLT_MAX);
    for (int64_t h = 0; h < bin.height; h++)
        for (int64_t w = 0; w < bin.width; w++) {
            const float *x = bin.corner + h * bin.row_stride + w * bin.pixel_stride + c;
            UNROLL for (int v = 0; v < vectors; v++)
                best[v] = vec_max(vec_load_upto(x + v * VEC_LANES, left), best[v]);
        }
    UNROLL for (int v = 0; v < vectors; v++) vec_store_upto(y + c + v * VEC_LANES, best[v], left);
}

static void pool_bin(struct bin bin, int64_t channels, float *y)
{
    int64_t c = 0;
    for (; c + WIDE * VEC_LANES <= channels; c += WIDE * VEC_LANES)
        pool_channels(bin, c, WIDE, VEC_LANES, y);
    for (; c < channels; c += VEC_LANES)
        pool_channels(bin, c, 1, channels - c, y);
}

/* A task is one row of bins of one region. */
static void pool_row(const void *arguments, int64_t task, UNUSED void *scratch)
{
    const struct roi_job *job = arguments;
    const struct image *x = &job->x, *y = &job->y;
    int64_t region = task / y->height;
    struct span rows = job->rows[task];
    for (int64_t j = 0; j < y->width; j++) {
        struct span columns = job->columns[region * y->width + j];
        float *out = y->data + (task * y->width + j) * y->stride;
        if (rows.stop <= rows.start || columns.stop <= columns.start) {
            memset(out, 0, y->channels * sizeof(float));
            continue;
        }
        int64_t first = (job->images[region] * x->height + rows.start) * x->width + columns.start;
        struct bin bin = {
            .corner = x->data + first * x->stride,
            .height = rows.stop - rows.start,
            .width = columns.stop - columns.start,
            .row_stride = x->width * x->stride,
            .pixel_stride = x->stride,
        };
        pool_bin(bin, y->channels, out);
    }
}

int KERNEL(roi_max)(const struct roi_job *job)
{
    return parallel_for(pool_row, job, job->y.num * job->y.height, 0);
}
