"""The two layers called Upsample: nearest-neighbour resizing, and SegNet's unpooling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite._kernels.resample import unpool, unpool_backward
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.forks._common import (
    image_shape,
    require_positive,
    zero_diffs,
)
from caffelite.layer_types.forks._taps import Taps, resized, resized_backward
from caffelite.proto.caffe_pb2 import UpsampleParameter
from caffelite.simd import resample


@register("Upsample")
class UpsampleLayer(Layer):
    """Enlarges feature maps, in one of two ways.

    With one bottom, as in the YOLO ports, y[h, w] = x[h // scale, w // scale]; `scale` defaults
    to 1. With two, as in SegNet, y is 0 but for y[n, c].flat[mask] = x, where the mask is the
    second top of a MAX Pooling. The top is then H * scale - `pad_out_h` high, and `scale` defaults
    to 2. `scale_h` and `scale_w` may replace `scale`.

    `upsample_h` and `upsample_w` give the top's size outright. With one bottom, row h then comes
    from row h * H // `upsample_h`.
    """

    num_bottoms, num_tops = (1, 2), 1
    backward_reads_top = False
    is_pure = True
    kernels = (resample.NEAREST, resample.UNPOOL)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.upsample_param
        self.unpools = len(bottom) == 2
        self.scales = _scales(settings, default=2 if self.unpools else 1)
        self._trims = settings.pad_out_h, settings.pad_out_w
        self.stated_size = None
        if settings.HasField("upsample_h") or settings.HasField("upsample_w"):
            require_positive(upsample_h=settings.upsample_h, upsample_w=settings.upsample_w)
            self.stated_size = settings.upsample_h, settings.upsample_w
        if not self.unpools and any(self._trims):
            raise DefinitionError(
                "pad_out_h and pad_out_w are for unpooling, "
                "which needs a Pooling layer's mask as a second bottom"
            )

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        num, channels, *size = image_shape(bottom[0])
        if bottom[-1].shape != bottom[0].shape:
            raise ShapeError(f"the mask has shape {bottom[1].shape}, not {bottom[0].shape}")
        scaled = [n * s - trim for n, s, trim in zip(size, self.scales, self._trims, strict=True)]
        if self.stated_size and 0 in size and not self.unpools:
            raise ShapeError(f"the bottom, of shape {bottom[0].shape}, has no pixels to enlarge")
        top[0].reshape(num, channels, *(self.stated_size or scaled))

    def sources(self, bottom: Blobs, top: Blobs) -> list[Array]:
        """For the top's rows and columns, those of the bottom that they copy."""
        sizes = zip(bottom[0].shape[2:], top[0].shape[2:], strict=True)
        return [np.arange(new) * old // new for old, new in sizes]

    def _taps(self, bottom: Blobs, top: Blobs) -> list[Taps]:
        return list(map(Taps.nearest, self.sources(bottom, top), bottom[0].shape[2:]))

    def _blocks(self, large: Array) -> Array:
        """Axes 3 and 5 run over the copies of one pixel."""
        (num, channels, height, width), (down, across) = large.shape, self.scales
        return large.reshape(num, channels, height // down, down, width // across, across)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].read(), top[0].overwrite()
        if self.unpools:
            unpool(*map(_by_map, (x, bottom[1].read(), y)))
        elif self.stated_size:
            y[...] = resized(x, self._taps(bottom, top))
        else:
            self._blocks(y)[...] = x[:, :, :, None, :, None]

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        zero_diffs(bottom[1:], propagate_down[1:])
        if propagate_down[0]:
            dy, dx = top[0].read_diff(), bottom[0].overwrite_diff()
            if self.unpools:
                unpool_backward(*map(_by_map, (dy, bottom[1].read(), dx)))
            elif self.stated_size:
                dx[...] = resized_backward(dy, self._taps(bottom, top))
            else:
                self._blocks(dy).sum(axis=(3, 5), out=dx)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        if axis < 2:
            return POINT
        scale = self.scales[axis - 2]
        return (
            None if self.unpools or self.stated_size else Footprint(scale, scale, transposed=True)
        )


def _scales(settings: UpsampleParameter, default: int) -> tuple[int, int]:
    if settings.HasField("scale_h") or settings.HasField("scale_w"):
        if settings.HasField("scale"):
            raise DefinitionError("give scale, or scale_h and scale_w, but not both")
        require_positive(scale_h=settings.scale_h, scale_w=settings.scale_w)
        return settings.scale_h, settings.scale_w
    scale = settings.scale if settings.HasField("scale") else default
    require_positive(scale=scale)
    return scale, scale


def _by_map(array: Array) -> Array:
    num, channels, height, width = array.shape
    return array.reshape(num * channels, height * width, 1)
