"""Layers that trade blocks of pixels for channels: Reorg, SpaceToDepth and DepthToSpace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from caffelite.core.kernel import Kernels
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.errors import LimitError, ShapeError
from caffelite.layer_types.forks._common import image_shape, require_positive
from caffelite.layer_types.forks._loose import LooseLayer
from caffelite.limits import MAX_BLOB_COUNT
from caffelite.simd import copies


class Shuffle(NamedTuple):
    """View each image in the shape `view`, transpose that, and view it in the shape `result`."""

    view: Shape
    order: Shape
    result: Shape


class BlockLayer(Layer):
    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels: ClassVar[Kernels] = (copies.VIEW,)
    side: int  # Of a block.

    def plan(self, channels: int, height: int, width: int) -> Shuffle:
        raise NotImplementedError

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        num, *image = image_shape(bottom[0])
        if self.side**2 > MAX_BLOB_COUNT:
            raise LimitError(f"a block of side {self.side} has over {MAX_BLOB_COUNT:,} pixels")
        self.shuffle = self.plan(*image)
        top[0].reshape(num, *self.shuffle.result)

    def view(self, x: Array) -> Array:
        view, order, _ = self.shuffle
        return x.reshape(len(x), *view).transpose(0, *(axis + 1 for axis in order))

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        if top[0].count:
            x = self.view(bottom[0].read())
            top[0].overwrite().reshape(x.shape)[...] = x

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0] and top[0].count:
            dx = self.view(bottom[0].overwrite_diff())
            dx[...] = top[0].read_diff().reshape(dx.shape)


@register("Reorg")
class ReorgLayer(BlockLayer):
    """Darknet's shuffle of (N, C, H, W) into (N, C * s^2, H / s, W / s). From YOLOv2.

    This is not SpaceToDepth. It views x as (N, C * H / s^2, s, W, s), moves the two axes of length
    s to the front of each image, and views the result in the top's shape. s is `stride`, or
    OpenCV's `reorg_stride`, and 2 by default. With `reverse` it is DepthToSpace.
    """

    reads_settings = ("reorg_param.reorg_stride",)
    kernels = (copies.PLANAR_VIEW,)  # Its view joins the channels and the rows.

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.reorg_param
        self.side = settings.stride if settings.HasField("stride") else settings.reorg_stride
        require_positive(stride=self.side)

    def plan(self, channels: int, height: int, width: int) -> Shuffle:
        s = self.side
        if self.param.reorg_param.reverse:
            return _to_space(channels, height, width, s, blocks_first=True)
        result = _to_depth(channels, height, width, s).result
        rows = _divided(channels * height, s * s, "channels times the height")
        return Shuffle((rows, s, width, s), (1, 3, 0, 2), result)


@register("SpaceToDepth")
class SpaceToDepthLayer(BlockLayer, LooseLayer):
    """y[n, (i * s + j) * C + c, h, w] = x[n, c, h * s + i, w * s + j], for s = `blocksize`.

    From OpenCV; the setting may stand in any block.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.read_settings({"blocksize": 0.0})
        self.side = self.whole_number("blocksize")

    def plan(self, channels: int, height: int, width: int) -> Shuffle:
        return _to_depth(channels, height, width, self.side)


@register("DepthToSpace")
class DepthToSpaceLayer(BlockLayer, LooseLayer):
    """The inverse of SpaceToDepth. From OpenCV; the settings may stand in any block.

    With `mode: CRD` the channel is (c * s + i) * s + j instead, as in a pixel shuffle.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.read_settings({"blocksize": 0.0}, {"mode": "DCR"})
        self.side = self.whole_number("blocksize")
        self._blocks_first = self.choice("mode", "DCR", "CRD") == "DCR"

    def plan(self, channels: int, height: int, width: int) -> Shuffle:
        return _to_space(channels, height, width, self.side, blocks_first=self._blocks_first)


def _to_depth(channels: int, height: int, width: int, s: int) -> Shuffle:
    rows, columns = _divided(height, s, "height"), _divided(width, s, "width")
    view = channels, rows, s, columns, s
    return Shuffle(view, (2, 4, 0, 1, 3), (channels * s * s, rows, columns))


def _to_space(channels: int, height: int, width: int, s: int, blocks_first: bool) -> Shuffle:
    fewer = _divided(channels, s * s, "channels")
    result = fewer, height * s, width * s
    if blocks_first:
        return Shuffle((s, s, fewer, height, width), (2, 3, 0, 4, 1), result)
    return Shuffle((fewer, s, s, height, width), (0, 3, 1, 4, 2), result)


def _divided(size: int, divisor: int, what: str) -> int:
    if size % divisor:
        raise ShapeError(f"the bottom's {what}, {size}, must be a multiple of {divisor}")
    return size // divisor
