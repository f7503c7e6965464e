import math

import numpy as np

from tests.layer_types.cases.case import Case, tabulate

SHAPE = (2, 3, 2, 3)
EPS = 2**-10  # Exact in the float32 field, as all settings in these tables are.
BATCH_NORM = f"batch_norm_param {{ eps: {EPS} }}"


def by_batch(x, *statistics):
    def element(*at):
        channel = x[:, at[1]] if x.ndim > 1 else x
        return (x[at] - channel.mean()) / math.sqrt(channel.var() + EPS)

    return tabulate(x.shape, element)


def by_stored(x, means, variances, weight):
    mean, variance = means / weight, variances / weight
    return tabulate(x.shape, lambda *at: (x[at] - mean[at[1]]) / math.sqrt(variance[at[1]] + EPS))


def mvn(leading, eps):
    """Statistics over all but the `leading` axes; no eps means no division."""

    def reference(x):
        x = x.reshape(x.shape + (1,) * (4 - x.ndim))

        def element(*at):
            group = x[at[:leading]]
            return (x[at] - group.mean()) / (1 if eps is None else group.std() + eps)

        return tabulate(x.shape, element)

    return reference


def near(centre, size):
    return slice(max(centre - size // 2, 0), centre + size // 2 + 1)


def lrn(size, alpha=1, beta=0.75, k=1, within=False):
    def reference(x):
        def element(n, c, h, w):
            window = x[n, c, near(h, size), near(w, size)] if within else x[n, near(c, size), h, w]
            return x[n, c, h, w] / (k + alpha * (window**2).sum() / size**window.ndim) ** beta

        return tabulate(x.shape, element)

    return reference


def softmax(axis):
    return lambda x: np.exp(x) / np.exp(x).sum(axis, keepdims=True)


CASES = [
    Case("BatchNorm", BATCH_NORM, [SHAPE], by_batch),
    Case("BatchNorm", BATCH_NORM, [(9, 3)], by_batch),
    Case("BatchNorm", BATCH_NORM, [(9,)], by_batch),
    Case("BatchNorm", BATCH_NORM, [SHAPE], by_stored, phase="TEST", param_range=(0.5, 2)),
    Case(
        "BatchNorm",
        f"batch_norm_param {{ eps: {EPS} use_global_stats: true }}",
        [(2, 3, 4)],
        by_stored,
        param_range=(0.5, 2),
    ),
    Case("MVN", f"mvn_param {{ eps: {EPS} }}", [(2, 2, 3, 4)], mvn(2, EPS)),
    Case("MVN", "mvn_param { eps: 0.5 across_channels: true }", [SHAPE], mvn(1, 0.5)),
    Case("MVN", "mvn_param { normalize_variance: false }", [(2, 3, 4)], mvn(2, None)),
    Case("LRN", "", [(2, 7, 2, 2)], lrn(5)),
    Case("LRN", "lrn_param { local_size: 3 alpha: 2 beta: 0.5 k: 3 }", [SHAPE], lrn(3, 2, 0.5, 3)),
    Case("LRN", "lrn_param { local_size: 15 }", [SHAPE], lrn(15)),
    Case(
        "LRN",
        "lrn_param { local_size: 3 k: 9 norm_region: WITHIN_CHANNEL }",
        [(1, 2, 4, 5)],
        lrn(3, within=True),
    ),
    Case("Softmax", "", [(3, 5)], softmax(1)),
    Case("Softmax", "", [SHAPE], softmax(1)),
    Case("Softmax", "softmax_param { axis: -2 }", [SHAPE], softmax(2)),
]
