"""The windows of a pooling layer, read from its definition and checked once for every back end."""

from __future__ import annotations

from dataclasses import dataclass

from caffelite import limits
from caffelite.core.storage import Shape
from caffelite.errors import DefinitionError, LimitError, ShapeError
from caffelite.proto.caffe_pb2 import PoolingParameter

Pair = tuple[int, int]


@dataclass(frozen=True)
class PoolingGeometry:
    """Each pair is (height, width)."""

    kernel: Pair
    stride: Pair
    pad: Pair
    ceil: bool = True

    def __post_init__(self) -> None:
        if min(*self.kernel, *self.stride) < 1:
            raise DefinitionError(f"kernel {self.kernel} and stride {self.stride} must be positive")
        if max(*self.kernel, *self.stride) > limits.MAX_BLOB_COUNT:
            raise LimitError(
                f"kernel {self.kernel} and stride {self.stride} may be at most "
                f"{limits.MAX_BLOB_COUNT:,}"
            )
        if any(pad >= kernel for pad, kernel in zip(self.pad, self.kernel, strict=True)):
            raise DefinitionError(f"pad {self.pad} must be smaller than the kernel {self.kernel}")

    @classmethod
    def from_param(cls, param: PoolingParameter, size: Shape) -> PoolingGeometry:
        """For an image of this (height, width), which global pooling takes as its kernel."""
        kernel = _pair(param, "kernel_size", "kernel")
        stride, pad = _pair(param, "stride") or (1, 1), _pair(param, "pad") or (0, 0)
        if param.global_pooling:
            if kernel or stride != (1, 1) or any(pad):
                raise DefinitionError("global_pooling takes no kernel size, stride or pad")
            kernel = max(size[0], 1), max(size[1], 1)
        if kernel is None:
            raise DefinitionError("needs kernel_size, or kernel_h and kernel_w, or global_pooling")
        ceil = param.ceil_mode and param.round_mode == PoolingParameter.CEIL
        return cls(kernel, stride, pad, ceil)

    def output_size(self, size: Shape) -> Pair:
        """The number of windows down and across an image of this (height, width)."""
        windows = self._count_windows(0, size[0]), self._count_windows(1, size[1])
        if min(*size, *windows) < 1:
            raise ShapeError(
                f"an input of size {size} is too small for kernel {self.kernel}, "
                f"stride {self.stride} and pad {self.pad}"
            )
        return windows

    def _count_windows(self, axis: int, size: int) -> int:
        stride, pad = self.stride[axis], self.pad[axis]
        room = size + 2 * pad - self.kernel[axis]
        steps = -(-room // stride) if self.ceil else room // stride
        # Caffe drops a last window that starts past the image only if either axis is padded.
        # Trained weights further up depend on the size, so the rule is kept.
        return steps if any(self.pad) and steps * stride >= size + pad else steps + 1


def _pair(param: PoolingParameter, both: str, prefix: str | None = None) -> Pair | None:
    """A setting given as one number or as two; None if it is not given."""
    names = f"{prefix or both}_h", f"{prefix or both}_w"
    present = {field.name: value for field, value in param.ListFields()}
    given = tuple(name for name in (both, *names) if name in present)
    if given == (both,):
        return present[both], present[both]
    if given == names:
        return present[names[0]], present[names[1]]
    if given:
        raise DefinitionError(
            f"give either {both}, or {names[0]} and {names[1]}; it has {' and '.join(given)}"
        )
    return None
