"""Flatten and Reshape, which show a blob's memory under another shape."""

from __future__ import annotations

import math

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Shape
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types._sharing import SharingLayer


class ViewLayer(SharingLayer):
    """The top shares the diff as well as the data, so neither pass has anything to do."""

    runs_in_place = True

    def top_shape(self, bottom: Blob) -> Shape:
        raise NotImplementedError

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shape = self.top_shape(bottom[0])
        if top[0] is bottom[0] and shape != bottom[0].shape:
            raise ShapeError(
                f"cannot run in place, since it turns shape {bottom[0].shape} into {shape}. "
                "Give its top a name of its own."
            )
        top[0].reshape(shape)
        top[0].share_data(bottom[0])
        top[0].share_diff(bottom[0])


@register("Flatten")
class FlattenLayer(ViewLayer):
    """The bottom with its axes from `axis` to `end_axis`, both included, merged into one."""

    def top_shape(self, bottom: Blob) -> Shape:
        settings, shape = self.param.flatten_param, bottom.shape
        start, end = bottom.axis(settings.axis), bottom.axis(settings.end_axis, "end_axis") + 1
        if end <= start:
            raise ShapeError(
                f"end_axis {settings.end_axis} comes before axis {settings.axis} in shape {shape}"
            )
        return (*shape[:start], math.prod(shape[start:end]), *shape[end:])


@register("Reshape")
class ReshapeLayer(ViewLayer):
    """The bottom with `num_axes` axes from `axis` on (by default, all) replaced by `shape`.

    In `shape`, 0 copies the bottom's dimension at that place, and one -1 takes what is left.
    A negative `axis` counts the gaps between axes, so -1 appends.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.dims = list(self.param.reshape_param.shape.dim)
        if min(self.dims, default=0) < -1 or self.dims.count(-1) > 1:
            raise DefinitionError(f"shape {self.dims} may have one -1, and no other negative dim")

    def top_shape(self, bottom: Blob) -> Shape:
        shape = bottom.shape
        start, end = self._replaced_axes(shape)
        if 0 in self.dims[len(shape) - start :]:
            raise ShapeError(f"shape {self.dims} has a 0 where the bottom {shape} has no axis")
        dims = (dim or shape[start + index] for index, dim in enumerate(self.dims))
        wanted = (*shape[:start], *dims, *shape[end:])
        # Zeros are left out, so that an empty batch gets the shape that a full one would.
        rest = math.prod(filter(None, shape)) // abs(math.prod(filter(None, wanted)))
        result = tuple(rest if dim == -1 else dim for dim in wanted)
        if math.prod(result) != bottom.count:
            raise ShapeError(
                f"the bottom {shape} has {bottom.count:,} values, which do not fit shape {wanted}"
            )
        return result

    def _replaced_axes(self, shape: Shape) -> tuple[int, int]:
        axis, num_axes = self.param.reshape_param.axis, self.param.reshape_param.num_axes
        start = axis if axis >= 0 else len(shape) + 1 + axis
        end = len(shape) if num_axes == -1 else start + num_axes
        if not 0 <= start <= end <= len(shape):
            raise ShapeError(f"axis {axis} and num_axes {num_axes} do not fit shape {shape}")
        return start, end
