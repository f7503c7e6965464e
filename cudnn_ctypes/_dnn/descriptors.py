"""Descriptors of tensors, filters and convolutions. They need cuDNN, but no GPU."""

import math
from collections.abc import Sequence
from ctypes import c_int
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cudnn_ctypes import _checks
from cudnn_ctypes._checks import PerAxis, Shape
from cudnn_ctypes._cuda.arrays import packed_strides
from cudnn_ctypes._native.enums import ConvolutionMode, DataType, MathType, TensorFormat
from cudnn_ctypes._native.libraries import cudnn, int_array
from cudnn_ctypes._native.resource import Resource

MAX_RANK = 8
DATA_TYPES = {
    "float32": DataType.FLOAT,
    "float64": DataType.DOUBLE,
    "float16": DataType.HALF,
    "bfloat16": DataType.BFLOAT16,
}
LAYOUTS = {"NCHW": TensorFormat.NCHW, "NHWC": TensorFormat.NHWC}


def data_type(dtype: DTypeLike) -> DataType:
    # numpy has no bfloat16 of its own, so that one goes by name.
    by_name = isinstance(dtype, str) and dtype in DATA_TYPES
    name = dtype if by_name else str(_checks.numpy_dtype(dtype))
    return _checks.look_up("dtype", name, DATA_TYPES)


def dtype_of(code: int) -> np.dtype[Any] | str:
    name = next(name for name, member in DATA_TYPES.items() if member == code)
    return name if code == DataType.BFLOAT16 else np.dtype(name)


def item_size(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


def compute_type(dtype: DTypeLike) -> DataType:
    """The type in which sums are accumulated."""
    return DataType.DOUBLE if data_type(dtype) == DataType.DOUBLE else DataType.FLOAT


def layout_strides(shape: Shape, layout: str) -> Shape:
    """Strides of a dense tensor whose shape is (N, C, ...) whatever the layout."""
    if _checks.look_up("layout", layout, LAYOUTS) == TensorFormat.NCHW:
        return packed_strides(shape)
    batch, *spatial, channel = packed_strides(array_shape(shape, layout))
    return (batch, channel, *spatial)


def array_shape(shape: Shape, layout: str) -> Shape:
    """The axes of (N, C, ...) in the order in which the layout stores them."""
    return shape if layout == "NCHW" else (shape[0], *shape[2:], shape[1])


def span(shape: Shape, strides: Shape) -> int:
    """The number of elements from a tensor's first to its last, gaps included."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def with_height(shape: Shape) -> Shape:
    """cuDNN has no 1-D windows: (N, C, W) becomes (N, C, 1, W)."""
    return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape


def _checked_shape(shape: Sequence[int], lowest_rank: int) -> Shape:
    sizes = _checks.integers("shape", shape, 1)
    _checks.integer(f"the rank of shape {sizes}", len(sizes), lowest_rank, MAX_RANK)
    _checks.integer(f"the number of elements in shape {sizes}", math.prod(sizes), 1)
    return sizes


def _checked_strides(shape: Shape, strides: Sequence[int]) -> Shape:
    steps = _checks.per_axis("strides", _checks.integers("strides", strides, 1), len(shape), 1)
    covered = 1
    for stride, size in sorted(zip(steps, shape, strict=True)):
        if size > 1 and stride < covered:
            raise ValueError(f"with strides {steps}, elements of shape {shape} would overlap")
        covered += (size - 1) * stride
    _checks.integer(f"the extent of shape {shape} with strides {steps}", covered, 1)
    return steps


class Descriptor(Resource):
    """Owns a cudnn<kind>Descriptor_t. Its properties are read back from the library."""

    def __init__(self, kind: str) -> None:
        super().__init__(getattr(cudnn, f"cudnnCreate{kind}Descriptor").create())
        self._release_with(getattr(cudnn, f"cudnnDestroy{kind}Descriptor"))


class TensorDescriptor(Descriptor):
    """Shape, type and strides (in elements) of a tensor with 2 to 8 axes.

    The shape is always (N, C, ...). Without `strides` the tensor is dense, in the given layout.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        strides: Sequence[int] | None = None,
        *,
        layout: str = "NCHW",
    ) -> None:
        sizes = _checked_shape(shape, 2)
        steps = layout_strides(sizes, layout)
        if strides is not None:
            if layout != "NCHW":
                raise ValueError(f"give either strides or layout={layout!r}, not both")
            steps = _checked_strides(sizes, strides)
        super().__init__("Tensor")
        cudnn.cudnnSetTensorNdDescriptor(
            self, data_type(dtype), len(sizes), int_array(sizes), int_array(steps)
        )

    def _read(self) -> tuple[int, Shape, Shape]:
        code, rank, sizes, steps = c_int(), c_int(), (c_int * MAX_RANK)(), (c_int * MAX_RANK)()
        cudnn.cudnnGetTensorNdDescriptor(self, MAX_RANK, code, rank, sizes, steps)
        return code.value, tuple(sizes[: rank.value]), tuple(steps[: rank.value])

    @property
    def dtype(self) -> np.dtype[Any] | str:
        return dtype_of(self._read()[0])

    @property
    def shape(self) -> Shape:
        return self._read()[1]

    @property
    def strides(self) -> Shape:
        return self._read()[2]

    def _describe(self) -> str:
        return f"shape={self.shape}, dtype={self.dtype}, strides={self.strides}"


