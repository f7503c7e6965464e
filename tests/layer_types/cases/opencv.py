"""The layer types that come from OpenCV's importer."""

import math

import numpy as np

from tests.layer_types.cases.case import Case, fixed, spaced, tabulate, uniform
from tests.layer_types.cases.forks import normalize

SHAPE = (2, 3, 2)
ANY, SMALL, LARGE = spaced(*SHAPE), uniform(-0.7, 0.7, *SHAPE), uniform(1.5, 3, *SHAPE)
WIDE = fixed([[-25.2, -3.4, -2.6, -1.3, -0.2], [0.7, 1.4, 2.7, 3.3, 25.2]])


def each(type, bottom, formula, settings=""):
    block = f"some_param {{ {settings} }}" if settings else ""
    return Case(type, block, [bottom], np.vectorize(formula, otypes=[float]))


def gelu_approximation(x):
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def to_depth(x):
    return np.concatenate([x[:, :, i::2, j::2] for i in range(2) for j in range(2)], axis=1)


def to_space(channel_of):
    def reference(x):
        def element(n, c, h, w):
            return x[n, channel_of(c, h % 2 * 2 + w % 2), h // 2, w // 2]

        return tabulate((len(x), x.shape[1] // 4, x.shape[2] * 2, x.shape[3] * 2), element)

    return reference


def read_at(rows, columns):
    """Bilinear, at these positions."""

    def reference(x, *_):
        def element(n, c, i, j):
            column = [np.interp(columns[j], range(x.shape[3]), line) for line in x[n, c]]
            return np.interp(rows[i], range(x.shape[2]), column)

        return tabulate((*x.shape[:2], len(rows), len(columns)), element)

    return reference


def resize(settings, rows, columns, *others):
    block = f"resize_param {{ {settings} }}"
    return Case("Resize", block, [(2, 1, 2, 3), *others], read_at(rows, columns))


def prelu(x, slopes):
    return np.where(x > 0, x, x * slopes[:, None])


CASES = [
    *(each(name, SMALL, getattr(math, name.lower())) for name in ("Acos", "Asin", "Atanh", "Tan")),
    *(
        each(name, ANY, getattr(math, name.lower()))
        for name in ("Asinh", "Atan", "Cos", "Cosh", "Erf", "Sin", "Sinh")
    ),
    each("Acosh", LARGE, math.acosh),
    each("Sqrt", LARGE, math.sqrt),
    each("Reciprocal", LARGE, lambda x: 1 / x),
    each("Ceil", WIDE, math.ceil),
    each("Floor", WIDE, math.floor),
    each("Round", WIDE, round),
    each("Not", WIDE, lambda x: math.floor(1 - x)),
    each("Sign", WIDE, lambda x: math.copysign(1, x)),
    each("Celu", WIDE, lambda x: max(x, 0) + min(2 * math.expm1(x / 2), 0), "alpha: 2"),
    each("Selu", ANY, lambda x: 3 * (x if x > 0 else 2 * math.expm1(x)), "alpha: 2 gamma: 3"),
    each("Gelu", WIDE, lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    each("GeluApproximation", WIDE, gelu_approximation),
    each("HardSigmoid", WIDE, lambda x: min(max(x / 5 + 0.5, 0), 1)),
    each("HardSigmoid", WIDE, lambda x: min(max(0.25 + x, 0), 1), "alpha: 1 beta: 0.25f"),
    each("HardSwish", WIDE, lambda x: x * min(max(x + 3, 0), 6) / 6),
    each("Mish", WIDE, lambda x: x * math.tanh(math.log1p(math.exp(x)))),
    each("Shrink", WIDE, lambda x: (x - math.copysign(2, x)) * (abs(x) > 1), "bias: 2 lambd: 1"),
    each("Softplus", WIDE, lambda x: math.log1p(math.exp(x))),
    each("Softsign", ANY, lambda x: x / (1 + abs(x))),
    each("ThresholdedRelu", WIDE, lambda x: x * (x > 1)),
    each("Identity", ANY, lambda x: x),
    Case("SoftMax", "", [(2, 3)], lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    Case("ChannelsPReLU", "", [ANY], prelu),
    Case("NormalizeBBox", "", [(1, 3, 2)], normalize(across_spatial=True)),
    Case("SpaceToDepth", "a_param { blocksize: 2 }", [(2, 2, 2, 4)], to_depth),
    Case(
        "DepthToSpace", "a_param { blocksize: 2 }", [(2, 8, 1, 2)], to_space(lambda c, k: 2 * k + c)
    ),
    Case(
        "DepthToSpace",
        "a_param { blocksize: 2 mode: CRD }",
        [(2, 8, 1, 2)],
        to_space(lambda c, k: 4 * c + k),
    ),
    resize("interpolation: nearest zoom_factor: 1.5", [0, 0, 1], [0, 0, 1, 2]),
    resize("interpolation: nearest height: 1 width: 4 align_corners: 1", [0], [0, 1, 1, 2]),
    resize("interpolation: nearest half_pixel_centers: 1", [1], [0, 2], (1, 1, 1, 2)),
    resize("interpolation: bilinear zoom_factor_y: 2 zoom_factor_x: 0.7", [0, 0.5, 1, 1], [0, 1.5]),
    resize("interpolation: bilinear height: 3 width: 2 align_corners: true", [0, 0.5, 1], [0, 2]),
    resize("interpolation: opencv_linear height: 4 width: 2", [0, 0.25, 0.75, 1], [0.25, 1.75]),
]
