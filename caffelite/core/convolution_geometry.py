"""The sizes of a convolution, read from its definition and checked once for every back end."""

from __future__ import annotations

from dataclasses import dataclass

from caffelite import limits
from caffelite._kernels.im2col import Patches
from caffelite.core.storage import Shape
from caffelite.errors import DefinitionError, ShapeError
from caffelite.proto.caffe_pb2 import ConvolutionParameter


@dataclass(frozen=True)
class SlidingWindow:
    """A window over the axes after the channel axis. Each field has one entry per such axis."""

    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape

    @classmethod
    def from_param(cls, param: ConvolutionParameter, rank: int) -> SlidingWindow:
        return cls(
            kernel=_per_axis(param, rank, "kernel_size", "kernel", default=None),
            stride=_per_axis(param, rank, "stride", "stride", default=1),
            pad=_per_axis(param, rank, "pad", "pad", default=0),
            dilation=_dilation(param, rank),
        )

    @property
    def span(self) -> Shape:
        """The pixels from the first tap to the last."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation, strict=True))

    def convolved(self, size: Shape) -> Shape:
        """The window's positions over an image of this size."""
        # As in Caffe, the quotient is cut towards zero. So a window that overhangs the padded
        # image by less than a stride still has one position, and reads zeros out there.
        return self._checked(
            size,
            tuple(
                int((n + 2 * pad - span) / stride) + 1
                for n, pad, span, stride in zip(size, self.pad, self.span, self.stride, strict=True)
            ),
        )

    def deconvolved(self, size: Shape) -> Shape:
        """The smallest image over which the window has this many positions."""
        return self._checked(
            size,
            tuple(
                stride * (n - 1) + span - 2 * pad
                for n, pad, span, stride in zip(size, self.pad, self.span, self.stride, strict=True)
            ),
        )

    def patches(self, size: Shape, positions: Shape) -> Patches:
        return Patches(size, positions, self.kernel, self.stride, self.pad, self.dilation)

    def _checked(self, size: Shape, result: Shape) -> Shape:
        if min((*size, *result), default=1) < 1:
            raise ShapeError(
                f"an input of size {size} is too small for kernel {self.kernel}, stride "
                f"{self.stride}, pad {self.pad} and dilation {self.dilation}: "
                f"the output would have size {result}"
            )
        return result


@dataclass(frozen=True)
class ConvolutionGeometry:
    """All that is fixed at set-up. The axes before `axis` are batch, and `axis` is the channels."""

    window: SlidingWindow
    axis: int
    channels: int  # Of the bottom, over all groups.
    num_output: int
    group: int = 1
    transposed: bool = False  # A Deconvolution: the window slides over the top.

    def __post_init__(self) -> None:
        for name, value in (("num_output", self.num_output), ("group", self.group)):
            if value < 1:
                raise DefinitionError(f"convolution_param needs a {name} of at least 1")
        if self.channels < 1:
            raise ShapeError("the bottom has no channels")
        if self.channels % self.group or self.num_output % self.group:
            raise DefinitionError(
                f"group {self.group} must divide both the bottom's {self.channels} channels "
                f"and num_output {self.num_output}"
            )

    @property
    def weight_shape(self) -> Shape:
        if self.transposed:
            return (self.channels, self.num_output // self.group, *self.window.kernel)
        return (self.num_output, self.channels // self.group, *self.window.kernel)

    def top_shape(self, bottom: Shape) -> Shape:
        rank = self.axis + 1 + len(self.window.kernel)
        if len(bottom) != rank or bottom[self.axis] != self.channels:
            raise ShapeError(
                f"the bottom has shape {bottom}, but weights {self.weight_shape} need "
                f"{rank} axes, with {self.channels} channels on axis {self.axis}"
            )
        resize = self.window.deconvolved if self.transposed else self.window.convolved
        return (*bottom[: self.axis], self.num_output, *resize(bottom[self.axis + 1 :]))


def _dilation(param: ConvolutionParameter, rank: int) -> Shape:
    """DeepLab's fork calls it `hole`."""
    if not any(map(param.HasField, ("hole", "hole_h", "hole_w"))):
        return _per_axis(param, rank, "dilation", None, default=1)
    if param.dilation:
        raise DefinitionError("convolution_param takes dilation or hole, not both")
    return _per_axis(param, rank, "hole", "hole", default=1)


def _per_axis(
    param: ConvolutionParameter, rank: int, field: str, stem: str | None, default: int | None
) -> Shape:
    """A setting given once, once per axis, or as `stem`_h and `stem`_w."""
    values = _given(param, field)
    if stem and (_given(param, f"{stem}_h") or _given(param, f"{stem}_w")):
        if values:
            raise DefinitionError(f"give {field}, or {stem}_h and {stem}_w, but not both")
        if rank != 2:
            raise DefinitionError(f"{stem}_h and {stem}_w need 2 spatial axes, not {rank}")
        field = f"{stem}_h and {stem}_w"
        values = [getattr(param, f"{stem}_{side}") for side in "hw"]
    if not values and default is not None:
        values = [default]
    if len(values) not in (1, rank):
        raise DefinitionError(
            f"convolution_param needs one {field}, or one for each of the bottom's "
            f"{rank} spatial axes, but has {len(values)}"
        )
    least, most = 0 if default == 0 else 1, limits.MAX_BLOB_COUNT
    if not all(least <= value <= most for value in values):
        raise DefinitionError(f"{field} must be from {least} to {most:,}, not {values}")
    return tuple(values * rank if len(values) == 1 else values)


def _given(param: ConvolutionParameter, field: str) -> list[int]:
    value = getattr(param, field)
    if isinstance(value, int):
        return [value] if param.HasField(field) else []
    return list(value)
