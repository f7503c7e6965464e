"""How positions in one top of a NetSpec correspond to those in another, for aligning them.

A map (axis, a, b) takes position x to a * x + b, on each spatial axis after the channel axis
`axis`. The axis is None where no layer has fixed it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from caffelite.errors import ShapeError
from caffelite.net_spec import Function, Top, layers

__all__ = [
    "PASS_THROUGH_LAYERS",
    "AxisMismatchException",
    "UndefinedMapException",
    "compose",
    "conv_params",
    "coord_map",
    "coord_map_from_to",
    "crop",
    "crop_params",
    "inverse",
]

CoordMap: TypeAlias = tuple[int | None, Any, Any]

PASS_THROUGH_LAYERS = [
    *("AbsVal", "BatchNorm", "Bias", "BN", "BNLL", "Clip", "Dropout", "Eltwise", "ELU", "Exp"),
    *("GradientScaler", "Log", "LRN", "MVN", "Normalize", "Power", "PReLU", "ReLU", "ReLU6"),
    *("Scale", "Sigmoid", "Softmax", "Split", "Swish", "TanH", "Threshold"),
]
"""The types that move nothing. Scripts append their own."""

_IDENTITY: CoordMap = (None, 1, 0)
_WINDOWED = ("Convolution", "ConvolutionDepthwise", "DepthwiseConvolution", "Im2col", "Pooling")


class _AlignmentError(ShapeError, AssertionError):
    """pycaffe asserts what this reports, and its tests expect that."""


class UndefinedMapException(_AlignmentError):
    """A layer has no affine map of positions."""


class AxisMismatchException(_AlignmentError):
    """Two maps disagree on which axes are spatial."""


def _settings(fn: Function, block: str) -> Mapping[str, Any]:
    return {**fn.params, **fn.params.get(block, {})}


def conv_params(fn: Function) -> tuple[int, NDArray[Any], NDArray[Any], NDArray[Any]]:
    """A windowed layer's channel axis, stride, dilated kernel size and padding."""
    settings = _settings(fn, "pooling_param" if fn.type_name == "Pooling" else "convolution_param")

    def per_axis(name: str, default: int) -> NDArray[Any]:
        stem = name.removesuffix("_size")
        if f"{stem}_h" in settings or f"{stem}_w" in settings:
            return np.array([settings.get(f"{stem}_{side}", default) for side in "hw"])
        return np.array(settings.get(name, default), ndmin=1)

    kernel = per_axis("kernel_size", 0)
    if not kernel.all():
        raise UndefinedMapException(f"this {fn.type_name} has no kernel size")
    extent = per_axis("dilation", 1) * (kernel - 1) + 1
    return settings.get("axis", 1), per_axis("stride", 1), extent, per_axis("pad", 0)


def crop_params(fn: Function) -> tuple[int, NDArray[Any]]:
    """A Crop layer's first cropped axis and its offsets."""
    settings = _settings(fn, "crop_param")
    return settings.get("axis", 2), np.array(settings.get("offset", 0), ndmin=1)


def coord_map(fn: Function) -> CoordMap:
    """The map from a layer's bottom to its top."""
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _IDENTITY
    if fn.type_name == "Crop":
        axis, offset = crop_params(fn)
        return axis - 1, 1, -offset
    if fn.type_name not in (*_WINDOWED, "Deconvolution"):
        raise UndefinedMapException(f"positions cannot be followed through a {fn.type_name} layer")
    axis, stride, extent, pad = conv_params(fn)
    window_centres = (axis, stride, (extent - 1) / 2 - pad)
    return window_centres if fn.type_name == "Deconvolution" else inverse(window_centres)


def compose(base_map: CoordMap, next_map: CoordMap) -> CoordMap:
    """The map x -> base_map(next_map(x))."""
    (outer_axis, outer_a, outer_b), (inner_axis, inner_a, inner_b) = base_map, next_map
    if None not in (outer_axis, inner_axis) and outer_axis != inner_axis:
        raise AxisMismatchException(f"the channel axes {outer_axis} and {inner_axis} differ")
    axis = inner_axis if outer_axis is None else outer_axis
    return axis, outer_a * inner_a, outer_a * inner_b + outer_b


def inverse(coord_map: CoordMap) -> CoordMap:
    axis, a, b = coord_map
    return axis, 1 / a, -b / a


def _ancestors(top: Top) -> Iterator[tuple[Top, CoordMap]]:
    """Each top from which positions can be followed to `top`, with the map that does so."""
    pending, seen = [(top, _IDENTITY)], {top}
    while pending:
        current, onward = pending.pop()
        yield current, onward
        try:
            through = compose(onward, coord_map(current.fn))
        except UndefinedMapException:
            continue
        # A Crop takes only a size from its second bottom.
        for bottom in current.fn.inputs[: 1 if current.fn.type_name == "Crop" else None]:
            if bottom not in seen:
                seen.add(bottom)
                pending.append((bottom, through))


def coord_map_from_to(top_from: Top, top_to: Top) -> CoordMap:
    """The map from one top to another, by way of a top that both come from."""
    to_source = dict(_ancestors(top_from))
    for shared, to_target in _ancestors(top_to):
        if shared in to_source:
            return compose(to_target, inverse(to_source[shared]))
    raise UndefinedMapException("the two tops are not connected by layers that keep positions")


def crop(top_from: Top, top_to: Top) -> Top:
    """A Crop layer that cuts `top_from` down to `top_to` and aligns it with it."""
    axis, scale, shift = coord_map_from_to(top_from, top_to)
    offsets = -np.atleast_1d(shift)
    if not np.allclose(scale, 1):
        raise _AlignmentError(f"cannot crop: the tops differ in scale by a factor of {scale}")
    if not np.allclose(offsets, offsets.round()) or offsets.round().min() < 0:
        raise _AlignmentError(
            f"cannot crop at the offset {offsets}: it must be whole and not negative"
        )
    settings = {"axis": 2 if axis is None else axis + 1, "offset": [round(x) for x in offsets]}
    cropped: Top = layers.Crop(top_from, top_to, crop_param=settings)
    return cropped
