#include "simd/convolution/epilogue.h"

#include "simd/formula/evaluate.h"

_Static_assert(TILE_ROWS * PANEL_VECTORS <= FORMULA_VECTORS, "a formula takes a whole tile");

void KERNEL(finish_formula)(vec sums[], int vectors, const struct forward_job *job,
                            const struct destination *to)
{
    const struct epilogue *epilogue = &job->epilogue;
    const struct image *residual = &epilogue->residual, *output = &job->correlation.output;
    for (int v = 0; v < vectors && (epilogue->scale || residual->data); v++) {
        int64_t channel = to->channel + v * VEC_LANES, left = to->columns - v * VEC_LANES;
        vec scale = epilogue->scale ? vec_load_upto(epilogue->scale + channel, left) : vec_splat(1);
        vec shift = epilogue->scale ? vec_load_upto(epilogue->shift + channel, left) : vec_zero();
        for (int r = 0; r < to->rows; r++) {
            vec *sum = sums + r * vectors + v;
            *sum = *sum * scale + shift;
            if (residual->data)
                *sum += vec_load_upto(residual->data + to->pixels[r] * residual->stride + channel,
                                      left);
        }
    }
    evaluate_formula(epilogue->formula, (const vec *[]){sums, sums}, sums, to->rows * vectors);
    float *first = output->data + channel_offset(epilogue, to->channel);
    for (int r = 0; r < to->rows; r++)
        for (int v = 0; v < vectors; v++)
            vec_store_upto(first + to->pixels[r] * output->stride + v * VEC_LANES,
                           sums[r * vectors + v], to->columns - v * VEC_LANES);
}

void KERNEL(apply_formula_in_place)(const struct forward_job *job, int64_t pixels)
{
    vec *values = (vec *)job->correlation.output.data;
    int64_t left = pixels * job->correlation.output.stride / VEC_LANES;
    for (; left > 0; left -= FORMULA_VECTORS, values += FORMULA_VECTORS)
        evaluate_formula(job->epilogue.formula, (const vec *[]){values, values}, values,
                         min64(left, FORMULA_VECTORS));
}

static void finish_pixels(const struct forward_job *job, struct range pixels)
{
    const struct image *output = &job->correlation.output;
    for (int64_t done = 0; done < pixels.count; done += TILE_ROWS) {
        int64_t targets[TILE_ROWS], rows = min64(TILE_ROWS, pixels.count - done);
        UNROLL for (int r = 0; r < TILE_ROWS; r++)
            targets[r] = pixels.first + done + min64(r, rows - 1);
        for (int64_t c = 0, left = output->channels; left > 0; c += VEC_LANES, left -= VEC_LANES) {
            tile_sums sums;
            UNROLL for (int r = 0; r < TILE_ROWS; r++)
                sums[r][0] = vec_load_upto(output->data + targets[r] * output->stride + c, left);
            finish_tile(TILE_ROWS, 1, sums, job, (struct destination){targets, rows, c, left});
        }
    }
}

static const float *repeat(const float *values, int64_t count, float *room)
{
    for (int64_t lane = 0; values && lane < VEC_LANES; lane++)
        memcpy(room + lane * count, values, count * sizeof(float));
    return values ? room : NULL;
}

static struct image joined(struct image image, int64_t first_pixel)
{
    int64_t channels = image.channels * VEC_LANES;
    float *data = image.data ? image.data + first_pixel * image.stride : NULL;
    return (struct image){.data = data, .channels = channels, .stride = channels};
}

/* Takes VEC_LANES pixels as one, whose channels fill whole vectors. Returns how many it did. */
static int64_t finish_joined_pixels(const struct forward_job *job, struct range pixels)
{
    const struct epilogue *epilogue = &job->epilogue;
    int64_t channels = job->correlation.output.channels;
    float room[3][VEC_LANES * VEC_LANES];
    struct forward_job wide = *job;
    wide.correlation.output = joined(job->correlation.output, pixels.first);
    wide.epilogue.residual = joined(epilogue->residual, pixels.first);
    wide.epilogue.scale = repeat(epilogue->scale, channels, room[0]);
    wide.epilogue.shift = repeat(epilogue->shift, channels, room[1]);
    wide.epilogue.slope = repeat(epilogue->slope, channels, room[2]);
    finish_pixels(&wide, (struct range){0, pixels.count / VEC_LANES});
    return pixels.count / VEC_LANES * VEC_LANES;
}

void KERNEL(finish_in_place)(const struct forward_job *job, struct range pixels)
{
    const struct epilogue *epilogue = &job->epilogue;
    if (!epilogue->scale && !epilogue->residual.data && epilogue->activation == ACTIVATION_NONE)
        return;
    int64_t channels = job->correlation.output.channels, done = 0;
    if (channels < VEC_LANES && job->correlation.output.stride == channels &&
        (!epilogue->residual.data || epilogue->residual.stride == channels))
        done = finish_joined_pixels(job, pixels);
    finish_pixels(job, (struct range){pixels.first + done, pixels.count - done});
}
