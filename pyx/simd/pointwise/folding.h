/* With few channels, most lanes of a vector would be idle. So a dense image is folded: several of
 * its pixels count as one, and each array with a value per channel is repeated as often. */
#ifndef CAFFELITE_FOLDING_H
#define CAFFELITE_FOLDING_H

#include "simd/bundles.h"
#include "simd/pointwise/pointwise.h"

enum {
    FEW_CHANNELS = BUNDLE * VEC_LANES, /* Fewer than this are folded, */
    FOLDED_CHANNELS = 4 * FEW_CHANNELS, /* to at least this many, */
    MAX_FOLDED_CHANNELS = FEW_CHANNELS * VEC_LANES + FOLDED_CHANNELS,
    MIN_FOLDED_PIXELS = 4, /* if that leaves enough pixels to pay for the repeating. */
    MAX_FOLDED_ARRAYS = 5,
};

struct folding {
    int64_t channels, pixels; /* Of the original, in one folded pixel. */
    int arrays;
    float repeated[MAX_FOLDED_ARRAYS][MAX_FOLDED_CHANNELS];
};

/* Whether to fold a job's images. Any but the first may be absent. */
static inline int start_folding(struct folding *folding, struct image *const images[], int count)
{
    const int64_t channels = images[0]->channels;
    if (channels == 0 || channels >= FEW_CHANNELS)
        return 0;
    for (int i = 0; i < count; i++)
        if (images[i]->data && images[i]->stride != channels)
            return 0;
    int64_t for_whole_vectors = VEC_LANES / min64(channels & -channels, VEC_LANES);
    folding->pixels = round_up(ceil_div(FOLDED_CHANNELS, channels), for_whole_vectors);
    folding->channels = channels;
    folding->arrays = 0;
    return pixel_count(images[0]) >= MIN_FOLDED_PIXELS * folding->pixels;
}

/* Folds each image in place. Pixels that do not fill a folded one are left out. */
static inline void fold_images(const struct folding *folding, struct image *const images[],
                               int count)
{
    const int64_t channels = folding->pixels * folding->channels;
    for (int i = 0; i < count; i++) {
        int64_t width = pixel_count(images[i]) / folding->pixels;
        *images[i] = (struct image){images[i]->data, 1, 1, width, channels, channels};
    }
}

/* Cuts each image down to the pixels that fold_images leaves out. */
static inline void keep_the_rest(const struct folding *folding, struct image *const images[],
                                 int count)
{
    for (int i = 0; i < count; i++) {
        struct image *image = images[i];
        int64_t rest = pixel_count(image) % folding->pixels, first = pixel_count(image) - rest;
        float *data = image->data ? image->data + first * image->stride : NULL;
        *image = (struct image){data, 1, 1, rest, image->channels, image->stride};
    }
}

static inline void fold_array(struct folding *folding, const float **per_channel)
{
    if (!*per_channel)
        return;
    float *repeated = folding->repeated[folding->arrays++];
    const int64_t total = folding->pixels * folding->channels;
    memcpy(repeated, *per_channel, folding->channels * sizeof(float));
    for (int64_t done = folding->channels; done < total; done *= 2)
        memcpy(repeated + done, repeated, min64(done, total - done) * sizeof(float));
    *per_channel = repeated;
}

static inline void fold_activation(struct folding *folding, struct activation *activation)
{
    if (activation->slope_per_channel)
        fold_array(folding, &activation->slopes);
}

#endif
