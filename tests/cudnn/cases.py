"""The convolutions that the tests run, and a slow, obvious reference for them."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cudnn_ctypes import (
    Convolution,
    ConvolutionDescriptor,
    DeviceArray,
    FilterDescriptor,
    TensorDescriptor,
)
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

    def descriptors(self, dtype=np.float32, layout="NCHW"):
        return (
            TensorDescriptor(self.x, dtype, layout=layout),
            FilterDescriptor(self.w, dtype, layout=layout),
            ConvolutionDescriptor(**self.settings),
        )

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

# Layers for which cuDNN offers FFT and Winograd engines.
REAL_SIZES = {
    "lenet-conv1": Case((64, 1, 28, 28), (20, 1, 5, 5)),
    "lenet-conv2": Case((64, 20, 12, 12), (50, 20, 5, 5)),
    "cifar-conv2": Case((100, 32, 16, 16), (32, 32, 5, 5), pad=2),
    "resnet-res3": Case((32, 128, 28, 28), (128, 128, 3, 3), pad=1),
    "alexnet-conv1": Case((64, 3, 227, 227), (96, 3, 11, 11), stride=4),
    "alexnet-conv2": Case((64, 96, 27, 27), (256, 48, 5, 5), pad=2, groups=2),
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


def unfolded_reference(case, x, w, dy):
    """y, dx and dw of a 2-D case in float64, by matrix products: fast enough for real sizes."""
    pad, stride, dilation = (np.broadcast_to(v, 2) for v in (case.pad, case.stride, case.dilation))
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *((p, p) for p in pad)])
    y, dx, dw = np.zeros(dy.shape), np.zeros(padded.shape), np.zeros(w.shape)
    reach = (np.array(w.shape[2:]) - 1) * dilation + 1
    # For each filter's weight and output pixel, the place in a padded image that they meet at.
    windows = sliding_window_view(np.arange(dx[0].size).reshape(dx[0].shape), reach, (1, 2))
    places = windows[:, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    places = places.transpose(0, 3, 4, 1, 2).reshape(case.groups, w[0].size, -1)
    filters = w.astype(float).reshape(case.groups, -1, w[0].size)
    for n, image in enumerate(padded):
        columns, gradient = image.ravel()[places], dy[n].reshape(*filters.shape[:2], -1)
        y[n] = (filters @ columns).reshape(y[n].shape)
        dw += (gradient @ columns.swapaxes(1, 2)).reshape(w.shape)
        shares = filters.swapaxes(1, 2) @ gradient
        dx[n] = np.bincount(places.ravel(), shares.ravel(), image.size).reshape(image.shape)
    rows, columns = (slice(p, p + size) for p, size in zip(pad, x.shape[2:], strict=True))
    return {"y": y, "dx": dx[..., rows, columns], "dw": dw}


# As shares of the largest value. For float32 that is above any summation order and far below TF32.
# The 16-bit types are summed in float32, and may be rounded four times on their way out.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 4 * 2**-11, "bfloat16": 4 * 2**-8}


def assert_exact_to(actual, expected, dtype):
    assert_close(actual.astype(float), expected, TOLERANCES[np.dtype(dtype).name])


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
        self._channel_axis = -1 if options.get("layout") == "NHWC" else 1
        for name, value in host.items():
            stored = np.moveaxis(value, 1, self._channel_axis) if value.ndim > 1 else value
            setattr(self, name, DeviceArray.from_numpy(stored))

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
        stored = {name: getattr(self, name).to_numpy(self.stream) for name in self.expected}
        return {
            name: np.moveaxis(value, self._channel_axis, 1) if value.ndim > 1 else value
            for name, value in stored.items()
        }

    def check(self, calls=None, offset=0):
        for call in calls or self.bind():
            call()
        for name, actual in self.results().items():
            assert_exact_to(actual, self.expected[name] + offset, self.dtype)
