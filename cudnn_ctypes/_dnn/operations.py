"""Pooling, activations, local response normalisation and softmax, with cuDNN's own semantics."""

import math
from abc import ABC, abstractmethod
from ctypes import byref, c_double, c_int, c_uint
from typing import ClassVar

from cudnn_ctypes import _checks
from cudnn_ctypes._checks import PerAxis, Shape
from cudnn_ctypes._cuda.arrays import DeviceArray, host_scalar, require_apart, require_array
from cudnn_ctypes._cuda.calls import BoundCall, bind_and_run
from cudnn_ctypes._dnn.descriptors import Descriptor, TensorDescriptor, Window, spatial_axes
from cudnn_ctypes._dnn.handle import Handle
from cudnn_ctypes._native.enums import (
    ActivationMode,
    LrnMode,
    NanPropagation,
    PoolingMode,
    SoftmaxAlgorithm,
    SoftmaxMode,
)
from cudnn_ctypes._native.libraries import cudnn, int_array

_POOLING_MODES = {
    "max": PoolingMode.MAX,
    "max_deterministic": PoolingMode.MAX_DETERMINISTIC,
    "average_with_padding": PoolingMode.AVERAGE_COUNT_INCLUDE_PADDING,
    "average_without_padding": PoolingMode.AVERAGE_COUNT_EXCLUDE_PADDING,
}
_ACTIVATION_MODES = {mode.name.lower(): mode for mode in ActivationMode}


class _Operation(ABC):
    """cuDNN gives these calls one form: settings, alpha, the inputs, beta, the result."""

    _function_stem: ClassVar[str]
    _may_run_in_place: ClassVar[bool] = False

    @abstractmethod
    def _settings(self) -> tuple[object, ...]: ...

    @abstractmethod
    def _described_shape(self, shape: Shape) -> Shape:
        """An array's shape in the four or five axes that cuDNN wants."""

    def _result_shape(self, shape: Shape) -> Shape:
        return shape

    def bind_forward(
        self, handle: Handle, x: DeviceArray, y: DeviceArray, *, accumulate: bool = False
    ) -> BoundCall:
        """y = f(x)."""
        require_array("x", x)
        require_array("y", y, self._result_shape(x.shape), x.dtype, written=True)
        return self._bind("Forward", handle, accumulate, ("y", y), in_place_of="x", x=x)

    forward = bind_and_run(bind_forward)

    def _bind(
        self,
        direction: str,
        handle: Handle,
        accumulate: bool,
        named_result: tuple[str, DeviceArray],
        in_place_of: str,
        **inputs: DeviceArray,
    ) -> BoundCall:
        name, result = named_result
        in_place = self._may_run_in_place and result.pointer == inputs[in_place_of].pointer
        apart = {key: array for key, array in inputs.items() if key != in_place_of or not in_place}
        require_apart(name, result, **apart)

        def operand(array: DeviceArray) -> tuple[object, object]:
            return TensorDescriptor(self._described_shape(array.shape), array.dtype), array

        call = getattr(cudnn, self._function_stem + direction).bind(
            _checks.instance("handle", handle, Handle),
            *self._settings(),
            host_scalar(1.0, result.dtype),
            *(part for array in inputs.values() for part in operand(array)),
            host_scalar(bool(accumulate), result.dtype),
            *operand(result),
        )
        return BoundCall(handle.device, [call])


class _DescribedOperation(Descriptor, _Operation):
    def _settings(self) -> tuple[object, ...]:
        return (self,)

    def bind_backward(
        self,
        handle: Handle,
        x: DeviceArray,
        y: DeviceArray,
        dy: DeviceArray,
        dx: DeviceArray,
        *,
        accumulate: bool = False,
    ) -> BoundCall:
        """dx = the gradient with respect to x, where y is what `forward` made of x."""
        require_array("x", x)
        require_array("y", y, self._result_shape(x.shape), x.dtype)
        require_array("dy", dy, y.shape, x.dtype)
        require_array("dx", dx, x.shape, x.dtype, written=True)
        return self._bind("Backward", handle, accumulate, ("dx", dx), "dy", y=y, dy=dy, x=x)

    backward = bind_and_run(bind_backward)


