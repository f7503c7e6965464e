"""Pooling, activations, LRN and softmax: forward against formulas, backward against differences."""

from functools import partial

import numpy as np
import pytest

from cudnn_ctypes import (
    ActivationDescriptor,
    DeviceArray,
    LRNDescriptor,
    PoolingDescriptor,
    Softmax,
)
from tests.cudnn.cases import assert_exact_to


def pool(reduce, padding, x):
    """Window (3, 2), pad (1, 0), stride 2."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=padding)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), axis=(2, 3))
    return reduce(windows[:, :, ::2, ::2], axis=(4, 5))


def lrn(x):
    sums = [(x[:, max(c - 1, 0) : c + 2] ** 2).sum(1) for c in range(x.shape[1])]
    return x / (2 + 0.6 / 3 * np.stack(sums, 1)) ** 0.75


def softmax(axis, x):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def pooling(mode):
    return partial(PoolingDescriptor, (3, 2), mode, pad=(1, 0), stride=2)


OPERATIONS = {
    "max": (pooling("max"), partial(pool, np.max, -np.inf)),
    "max_deterministic": (pooling("max_deterministic"), partial(pool, np.max, -np.inf)),
    "average_with_padding": (pooling("average_with_padding"), partial(pool, np.mean, 0)),
    "average_without": (pooling("average_without_padding"), partial(pool, np.nanmean, np.nan)),
    "relu": (ActivationDescriptor, lambda x: x * (x > 0)),
    "sigmoid": (partial(ActivationDescriptor, "sigmoid"), lambda x: (1 + np.tanh(x / 2)) / 2),
    "tanh": (partial(ActivationDescriptor, "tanh"), np.tanh),
    "clipped": (partial(ActivationDescriptor, "clipped_relu", 0.5), lambda x: x.clip(0, 0.5)),
    "elu": (partial(ActivationDescriptor, "elu"), lambda x: np.where(x > 0, x, np.exp(x) - 1)),
    "lrn": (partial(LRNDescriptor, 3, 0.6), lrn),
    "softmax": (Softmax, partial(softmax, 1)),
    "softmax_last": (partial(Softmax, -1), partial(softmax, -1)),
    "log_softmax": (partial(Softmax, 0, log=True), lambda x: np.log(softmax(0, x))),
}


def gradient_by_differences(formula, x, dy):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape(
        [((formula(x + h) - formula(x - h)) * dy).sum() / 2e-6 for h in steps], x.shape
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize(("make", "formula"), OPERATIONS.values(), ids=OPERATIONS)
def test_forward_and_backward(handle, make, formula, dtype, accumulate):
    random, operation = np.random.default_rng(0), make()
    x = random.normal(size=(2, 4, 5, 4)).astype(dtype)
    y = formula(x.astype(float))
    dy = random.normal(size=y.shape).astype(dtype)
    initial = 1 if accumulate else np.nan
    on_x, on_y, on_dy, result, dx = (
        DeviceArray.from_numpy(array.astype(dtype))
        for array in (x, y, dy, np.full(y.shape, initial), np.full(x.shape, initial))
    )
    inputs = [on_y] if isinstance(operation, Softmax) else [on_x, on_y]

    operation.forward(handle, on_x, result, accumulate=accumulate)
    operation.backward(handle, *inputs, on_dy, dx, accumulate=accumulate)

    assert_exact_to(result.to_numpy(handle.stream), y + accumulate, dtype)
    expected = gradient_by_differences(formula, x.astype(float), dy) + accumulate
    assert_exact_to(dx.to_numpy(handle.stream), expected, np.float32)  # Differences are the limit.


@pytest.mark.parametrize("name", ["relu", "softmax"])
def test_in_place_on_a_matrix(handle, name):
    make, formula = OPERATIONS[name]
    x = np.random.default_rng(0).normal(size=(3, 7))
    array = DeviceArray.from_numpy(x)
    make().forward(handle, array, array)
    assert_exact_to(array.to_numpy(handle.stream), formula(x), np.float64)


def test_pooling_over_three_axes(handle):
    x, y = np.arange(16.0).reshape(1, 1, 2, 2, 4), DeviceArray((1, 1, 1, 1, 2), float)
    PoolingDescriptor((2, 2, 2)).forward(handle, DeviceArray.from_numpy(x), y)
    assert y.to_numpy(handle.stream).ravel().tolist() == [13, 15]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda h, x: LRNDescriptor().forward(h, x, x), "y must not overlap x"),
        (lambda h, x: PoolingDescriptor(2).forward(h, x, x), r"must have shape \(1, 2, 2, 2\)"),
        (lambda h, x: PoolingDescriptor(5).forward(h, x, x), "reaches over 5 elements"),
        (lambda h, x: Softmax(4).forward(h, x, x), "axis .* from -4 to 3, not 4"),
        (lambda h, x: Softmax().forward(h, x.view(4), x.view(4, byte_offset=4)), "overlap"),
    ],
)
def test_misuse_is_named(handle, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(handle, DeviceArray((1, 2, 4, 4)))
