"""The layers of the forks that have a gradient. The box layers have tests of their own."""

import math

import numpy as np

from tests.layer_types.cases.case import Case, fixed, spaced, tabulate

IMAGE = (2, 4, 2, 3)

# Inside the map; with halves to round; reaching over its edges; wholly outside; upside down.
REGIONS = [
    [0, 0, 0, 7, 5],
    [1, 1, 2.5, 5, 5],
    [1, -3, -5, 3, 40],
    [0, 50, 50, 60, 60],
    [0, 6, 4, 2, 2],
]


def normalize(across_spatial, eps=1e-10):
    def reference(x, scale):
        def element(n, c, *pixel):
            summed = x[n] if across_spatial else x[(n, slice(None), *pixel)]
            factor = scale[c] if scale.ndim else scale
            return factor * x[(n, c, *pixel)] / math.sqrt((summed**2).sum() + eps)

        return tabulate(x.shape, element)

    return reference


def shuffle(x):
    return x[:, [0, 3, 1, 4, 2, 5]]


def standardized(x, mean, variance, eps):
    return (x - mean) / np.sqrt(variance + eps)


def batch_statistics(x):
    return x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)


def bn_by_batch(eps):
    return lambda x, scale, shift, *_: scale * standardized(x, *batch_statistics(x), eps) + shift


def bn_by_stored(x, scale, shift, mean, variance):
    return scale * standardized(x, mean, variance, 0.25) + shift


def bilinear(height, width, begin=0, end=0):
    def reference(x, *_):
        x = x[:, :, begin : x.shape[2] - end, begin : x.shape[3] - end]

        def tent(index, new, old):
            position = index * (old - 1) / (new - 1) if new > 1 else 0
            return np.maximum(1 - abs(np.arange(old) - position), 0)

        def element(n, c, h, w):
            return tent(h, height, x.shape[2]) @ x[n, c] @ tent(w, width, x.shape[3])

        return tabulate((*x.shape[:2], height, width), element)

    return reference


def unpool(height, width):
    def reference(x, mask):
        y = np.zeros((*x.shape[:2], height, width))
        for index in np.ndindex(x.shape):
            y[index[:2]].flat[int(mask[index])] = x[index]
        return y

    return reference


def masks(pixels):
    return lambda rng: np.reshape([rng.permutation(pixels)[:6] for _ in range(8)], IMAGE)


def away_from_zero(value):
    return math.copysign(math.floor(abs(value) + 0.5), value)


def cells(start, stop):
    return slice(max(int(start), 0), max(int(stop), 0))


def roi_max(x, rois):
    def span(low, high, bins, index):
        low, high = away_from_zero(low / 2), away_from_zero(high / 2)
        size = max(high - low + 1, 1) / bins
        return cells(low + math.floor(index * size), low + math.ceil((index + 1) * size))

    def element(r, c, i, j):
        image, x1, y1, x2, y2 = rois[r]
        values = x[int(image), c, span(y1, y2, 2, i), span(x1, x2, 4, j)]
        return values.max() if values.size else 0

    return tabulate((len(rois), x.shape[1], 2, 4), element)


def roi_mean_by_position(x, rois):
    def span(low, high, index):
        low, high = away_from_zero(low) / 2, (away_from_zero(high) + 1) / 2
        size = max(high - low, 0.1) / 2
        return cells(math.floor(low + index * size), math.ceil(low + (index + 1) * size))

    def element(r, c, i, j):
        image, x1, y1, x2, y2 = rois[r]
        values = x[int(image), (c * 2 + i) * 2 + j, span(y1, y2, i), span(x1, x2, j)]
        return values.mean() if values.size else 0

    return tabulate((len(rois), 2, 2, 2), element)


def smooth_l1(sigma):
    def f(d):
        return (sigma * d) ** 2 / 2 if abs(d) < 1 / sigma**2 else abs(d) - 0.5 / sigma**2

    def reference(a, b, inside=1, outside=1):
        return (outside * np.vectorize(f)(inside * (a - b))).sum() / len(a)

    return reference


def relu6(slope):
    return lambda x: np.minimum(np.where(x > 0, x, slope * x), 6)


def depthwise(x, weights, bias):
    def element(n, c, h, w):
        return (x[n, c, h : h + 2, w : w + 2] * weights[c, 0]).sum() + bias[c]

    return tabulate((2, 4, 1, 2), element)


AROUND_ZERO_AND_SIX = [fixed([[-7.5, -3.2, -0.3, 0.2], [3, 5.9, 6.1, 9]])]
POSITIVE = (0.5, 1.5)