class PoolingDescriptor(_DescribedOperation):
    """Pooling over two or three spatial axes; plain numbers mean two. Output sizes round down.

    `mode` is "max", "max_deterministic", "average_with_padding" or "average_without_padding".
    The stride defaults to the window.
    """

    _function_stem = "cudnnPooling"

    def __init__(
        self, window: PerAxis, mode: str = "max", *, pad: PerAxis = 0, stride: PerAxis | None = None
    ) -> None:
        stride = window if stride is None else stride
        axes = _checks.integer("the number of axes", spatial_axes(window, pad, stride) or 2, 2, 3)
        sizes = _checks.per_axis("window", window, axes, 1)
        pads = _checks.per_axis("pad", pad, axes, 0)
        steps = _checks.per_axis("stride", stride, axes, 1)
        if any(margin >= size for margin, size in zip(pads, sizes, strict=True)):
            raise ValueError(f"pad {pads} must be smaller than the window {sizes}")
        code = _checks.look_up("mode", mode, _POOLING_MODES)
        super().__init__("Pooling")
        arrays = map(int_array, (sizes, pads, steps))
        cudnn.cudnnSetPoolingNdDescriptor(self, code, NanPropagation.PROPAGATE_NAN, axes, *arrays)

    def _read(self) -> tuple[str, Shape, Shape, Shape]:
        code, axes, arrays = c_int(), c_int(), [(c_int * 3)() for _ in range(3)]
        cudnn.cudnnGetPoolingNdDescriptor(self, 3, code, c_int(), axes, *arrays)
        window, pad, stride = (tuple(array[: axes.value]) for array in arrays)
        mode = next(name for name, member in _POOLING_MODES.items() if member == code.value)
        return mode, window, pad, stride

    def output_shape(self, x: TensorDescriptor) -> Shape:
        """The shape that cuDNN gives the result."""
        shape = _checks.instance("x", x, TensorDescriptor).shape
        _, window, pad, stride = self._read()
        if len(shape) != len(window) + 2:
            raise ValueError(f"window {window} needs an input of rank {len(window) + 2}: {shape}")
        Window(pad, stride, (1,) * len(window)).require_fit(shape, window)
        result = (c_int * len(shape))()
        cudnn.cudnnGetPoolingNdForwardOutputDim(self, x, len(shape), result)
        return tuple(result)

    def _result_shape(self, shape: Shape) -> Shape:
        return self.output_shape(TensorDescriptor(shape))

    def _described_shape(self, shape: Shape) -> Shape:
        return shape

    def _describe(self) -> str:
        mode, window, pad, stride = self._read()
        return f"{window=}, {mode=}, {pad=}, {stride=}"


class ActivationDescriptor(_DescribedOperation):
    """ "relu", "sigmoid", "tanh", "clipped_relu" or "elu", on any shape, also in place.

    `coefficient` is the ceiling of "clipped_relu" and the alpha of "elu".
    """

    _function_stem = "cudnnActivation"
    _may_run_in_place = True

    def __init__(self, mode: str = "relu", coefficient: float = 1.0) -> None:
        code = _checks.look_up("mode", mode, _ACTIVATION_MODES)
        value = _checks.finite("coefficient", coefficient)
        super().__init__("Activation")
        cudnn.cudnnSetActivationDescriptor(self, code, NanPropagation.PROPAGATE_NAN, value)

    def _described_shape(self, shape: Shape) -> Shape:
        return (1, 1, 1, math.prod(shape))

    def _describe(self) -> str:
        code, coefficient = c_int(), c_double()
        cudnn.cudnnGetActivationDescriptor(self, code, c_int(), byref(coefficient))
        return f"mode={ActivationMode(code.value).name.lower()!r}, coefficient={coefficient.value}"


class LRNDescriptor(_DescribedOperation):
    """y = x / (k + alpha / size * the sum of x**2 over `size` neighbouring channels) ** beta."""

    _function_stem = "cudnnLRNCrossChannel"

    def __init__(
        self, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 2.0
    ) -> None:
        channels = _checks.integer("size", size, 1, 16)
        numbers = (
            _checks.finite("alpha", alpha),
            _checks.finite("beta", beta),
            _checks.finite("k", k),
        )
        super().__init__("LRN")
        cudnn.cudnnSetLRNDescriptor(self, channels, *numbers)

    def _settings(self) -> tuple[object, ...]:
        return self, LrnMode.CROSS_CHANNEL_DIM1

    def _described_shape(self, shape: Shape) -> Shape:
        return _around_axis(shape, 1)

    def _describe(self) -> str:
        size, alpha, beta, k = c_uint(), c_double(), c_double(), c_double()
        cudnn.cudnnGetLRNDescriptor(self, size, byref(alpha), byref(beta), byref(k))
        return f"size={size.value}, alpha={alpha.value}, beta={beta.value}, k={k.value}"


class Softmax(_Operation):
    """Softmax along one axis, or with `log` its logarithm. cuDNN has no descriptor for it."""

    _function_stem = "cudnnSoftmax"
    _may_run_in_place = True

    def __init__(self, axis: int = 1, *, log: bool = False) -> None:
        self._axis = _checks.integer("axis", axis, -_checks.INT_MAX)
        self._log = bool(log)

    def _settings(self) -> tuple[object, ...]:
        return SoftmaxAlgorithm.LOG if self._log else SoftmaxAlgorithm.ACCURATE, SoftmaxMode.CHANNEL

    def _described_shape(self, shape: Shape) -> Shape:
        return _around_axis(shape, self._axis)

    def bind_backward(
        self,
        handle: Handle,
        y: DeviceArray,
        dy: DeviceArray,
        dx: DeviceArray,
        *,
        accumulate: bool = False,
    ) -> BoundCall:
        """dx = the gradient with respect to the input that `forward` turned into y."""
        require_array("y", y)
        require_array("dy", dy, y.shape, y.dtype)
        require_array("dx", dx, y.shape, y.dtype, written=True)
        return self._bind("Backward", handle, accumulate, ("dx", dx), "dy", y=y, dy=dy)

    backward = bind_and_run(bind_backward)

    def __repr__(self) -> str:
        return f"Softmax(axis={self._axis}, log={self._log})"


def _around_axis(shape: Shape, axis: int) -> Shape:
    """(outer, axis, inner, 1), which makes the given axis cuDNN's channel axis."""
    rank = len(shape)
    axis = _checks.integer(f"the axis for shape {shape}", axis, -rank, rank - 1) % rank
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]), 1
