import math

import numpy as np

from tests.layer_types.cases.case import Case, spaced, tabulate, uniform

SHAPE = (2, 3, 2, 3)
SPACED, SMALL, POSITIVE = spaced(*SHAPE), uniform(-1, 1, *SHAPE), uniform(0.5, 2, *SHAPE)
APART = [spaced(*SHAPE, offset=offset) for offset in (0, 0.03, 0.06)]


def each(type_name, settings, function, draw=SPACED, **options):
    return Case(type_name, settings, [draw], np.vectorize(function, otypes=[float]), **options)


def logistic(x):
    return (1 + np.tanh(x / 2)) / 2


def prelu(x, slopes):
    slopes = np.resize(slopes, x.shape[1])
    return tabulate(x.shape, lambda *at: x[at] * (1 if x[at] > 0 else slopes[at[1]]))


def affine(axis):
    def reference(x, scale, bias=None):
        def element(*at):
            within = at[axis : axis + scale.ndim]
            return x[at] * scale[within] + (0 if bias is None else bias[within])

        return tabulate(x.shape, element)

    return reference


def biased(axis):
    return lambda x, bias: affine(axis)(x, np.ones_like(bias), bias)


CASES = [
    each("AbsVal", "", abs),
    each("BNLL", "", lambda x: math.log(1 + math.exp(x))),
    each("Clip", "clip_param { min: -0.5 max: 1 }", lambda x: sorted([-0.5, x, 1])[1]),
    each("ELU", "", lambda x: x if x > 0 else math.exp(x) - 1),
    each("ELU", "elu_param { alpha: 0.5 }", lambda x: x if x > 0 else (math.exp(x) - 1) / 2),
    each("ELU", "elu_param { alpha: -2 }", lambda x: x if x > 0 else 2 - 2 * math.exp(x)),
    each("Exp", "", math.exp),
    each("Exp", "exp_param { base: 2 scale: 3 shift: 1 }", lambda x: 2 ** (1 + 3 * x), SMALL),
    each("Log", "", math.log, POSITIVE),
    each(
        "Log", "log_param { base: 2 scale: 3 shift: 1 }", lambda x: math.log2(1 + 3 * x), POSITIVE
    ),
    each("Power", "power_param { scale: 5 shift: 1 }", lambda x: 1 + 5 * x),
    each("Power", "power_param { power: 2 scale: 0.5 shift: 1 }", lambda x: (1 + x / 2) ** 2),
    each("Power", "power_param { power: -0.5 shift: 1 }", lambda x: (1 + x) ** -0.5, POSITIVE),
    each("Power", "power_param { power: 0 }", lambda x: 1),
    each("Power", "power_param { power: 3 scale: 0 shift: 2 }", lambda x: 8),
    each("ReLU", "", lambda x: max(x, 0)),
    each("ReLU", "relu_param { negative_slope: 0.25 }", lambda x: max(x, x / 4)),
    each("ReLU", "relu_param { negative_slope: -1 }", abs),
    each("Sigmoid", "", logistic),
    each("Swish", "", lambda x: x * logistic(x)),
    each("Swish", "swish_param { beta: 1.5 }", lambda x: x * logistic(1.5 * x)),
    each("TanH", "", math.tanh),
    each("Threshold", "threshold_param { threshold: 0.5 }", lambda x: x > 0.5),
    each("Dropout", "", lambda x: x, phase="TEST"),
    each("Dropout", "dropout_param { dropout_ratio: 0 }", lambda x: x),
    each(
        "Dropout",
        "dropout_param { dropout_ratio: 0.25 scale_train: false }",
        lambda x: 0.75 * x,
        phase="TEST",
    ),
    Case("PReLU", "", [SPACED], prelu),
    Case("PReLU", "", [spaced(4, 5)], prelu),
    Case("PReLU", "prelu_param { channel_shared: true }", [SPACED], prelu),
    Case("Scale", "", [SHAPE], affine(1)),
    Case("Scale", "scale_param { bias_term: true }", [SHAPE], affine(1)),
    Case("Scale", "scale_param { bias_term: true }", [(1, 3, 2, 2)], affine(1)),
    Case("Scale", "scale_param { num_axes: 0 }", [SHAPE], affine(0)),
    Case("Scale", "scale_param { axis: 0 num_axes: -1 }", [SHAPE], affine(0)),
    Case("Scale", "scale_param { axis: -3 num_axes: 2 bias_term: true }", [SHAPE], affine(1)),
    Case("Scale", "scale_param { axis: 0 }", [SHAPE, (2, 3)], affine(0)),
    Case("Scale", "scale_param { axis: 2 bias_term: true }", [SHAPE, (2, 3)], affine(2)),
    Case("Scale", "", [(5,), ()], affine(0)),
    Case("Bias", "", [SHAPE], biased(1)),
    Case("Bias", "bias_param { num_axes: 0 }", [SHAPE], biased(0)),
    Case("Bias", "bias_param { axis: 2 num_axes: -1 }", [SHAPE], biased(2)),
    Case("Bias", "bias_param { axis: 0 }", [SHAPE, SHAPE], biased(0)),
    Case("Eltwise", "", [SHAPE] * 2, lambda a, b: a + b),
    Case("Eltwise", "", [()] * 2, lambda a, b: a + b),
    Case(
        "Eltwise",
        "eltwise_param { coeff: 2 coeff: 1 coeff: -0.5 }",
        [SHAPE] * 3,
        lambda a, b, c: 2 * a + b - c / 2,
    ),
    Case("Eltwise", "eltwise_param { operation: PROD }", [SHAPE] * 3, lambda a, b, c: a * b * c),
    Case("Eltwise", "eltwise_param { operation: MAX }", APART, lambda *x: np.max(x, axis=0)),
]