class FilterDescriptor(Descriptor):
    """Shape and type of filters: (outputs, inputs per group, ...), whatever the layout."""

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike = np.float32, *, layout: str = "NCHW"
    ) -> None:
        sizes = _checked_shape(shape, 3)
        order = _checks.look_up("layout", layout, LAYOUTS)
        super().__init__("Filter")
        cudnn.cudnnSetFilterNdDescriptor(
            self, data_type(dtype), order, len(sizes), int_array(sizes)
        )

    def _read(self) -> tuple[int, int, Shape]:
        code, order, rank, sizes = c_int(), c_int(), c_int(), (c_int * MAX_RANK)()
        cudnn.cudnnGetFilterNdDescriptor(self, MAX_RANK, code, order, rank, sizes)
        return code.value, order.value, tuple(sizes[: rank.value])

    @property
    def dtype(self) -> np.dtype[Any] | str:
        return dtype_of(self._read()[0])

    @property
    def layout(self) -> str:
        return TensorFormat(self._read()[1]).name

    @property
    def shape(self) -> Shape:
        return self._read()[2]

    def _describe(self) -> str:
        return f"shape={self.shape}, dtype={self.dtype}, layout={self.layout}"


class Window(NamedTuple):
    """How a filter moves over its input, with one entry for each spatial axis."""

    pad: Shape
    stride: Shape
    dilation: Shape

    def with_height(self) -> "Window":
        if len(self.pad) > 1:
            return self
        return Window((0, *self.pad), (1, *self.stride), (1, *self.dilation))

    def require_fit(self, input_shape: Shape, kernel: Shape) -> None:
        """cuDNN does this arithmetic in C ints, and truncates a negative size towards zero."""
        axes = zip(input_shape[2:], kernel, self.pad, self.dilation, strict=True)
        for size, taps, pad, dilation in axes:
            padded = _checks.integer(f"size {size} with pad {pad}", size + 2 * pad, 1)
            reach = (taps - 1) * dilation + 1
            if reach > padded:
                raise ValueError(
                    f"a window of {kernel} reaches over {reach} elements, "
                    f"but the input {input_shape} has only {padded}, padding included"
                )


def spatial_axes(*values: PerAxis) -> int | None:
    """The number of axes that the first sequence among these arguments implies, if any."""
    for value in values:
        if _checks.is_sequence(value):
            return _checks.integer(f"the number of axes in {value}", np.size(value), 1, 3)
    return None


