"""The convolutions that the tests run, and a slow, obvious reference for them."""

from typing import NamedTuple

import numpy as np

from cudnn_ctypes import Convolution, DeviceArray
from tests.closeness import assert_close


class Case(NamedTuple):
    x: tuple
    w: tuple
    pad: object = 0
    stride: object = 1
    dilation: object = 1
    groups: int = 1

    @property
    def settings(self):
        return {name: getattr(self, name) for name in ("pad", "stride", "dilation", "groups")}

    def on(self, handle, dtype=np.float32, **options):
        return Convolution(handle, self.x, self.w, dtype, **self.settings, **options)


CASES = {
    "caffe": Case((2, 3, 6, 4), (4, 3, 3, 3), stride=2),
    "caffe-groups": Case((2, 3, 6, 4), (3, 1, 3, 3), stride=2, groups=3),
    "uneven": Case((3, 6, 9, 7), (10, 3, 3, 2), (2, 1), (2, 3), (2, 1), groups=2),
    "pointwise": Case((2, 16, 5, 5), (8, 16, 1, 1)),
    "tensor-core-sized": Case((4, 64, 4, 4), (64, 64, 2, 2), pad=1),
    "depthwise": Case((2, 14, 5, 5), (14, 1, 3, 3), pad=1, groups=14),
    "one-pixel": Case((1, 1, 1, 1), (1, 1, 1, 1)),
    "1d": Case((2, 4, 11), (6, 2, 3), pad=1, stride=2, dilation=2, groups=2),
    "3d": Case((2, 4, 5, 6, 4), (6, 2, 2, 3, 3), (0, 1, 1), (1, 2, 1), groups=2),
}

VARIANTS = {
    "graph": {},
    "legacy": {"api": "legacy"},
    "streams": {"api": "legacy", "grouping": "streams"},
}


def reference(case, x, w, bias, dy):
    """y, dx, dw and db in float64, one output pixel and filter tap at a time."""
    axes = x.ndim - 2
    pad, stride, dilation = (
        np.broadcast_to(v, axes) for v in (case.pad, case.stride, case.dilation)
    )
    x, w, dy = (array.astype(float) for array in (x, w, dy))
    y, dx, dw = np.zeros(dy.shape), np.zeros(x.shape), np.zeros(w.shape)
    # Each filter's channels, as indices into the input's.
    channels = np.arange(x.shape[1]).reshape(case.groups, -1).repeat(len(w) // case.groups, axis=0)
    for pixel in np.ndindex(y.shape[2:]):
        for tap in np.ndindex(w.shape[2:]):
            source = pixel * stride + tap * dilation - pad
            if (source >= 0).all() and (source < x.shape[2:]).all():
                inputs, gradient = x[(..., *source)][:, channels], dy[(..., *pixel)][..., None]
                y[(..., *pixel)] += (inputs * w[(..., *tap)]).sum(2)
                dw[(..., *tap)] += (inputs * gradient).sum(0)
                np.add.at(dx[(..., *source)], (slice(None), channels), gradient * w[(..., *tap)])
    y += bias.reshape(-1, *[1] * axes)
    return {"y": y, "dx": dx, "dw": dw, "db": dy.swapaxes(0, 1).reshape(len(w), -1).sum(1)}


def assert_exact_to(actual, expected, dtype):
    """Within 1e-5 (float32) of the largest value: above any summation order, far below TF32."""
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    assert_close(actual, expected, tolerance)


class Run:
    """Random operands of a case on the device, with results that start as `initial`."""

    def __init__(self, handle, case, dtype=np.float32, initial=np.nan, **options):
        self.convolution, self.stream, self.dtype = (
            case.on(handle, dtype, **options),
            handle.stream,
            dtype,
        )
        random = np.random.default_rng(0)
        shapes = {"x": case.x, "w": case.w, "bias": case.w[:1], "dy": self.convolution.output_shape}
        host = {name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
        self.expected = reference(case, **host)
        host |= {
            name: np.full(value.shape, initial, dtype) for name, value in self.expected.items()
        }
        self.__dict__.update({name: DeviceArray.from_numpy(value) for name, value in host.items()})

    def bind(self, accumulate=False):
        gradients = {"x": self.x, "w": self.w, "dx": self.dx, "dw": self.dw, "db": self.db}
        return [
            self.convolution.bind_forward(self.x, self.w, self.y, self.bias, accumulate=accumulate),
            self.convolution.bind_backward(
                self.dy, **gradients, accumulate_data=accumulate, accumulate_parameters=accumulate
            ),
        ]

    def results(self):
        """Waits for the caller's stream only, so a missing join is not hidden."""
        return {name: getattr(self, name).to_numpy(self.stream) for name in self.expected}

    def check(self, calls=None, offset=0):
        for call in calls or self.bind():
            call()
        for name, actual in self.results().items():
            assert_exact_to(actual, self.expected[name] + offset, self.dtype)
