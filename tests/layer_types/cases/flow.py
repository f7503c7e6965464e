"""FlowNet's layers."""

import itertools
import math

import numpy as np

from tests.layer_types.cases.case import Case, spaced, tabulate
from tests.layer_types.cases.forks import bilinear


def correlation(pad, kernel, reach, stride_1, stride_2, compare=np.multiply):
    def reference(a, b):
        a, b = (np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)]) for x in (a, b))
        radius = reach // stride_2
        shifts = list(itertools.product(range(-radius, radius + 1), repeat=2))

        def element(n, channel, i, j):
            y, x = reach + i * stride_1, reach + j * stride_1
            v, u = (
                start + shift * stride_2
                for start, shift in zip((y, x), shifts[channel], strict=True)
            )
            own = a[n, :, y : y + kernel, x : x + kernel]
            return compare(own, b[n, :, v : v + kernel, u : u + kernel]).mean()

        size = [math.ceil((n - 2 * reach - kernel + 1) / stride_1) for n in a.shape[2:]]
        return tabulate((len(a), len(shifts), *size), element)

    return reference


def tent(d):
    return max(1 - abs(d), 0)


def keys(d):
    d = abs(d)
    return 1.5 * d**3 - 2.5 * d**2 + 1 if d <= 1 else (d < 2) * (2 - 4 * d + 2.5 * d**2 - d**3 / 2)


def resample(height, width, kernel=tent, antialias=True):
    def reference(x, *_):
        fy, fx = x.shape[2] / height, x.shape[3] / width
        sy, sx = (fy, fx) if antialias and max(fy, fx) > 1 else (1, 1)

        def element(n, c, i, j):
            y0, x0 = i * fy + fx / 2 - 0.5, j * fx + fy / 2 - 0.5
            weights = tabulate(
                x.shape[2:], lambda h, w: kernel((h - y0) / sy) * kernel((w - x0) / sx)
            )
            return (weights * x[n, c]).sum() / weights.sum() if weights.any() else 0

        return tabulate((*x.shape[:2], height, width), element)

    return reference


def warp(x, flow):
    def element(n, c, i, j):
        row, column = i + flow[n, 1, i, j], j + flow[n, 0, i, j]
        if not (0 <= row < x.shape[2] and 0 <= column < x.shape[3]):
            return 0
        values = [np.interp(column, range(x.shape[3]), line) for line in x[n, c]]
        return np.interp(row, range(x.shape[2]), values)

    return tabulate(x.shape, element)


def accum(height, width, count):
    return lambda *xs: np.concatenate([bilinear(height, width)(x) for x in xs[:count]], axis=1)


def case(type, settings, bottoms, reference, **options):
    block = f"{type.lower()}_param {{ {settings} }}"
    return Case(type, block, bottoms, reference, **options)


MAP, SMALL, TALL = (1, 2, 3, 5), (2, 1, 2, 3), (2, 2, 3, 1)

CASES = [
    case(
        "Correlation",
        "pad: 1 kernel_size: 1 max_displacement: 1",
        [(2, 2, 1, 2)] * 2,
        correlation(1, 1, 1, 1, 1),
    ),
    case(
        "Correlation",
        "pad: 3 kernel_size: 3 max_displacement: 3 stride_1: 2 stride_2: 2",
        [(1, 1, 3, 6)] * 2,
        correlation(3, 3, 3, 2, 2),
    ),
    case(
        "Correlation",
        "kernel_size: 1 max_displacement: 1 correlation_type: SUBTRACT",
        [spaced(1, 2, 3, 3), spaced(1, 2, 3, 3, offset=0.05)],
        correlation(0, 1, 1, 1, 1, lambda a, b: abs(a - b)),
    ),
    case("Resample", "height: 2 width: 2", [MAP], resample(2, 2)),
    case("Resample", "height: 8 width: 2", [MAP], resample(8, 2)),
    case("Resample", "height: 2 width: 3 antialias: false", [MAP], resample(2, 3, tent, False)),
    case("Resample", "type: CUBIC", [MAP, (1, 1, 4, 7)], resample(4, 7, keys)),
    case("Resample", "type: CUBIC height: 2 width: 3", [MAP], resample(2, 3, keys)),
    case("Resample", "type: NEAREST factor: 2", [SMALL], lambda x: x.repeat(2, 2).repeat(2, 3)),
    Case("FlowWarp", "", [(2, 2, 2, 3), spaced(2, 2, 2, 3)], warp),
    Case("ChannelNorm", "", [(2, 3, 1, 2)], lambda x: np.linalg.norm(x, axis=1, keepdims=True)),
    case("Accum", "", [SMALL, TALL], accum(3, 3, 2)),
    case("Accum", "size_divisible_by: 4", [SMALL], accum(4, 4, 1)),
    case("Accum", "top_height: 9 top_width: 3", [SMALL], accum(2, 3, 1)),
    case("Accum", "have_reference: true", [SMALL, TALL, (1, 1, 1, 4)], accum(1, 4, 2)),
    Case(
        "DataAugmentation",
        "augmentation_param { recompute_mean: 9 mean_per_pixel: false crop_width: 5 }",
        [MAP],
        lambda x, count, image, mean: x - mean,
    ),
]