class ConvolutionDescriptor(Descriptor):
    """Padding, stride, dilation and groups of a cross-correlation over 1 to 3 spatial axes.

    Each of the first three is a number or one per axis. With numbers only, it fits any input.
    """

    def __init__(
        self, pad: PerAxis = 0, stride: PerAxis = 1, dilation: PerAxis = 1, groups: int = 1
    ) -> None:
        self._axes = spatial_axes(pad, stride, dilation)
        axes = self._axes or 2
        window = Window(
            _checks.per_axis("pad", pad, axes, 0),
            _checks.per_axis("stride", stride, axes, 1),
            _checks.per_axis("dilation", dilation, axes, 1),
        )
        count = _checks.integer("groups", groups, 1)
        super().__init__("Convolution")
        self._configure(window.with_height(), DataType.FLOAT, MathType.FMA_MATH)
        cudnn.cudnnSetConvolutionGroupCount(self, count)

    def _configure(self, window: Window, compute: DataType, math_type: int) -> None:
        mode = ConvolutionMode.CROSS_CORRELATION
        cudnn.cudnnSetConvolutionNdDescriptor(
            self, len(window.pad), *map(int_array, window), mode, compute
        )
        cudnn.cudnnSetConvolutionMathType(self, math_type)

    def _read(self) -> Window:
        axes, arrays = c_int(), [(c_int * 3)() for _ in Window._fields]
        cudnn.cudnnGetConvolutionNdDescriptor(self, 3, axes, *arrays, c_int(), c_int())
        first = 1 if self._axes == 1 else 0
        return Window(*(tuple(array[first : axes.value]) for array in arrays))

    @property
    def pad(self) -> Shape:
        return self._read().pad

    @property
    def stride(self) -> Shape:
        return self._read().stride

    @property
    def dilation(self) -> Shape:
        return self._read().dilation

    @property
    def groups(self) -> int:
        return int(cudnn.cudnnGetConvolutionGroupCount.query(c_int, self))

    def _window_for(self, shape: Shape) -> Window:
        window = self._read()
        axes = _checks.integer(f"the number of spatial axes in {shape}", len(shape) - 2, 1, 3)
        if self._axes is None:
            return Window(*(values[:1] * axes for values in window))
        if axes != self._axes:
            raise ValueError(f"{self} has {self._axes} spatial axes, but input {shape} has {axes}")
        return window

    def output_shape(self, x: TensorDescriptor, w: FilterDescriptor) -> Shape:
        """The shape that cuDNN gives the result of convolving x with w."""
        x_shape = _checks.instance("x", x, TensorDescriptor).shape
        w_shape = _checks.instance("w", w, FilterDescriptor).shape
        window = self._window_for(x_shape)
        _require_matching(x, w, self.groups)
        window.require_fit(x_shape, w_shape[2:])
        result = (c_int * len(with_height(x_shape)))()
        cudnn.cudnnGetConvolutionNdForwardOutputDim(
            ConvolutionDescriptor(*window, self.groups),
            TensorDescriptor(with_height(x_shape), x.dtype),
            FilterDescriptor(with_height(w_shape), w.dtype),
            len(result),
            result,
        )
        return (*result[:2], *result[2 - len(x_shape) :])

    def _describe(self) -> str:
        pad, stride, dilation = self._read()
        math_type = MathType(cudnn.cudnnGetConvolutionMathType.query(c_int, self)).name
        return f"{pad=}, {stride=}, {dilation=}, groups={self.groups}, math={math_type}"


def _require_matching(x: TensorDescriptor, w: FilterDescriptor, groups: int) -> None:
    x_shape, w_shape = x.shape, w.shape
    if len(x_shape) != len(w_shape):
        raise ValueError(f"input {x_shape} and filters {w_shape} differ in rank")
    if str(x.dtype) != str(w.dtype):
        raise ValueError(f"the input is {x.dtype}, but the filters are {w.dtype}")
    if x_shape[1] != w_shape[1] * groups:
        raise ValueError(
            f"input {x_shape} has {x_shape[1]} channels, "
            f"but filters {w_shape} with groups={groups} need {w_shape[1] * groups}"
        )
    if w_shape[0] % groups:
        raise ValueError(f"{w_shape[0]} filters cannot be split into {groups} equal groups")