CASES = [
    Case(
        "Permute", "permute_param { order: [0, 2, 3, 1] }", [IMAGE], lambda x: np.moveaxis(x, 1, 3)
    ),
    Case("Permute", "permute_param { order: 2 }", [IMAGE], lambda x: np.moveaxis(x, 2, 0)),
    Case("Permute", "", [(2, 3)], lambda x: x),
    Case("ShuffleChannel", "shuffle_channel_param { group: 2 }", [(2, 6, 2, 2)], shuffle),
    Case("ShuffleChannel", "shuffle_channel_param { group: 2 }", [(2, 6)], shuffle),
    Case("Normalize", "", [IMAGE], normalize(True)),
    Case("Normalize", "norm_param { channel_shared: false }", [IMAGE], normalize(True)),
    Case(
        "Normalize", "norm_param { across_spatial: false eps: 0.5 }", [IMAGE], normalize(False, 0.5)
    ),
    *(
        Case(
            "Normalize",
            "norm_param { across_spatial: false channel_shared: false }",
            [shape],
            normalize(False),
        )
        for shape in (IMAGE, (2, 5))
    ),
    Case("Axpy", "", [(2, 4, 1, 1), IMAGE, IMAGE], lambda a, x, b: a * x + b),
    Case("Axpy", "", [(2, 4), IMAGE, IMAGE], lambda a, x, b: a[..., None, None] * x + b),
    Case("BN", "bn_param { bn_mode: INFERENCE }", [IMAGE], lambda x, a, b: a * x + b),
    Case("BN", "bn_param { bn_mode: LEARN }", [IMAGE], bn_by_batch(1e-9), phase="TEST"),
    Case("BN", "bn_param { eps: 0.25 }", [IMAGE], bn_by_batch(0.25)),
    Case("BN", "bn_param { eps: 0.25 }", [IMAGE], bn_by_stored, phase="TEST", param_range=POSITIVE),
    Case("BN", "bn_param { eps: 0.25 frozen: true }", [IMAGE], bn_by_stored, param_range=POSITIVE),
    Case("Interp", "interp_param { zoom_factor: 2 height: 9 width: 9 }", [IMAGE], bilinear(3, 5)),
    Case("Interp", "interp_param { shrink_factor: 3 }", [(1, 2, 5, 7)], bilinear(2, 3)),
    Case("Interp", "interp_param { shrink_factor: 2 zoom_factor: 3 }", [IMAGE], bilinear(1, 4)),
    Case(
        "Interp",
        "interp_param { height: 4 width: 2 pad_beg: -1 pad_end: -2 }",
        [(1, 2, 5, 7)],
        bilinear(4, 2, 1, 2),
    ),
    Case("Interp", "", [IMAGE, (1, 1, 3, 4)], bilinear(3, 4)),
    Case("Upsample", "", [IMAGE], lambda x: x),
    Case("Upsample", "upsample_param { scale: 2 }", [IMAGE], lambda x: np.kron(x, np.ones((2, 2)))),
    Case("Upsample", "upsample_param { scale_h: 3 scale_w: 1 }", [IMAGE], lambda x: x.repeat(3, 2)),
    Case("Upsample", "upsample_param { pad_out_w: true }", [IMAGE, masks(20)], unpool(4, 5)),
    Case(
        "Upsample",
        "upsample_param { upsample_h: 3 upsample_w: 4 }",
        [IMAGE, masks(12)],
        unpool(3, 4),
    ),
    Case(
        "ROIPooling",
        "roi_pooling_param { pooled_h: 2 pooled_w: 4 spatial_scale: 0.5 }",
        [spaced(2, 2, 3, 4), fixed(REGIONS)],
        roi_max,
    ),
    Case(
        "PSROIPooling",
        "psroi_pooling_param { output_dim: 2 group_size: 2 spatial_scale: 0.5 }",
        [(2, 8, 3, 4), fixed(REGIONS)],
        roi_mean_by_position,
    ),
    Case("SmoothL1Loss", "", [spaced(3, 8), fixed(np.full((3, 8), 0.5))], smooth_l1(1)),
    Case(
        "SmoothL1Loss",
        "smooth_l1_loss_param { sigma: 0.5 }",
        [spaced(3, 8, offset=4), (3, 8), (3, 8)],
        smooth_l1(0.5),
    ),
    Case("SmoothL1Loss", "smooth_l1_loss_param { sigma: 2 }", [(3, 4)] * 4, smooth_l1(2)),
    Case("ReLU6", "", AROUND_ZERO_AND_SIX, relu6(0)),
    Case("ReLU6", "relu6_param { negative_slope: 0.25 }", AROUND_ZERO_AND_SIX, relu6(0.25)),
    Case("ReLU6", "relu6_param { negative_slope: -1 }", AROUND_ZERO_AND_SIX, relu6(-1)),
    Case(
        "ConvolutionDepthwise",
        "convolution_param { kernel_size: 2 num_output: 1 }",
        [IMAGE],
        depthwise,
    ),
    Case(
        "DepthwiseConvolution",
        "convolution_param { kernel_size: 2 num_output: 4 group: 4 }",
        [IMAGE],
        depthwise,
    ),
]
