"""The layers of the forks for faces, text, edges and video, and of YOLO and NVCaffe."""

import itertools
import math

import numpy as np

from tests.layer_types.cases.case import Case, fixed, labels, spaced, tabulate
from tests.layer_types.cases.forks import REGIONS, batch_statistics, standardized
from tests.layer_types.cases.opencv import to_space

IMAGE = (2, 3, 2, 3)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def darknet_reorg(x):
    """Darknet fills the top in order, reading x as if it were (C / 4, 2 * H, 2 * W)."""
    num, channels, height, width = x.shape
    wide = x.reshape(num, channels // 4, 2 * height, 2 * width)

    def element(n, c, h, w):
        block, plane = divmod(c, channels // 4)
        return wide[n, plane, 2 * h + block // 2, 2 * w + block % 2]

    return tabulate(x.shape, element).reshape(num, 4 * channels, height // 2, width // 2)


def unit_norm(norm, tops=1):
    def reference(x):
        x = x.reshape(*x.shape, *[1] * (4 - x.ndim))
        lengths = np.apply_along_axis(norm, 1, x)[:, None]
        return (x / lengths, lengths)[:tops]

    return reference


def roi_align(samples):
    def positions(low, high, bins, index):
        length = max((high - low) / 2, 1) / bins
        count = samples or math.ceil(length)
        return [low / 2 + (index + (k + 0.5) / count) * length for k in range(count)]

    def reference(x, rois):
        def sample(plane, row, column):
            if not (-1 <= row <= plane.shape[0] and -1 <= column <= plane.shape[1]):
                return 0
            values = [np.interp(column, range(len(line)), line) for line in plane]
            return np.interp(row, range(len(plane)), values)

        def element(r, c, i, j):
            image, x1, y1, x2, y2 = rois[r]
            places = itertools.product(positions(y1, y2, 2, i), positions(x1, x2, 1, j))
            return np.mean([sample(x[int(image), c], *place) for place in places])

        return tabulate((len(rois), x.shape[1], 2, 1), element)

    return reference


def lstm(x, *rest):
    *cont, input_weights, hidden_weights, bias = rest
    h = c = np.zeros((x.shape[1], hidden_weights.shape[1]))
    history = []
    for t, step in enumerate(x):
        h, c = (h * cont[0][t], c * cont[0][t]) if cont else (h, c)
        z = step.reshape(len(step), -1) @ input_weights.T + h @ hidden_weights.T + bias
        i, f, o, g = np.split(z, 4, axis=1)
        c = logistic(f) * c + logistic(i) * np.tanh(g)
        history.append(h := logistic(o) * np.tanh(c))
    return np.array(history)


PATHS = [[1, 1, 0, 1, 2], [0, 2, 2, 0, 0]]


def decoder(settings, *sequences, marks=()):
    padded = [[*sequence, *[-1] * (5 - len(sequence))] for sequence in sequences]
    bottoms = [fixed(np.eye(3)[np.transpose(PATHS)]), *map(fixed, marks)]
    block = f"ctc_decoder_param {{ {settings} }}"
    return Case("CTCGreedyDecoder", block, bottoms, lambda *_: np.reshape(padded, (2, 5, 1, 1)))


def balanced_loss(x, targets):
    total = 0
    for scores, edges in zip(x, targets, strict=True):
        share, p = edges.mean(), logistic(scores)
        total -= np.where(edges, (1 - share) * np.log(p), share * np.log(1 - p)).sum()
    return total / len(x)


def scaled_batch_norm(by_batch):
    def reference(x, mean, variance, unused, scale, bias):
        stored = mean[:, None, None], variance[:, None, None]
        z = standardized(x, *(batch_statistics(x) if by_batch else stored), 0.25)
        return z * scale[:, None, None] + bias[:, None, None]

    return reference


def pooled(reduce, *spans, areas=None, with_mask=False):
    """`spans` has, for each axis, the start and stop of each window within the bottom."""

    def reference(x):
        def window(n, c, *index):
            return x[(n, c, *(slice(*axis[i]) for axis, i in zip(spans, index, strict=True)))]

        def element(*index):
            return reduce(window(*index)) if window(*index).size else 0

        def place(*index):
            return list(x[index[:2]].flat).index(element(*index)) if window(*index).size else -1

        shape = (*x.shape[:2], *map(len, spans))
        y = tabulate(shape, element) / (1 if areas is None else np.array(areas))
        return (y, tabulate(shape, place)) if with_mask else y

    return reference


def pooling(settings, shape, *arguments, **options):
    reference, tops = pooled(*arguments, **options), 1 + options.get("with_mask", 0)
    return Case("Pooling", f"pooling_param {{ {settings} }}", [spaced(*shape)], reference, tops)


SCALE_BIAS = "batch_norm_param { scale_bias: true eps: 0.25 }"
ROI_ALIGN = "roi_align_param {{ pooled_h: 2 pooled_w: 1 spatial_scale: 0.5 {} }}".format

CASES = [
    Case("Reorg", "reorg_param { stride: 2 }", [(2, 4, 2, 4)], darknet_reorg),
    Case(
        "Reorg", "reorg_param { reverse: true }", [(1, 8, 1, 2)], to_space(lambda c, k: 2 * k + c)
    ),
    Case(
        "Transpose",
        "transpose_param { dim: [2, 0, 1] }",
        [(2, 3, 4)],
        lambda x: np.moveaxis(x, 2, 0),
    ),
    Case("Reverse", "", [(3, 2)], lambda x: x[::-1]),
    Case("Reverse", "reverse_param { axis: 2 }", [IMAGE], lambda x: x[:, :, ::-1]),
    Case("Flip", "", [IMAGE], lambda x: x[..., ::-1]),
    Case(
        "Flip",
        "flip_param { flip_height: true flip_width: false }",
        [IMAGE],
        lambda x: x[:, :, ::-1],
    ),
    Case(
        "AutoCrop", "crop_param { offset: 1 }", [IMAGE, (1, 1, 1, 2)], lambda x, _: x[..., 1:, 1:]
    ),
    Case("Normalize", 'fork: "normface"', [(2, 4)], unit_norm(lambda v: math.sqrt(v @ v + 1e-6))),
    Case(
        "Normalize",
        'normalize_param { normalize_type: "L1" bp_norm: true }',
        [spaced(2, 5, 2, offset=0.5)],
        unit_norm(lambda v: abs(v).sum() + 1e-6, tops=2),
        tops=2,
    ),
    Case("ROIAlign", ROI_ALIGN(""), [(2, 2, 3, 4), fixed(REGIONS)], roi_align(0)),
    Case("ROIAlign", ROI_ALIGN("sampling_ratio: 2"), [(2, 1, 3, 4), fixed(REGIONS)], roi_align(2)),
    Case("Lstm", "lstm_param { num_output: 2 }", [(3, 2, 2, 1)], lstm),
    Case("Lstm", "lstm_param { num_output: 1 }", [(4, 1, 2), fixed([0, 1, 0, 1])], lstm),
    Case(
        "ContinuationIndicator",
        "continuation_indicator_param { time_step: 3 batch_size: 2 }",
        [],
        lambda: [[0, 0], [1, 1], [1, 1]],
    ),
    decoder("", [1, 1, 2], [2]),
    decoder("blank_index: -1", [1, 0, 1], [0, 0]),
    decoder("ctc_merge_repeated: false", [1, 1, 1, 2], [2, 2]),
    decoder("", [1, 0], [0, 0], marks=[[[0, 0], [1, 1], [1, 1], [0, 1], [1, 1]]]),
    Case("SigmoidCrossEntropyLoss", 'fork: "hed"', [(3, 1, 5), labels(2, 3, 1, 5)], balanced_loss),
    Case("BatchNorm", SCALE_BIAS, [IMAGE], scaled_batch_norm(True)),
    Case("BatchNorm", SCALE_BIAS, [IMAGE], scaled_batch_norm(False), 1, "TEST", (0.5, 1.5)),
    Case(
        "Upsample",
        "upsample_param { upsample_h: 5 upsample_w: 2 }",
        [(2, 2, 2, 3)],
        lambda x: x[:, :, [0, 0, 0, 1, 1], :2],
    ),
    pooling(
        "kernel_size: [2, 3, 1] stride: [1, 2, 4]",
        (1, 2, 3, 4, 2),
        *(np.max, [(0, 2), (1, 3)], [(0, 3), (2, 4)], [(0, 1), (4, 4)]),
        with_mask=True,
    ),
    pooling(
        "pool: AVE kernel_size: 3 stride: 2 pad: 1",
        (1, 2, 1, 2, 4),
        *(np.sum, [(0, 1)], [(0, 2), (1, 2)], [(0, 2), (1, 4), (3, 4)]),
        areas=3 * np.outer([3, 2], [3, 3, 2]),
    ),
    pooling(
        "pool: AVE global_pooling: true", (2, 1, 2, 3, 2), np.mean, [(0, 2)], [(0, 3)], [(0, 2)]
    ),
    pooling("kernel_size: 2 stride: 2 torch_pooling: true", (2, 2, 5), np.max, [(0, 2), (2, 4)]),
    pooling("global_pooling_h: true", (1, 2, 3, 2), np.max, [(0, 3)], [(0, 1), (1, 2)]),
    pooling(
        "pool: AVE kernel_size: 2 stride: 2 pad: 1 ave_pool_padded_area: false",
        (1, 2, 2, 3),
        *(np.mean, [(0, 1), (1, 2)], [(0, 1), (1, 3)]),
    ),
    pooling(
        "pool: AVE kernel_size: 2 pad_t: 1 pad_l: 0 pad_b: 0 pad_r: 1",
        (1, 2, 2, 2),
        *(np.sum, [(0, 1), (0, 2)], [(0, 2), (1, 2)]),
        areas=4,
    ),
]
