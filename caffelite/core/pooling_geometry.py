"""The windows of a pooling layer, read from its definition and checked once for every back end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from caffelite import limits
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError, LimitError, ShapeError
from caffelite.proto.caffe_pb2 import PoolingParameter

Pair = tuple[int, int]

_SIDES = ("pad_t", "pad_l", "pad_b", "pad_r")
EXTENDED_FIELDS = (
    *("kernel_size_3d", "stride_3d", "pad_3d", *_SIDES),
    *("global_pooling_d", "global_pooling_h", "global_pooling_w"),
)


class PoolingAxis(NamedTuple):
    """The windows along one axis of a bottom."""

    size: int
    windows: int
    kernel: int
    stride: int
    pad: int
    end_pad: int

    @property
    def starts(self) -> Array:
        return np.arange(self.windows) * self.stride - self.pad

    def lengths(self, with_padding: bool) -> Array:
        """What an average divides by. Overhang past the padding never counts."""
        first, stop = (-self.pad, self.size + self.end_pad) if with_padding else (0, self.size)
        lengths: Array = np.minimum(self.starts + self.kernel, stop) - self.starts.clip(first)
        return lengths


@dataclass(frozen=True)
class PoolingGeometry:
    """Each pair is (height, width)."""

    kernel: Pair
    stride: Pair
    pad: Pair
    ceil: bool = True

    def __post_init__(self) -> None:
        _check_windows(self.kernel, self.stride, self.pad)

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
        return cls(kernel, stride, pad, _rounds_up(param))

    def axes(self, size: Shape) -> list[PoolingAxis]:
        return _axes(size, self.kernel, self.stride, self.pad, self.pad, self.ceil)

    def output_size(self, size: Shape) -> Pair:
        """The number of windows down and across an image of this (height, width)."""
        down, across = self.axes(size)
        return down.windows, across.windows


def is_plain(param: PoolingParameter, size: Shape) -> bool:
    """Whether this is pooling as Caffe itself has it, which a PoolingGeometry can describe."""
    given = {field.name for field, _ in param.ListFields()}
    return len(size) == 2 and given.isdisjoint(EXTENDED_FIELDS) and counts_padding(param)


def counts_padding(param: PoolingParameter) -> bool:
    return param.avg_include_pad and param.ave_pool_padded_area


def extended_axes(param: PoolingParameter, size: Shape) -> list[PoolingAxis]:
    """For any number of axes after the channels, and with the fields of the forks."""
    rank = len(size)
    flags = [f"global_pooling_{letter}" for letter in "dhw"[-rank:]]
    whole = [getattr(param, name) if _has(param, name) else param.global_pooling for name in flags]
    stated = _per_axis(param, rank, "kernel_size", "kernel", 1 if any(whole) else 0)
    kernel = tuple(max(n, 1) if w else k for n, k, w in zip(size, stated, whole, strict=True))
    stride, pad = (
        _per_axis(param, rank, "stride", "stride", 1),
        _per_axis(param, rank, "pad", "pad", 0),
    )
    end_pad = pad
    if any(_has(param, name) for name in _SIDES):
        if rank != 2 or any(pad):
            raise DefinitionError("pad_t, pad_l, pad_b and pad_r replace pad, and are for images")
        pad, end_pad = (param.pad_t, param.pad_l), (param.pad_b, param.pad_r)
    if any(w and s + p + e > 1 for w, s, p, e in zip(whole, stride, pad, end_pad, strict=True)):
        raise DefinitionError("global_pooling takes no stride or pad")
    _check_windows(kernel, stride, tuple(map(max, pad, end_pad)))
    return _axes(size, kernel, stride, pad, end_pad, _rounds_up(param))


def _has(param: PoolingParameter, name: str) -> bool:
    return any(field.name == name for field, _ in param.ListFields())


def _per_axis(param: PoolingParameter, rank: int, name: str, stem: str, default: int) -> Shape:
    values = list(getattr(param, f"{name}_3d"))
    values = values or [getattr(param, name)] * _has(param, name)
    if sides := [side for side in (f"{stem}_h", f"{stem}_w") if _has(param, side)]:
        if values or rank != 2:
            raise DefinitionError(f"{sides[0]} replaces {name}, and is for images")
        return tuple(
            getattr(param, s) if s in sides else default for s in (f"{stem}_h", f"{stem}_w")
        )
    if len(values) not in (0, 1, rank):
        raise ShapeError(
            f"has {len(values)} {name} for a bottom with {rank} axes after the channels"
        )
    return tuple(values or [default]) * (rank // max(len(values), 1))


def _rounds_up(param: PoolingParameter) -> bool:
    return param.ceil_mode and param.round_mode == PoolingParameter.CEIL and not param.torch_pooling


def _check_windows(kernel: Shape, stride: Shape, pad: Shape) -> None:
    if min(*kernel, *stride) < 1:
        raise DefinitionError(f"kernel {kernel} and stride {stride} must be positive")
    if max(*kernel, *stride) > limits.MAX_BLOB_COUNT:
        raise LimitError(
            f"kernel {kernel} and stride {stride} may be at most {limits.MAX_BLOB_COUNT:,}"
        )
    if any(padding >= side for padding, side in zip(pad, kernel, strict=True)):
        raise DefinitionError(f"pad {pad} must be smaller than the kernel {kernel}")


def _axes(
    size: Shape, kernel: Shape, stride: Shape, pad: Shape, end_pad: Shape, ceil: bool
) -> list[PoolingAxis]:
    axes = []
    for n, side, step, before, after in zip(size, kernel, stride, pad, end_pad, strict=True):
        room = n + before + after - side
        steps = -(-room // step) if ceil else room // step
        # Caffe drops a last window that starts past the image only if some axis is padded.
        # Trained weights further up depend on the size, so the rule is kept.
        windows = steps if any(end_pad) and steps * step >= n + before else steps + 1
        if min(n, windows) < 1:
            raise ShapeError(
                f"an input of size {size} is too small for kernel {kernel}, "
                f"stride {stride} and pad {pad}"
            )
        axes.append(PoolingAxis(n, windows, side, step, before, after))
    return axes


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
