"""FlowNet's Resample and Accum, and OpenCV's Resize."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import BlobCount, Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.forks._common import image_shape, require_positive, zero_diffs
from caffelite.layer_types.forks._loose import LooseLayer
from caffelite.layer_types.forks._taps import Taps, cubic, resized, resized_backward, tent
from caffelite.proto.caffe_pb2 import ResampleParameter


class ResizingLayer(Layer):
    """Brings its first `source_count` bottoms to one size, and joins their channels.

    A further bottom gives that size, and gets no gradient.
    """

    num_bottoms: BlobCount = (1, 2)
    num_tops = 1
    backward_reads_top = False
    is_pure = True
    source_count = 1

    def new_size(self, sizes: Sequence[Shape]) -> Shape:
        """The top's height and width, if no bottom gives them."""
        raise NotImplementedError

    def taps(self, old: Shape, new: Shape) -> list[Taps]:
        """For the rows and for the columns."""
        raise NotImplementedError

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index < self.source_count

    def reads_values_of(self, bottom_index: int) -> bool:
        return bottom_index < self.source_count

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shapes = [image_shape(blob, f"bottom {index}") for index, blob in enumerate(bottom)]
        sources, sizes = shapes[: self.source_count], [shape[2:] for shape in shapes]
        if any(shape[0] != shapes[0][0] for shape in sources) or not all(map(min, sizes)):
            raise ShapeError(f"the bottoms {shapes} need one batch size, and some pixels each")
        size = sizes[-1] if len(bottom) > self.source_count else self.new_size(sizes)
        if min(size) < 1:
            raise ShapeError(f"the bottom {shapes[0]} would be resized to {tuple(size)}")
        top[0].reshape(shapes[0][0], sum(shape[1] for shape in sources), *size)

    def _parts(self, bottom: Blobs, whole: Array) -> list[tuple[Blob, Array, list[Taps]]]:
        """Each source, with its channels of the top's data or diff, and its taps."""
        sources = bottom[: self.source_count]
        parts = np.split(whole, np.cumsum([blob.channels for blob in sources[:-1]], dtype=int), 1)
        return [
            (blob, part, self.taps(blob.shape[2:], part.shape[2:]))
            for blob, part in zip(sources, parts, strict=True)
            if blob.count
        ]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for blob, y, taps in self._parts(bottom, top[0].overwrite()):
            y[...] = resized(blob.read(), taps)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        zero_diffs(bottom, propagate_down)
        for blob, dy, taps in self._parts(bottom, top[0].read_diff()):
            if propagate_down[list(bottom).index(blob)]:
                blob.modify_diff()[...] += resized_backward(dy, taps)


@register("Resample")
class ResampleLayer(ResizingLayer):
    """Resizes to a second bottom's size, else to `height` x `width`, else by `factor`.

    With fy = H / height and fx = W / width, output (i, j) lies at y = i * fy + fx / 2 - 0.5 and
    x = j * fx + fy / 2 - 0.5. The half steps are swapped, as in the fork. `type` is LINEAR, CUBIC
    or NEAREST. If `antialias` and either factor is above 1, each axis's kernel is stretched by its
    factor. Pixels outside the map have no weight. From FlowNet.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.resample_param
        if settings.type == ResampleParameter.AREA:
            raise DefinitionError("type must be LINEAR, CUBIC or NEAREST; FlowNet has no AREA")
        self._has_size = settings.HasField("height") or settings.HasField("width")
        if len(bottom) == 1 and settings.HasField("factor") and not self._has_size:
            require_positive(factor=settings.factor)
        elif len(bottom) == 1:
            require_positive(height=settings.height, width=settings.width)

    def new_size(self, sizes: Sequence[Shape]) -> Shape:
        if self._has_size:
            return self.settings.height, self.settings.width
        return _zoomed(sizes[0], [self.settings.factor] * 2)

    def taps(self, old: Shape, new: Shape) -> list[Taps]:
        factors = [before / after for before, after in zip(old, new, strict=True)]
        smooths = self.settings.antialias and max(factors) > 1
        return [
            self._axis_taps(old[axis], new[axis], factors[axis], factors[1 - axis], smooths)
            for axis in (0, 1)
        ]

    def _axis_taps(self, old: int, new: int, factor: float, other: float, smooths: bool) -> Taps:
        if self.settings.type == ResampleParameter.NEAREST:
            # In float32, as in the fork: the last bit decides between two pixels.
            steps = np.arange(new, dtype=np.float32) * np.float32(factor)
            return Taps.nearest(steps + np.float32(other / 2), old)
        kernel, reach = (cubic, 2) if self.settings.type == ResampleParameter.CUBIC else (tent, 1)
        stretch, positions = factor if smooths else 1, np.arange(new) * factor + other / 2 - 0.5
        return Taps.filtered(positions, old, lambda d: kernel(d / stretch), reach * stretch)


@register("Accum")
class AccumLayer(ResizingLayer):
    """Resizes the bottoms bilinearly, with aligned corners, and joins their channels.

    With `have_reference` the last bottom only gives the size. Otherwise that is the largest height
    and width, rounded up to `size_divisible_by` or replaced by `top_height` x `top_width`, if that
    makes both larger. From FlowNet.
    """

    num_bottoms = (1, None)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.source_count = len(bottom) - self.param.accum_param.have_reference
        if not self.source_count:
            raise DefinitionError("with have_reference, it takes at least 2 bottom blobs")

    def new_size(self, sizes: Sequence[Shape]) -> Shape:
        settings, (height, width) = self.param.accum_param, map(max, zip(*sizes, strict=True))
        wanted = settings.top_height, settings.top_width
        if divisor := settings.size_divisible_by:
            wanted = height + -height % divisor, width + -width % divisor
        return wanted if wanted[0] > height and wanted[1] > width else (height, width)

    def taps(self, old: Shape, new: Shape) -> list[Taps]:
        return list(map(Taps.aligned, old, new))


@register("Resize")
class ResizeLayer(ResizingLayer, LooseLayer):
    """Resizes to a second bottom's size, else by `zoom_factor`, else to `height` x `width`.

    `interpolation` is `nearest`, `bilinear` or `opencv_linear`. Row i is read at i * H / H_out,
    unless `align_corners` or `half_pixel_centers` is set; `opencv_linear` implies the second.
    `zoom_factor_y` and `zoom_factor_x` are for one axis each. From OpenCV; the settings may stand
    in any block.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        names = "height width zoom_factor zoom_factor_y zoom_factor_x"
        flags = "align_corners half_pixel_centers"
        self.read_settings(dict.fromkeys(f"{names} {flags}".split(), 0.0), {"interpolation": ""})
        self._method = self.choice("interpolation", "nearest", "bilinear", "opencv_linear")
        self._zooms = [
            self.numbers[f"zoom_factor_{a}"] or self.numbers["zoom_factor"] for a in "yx"
        ]
        if len(bottom) == 1 and not all(self._zooms):
            self._size = self.whole_number("height"), self.whole_number("width")

    def new_size(self, sizes: Sequence[Shape]) -> Shape:
        return _zoomed(sizes[0], self._zooms) if all(self._zooms) else self._size

    def taps(self, old: Shape, new: Shape) -> list[Taps]:
        return list(map(self._axis_taps, old, new))

    def _axis_taps(self, old: int, new: int) -> Taps:
        aligned, indices = self.numbers["align_corners"], np.arange(new)
        centred = self.numbers["half_pixel_centers"] or self._method == "opencv_linear"
        step = (old - 1) / (new - 1) if aligned and new > 1 else old / new
        if self._method != "nearest":
            return Taps.linear(
                (indices + 0.5) * old / new - 0.5 if centred else indices * step, old
            )
        # In OpenCV's precisions: the last bit decides between two pixels.
        if not (aligned or centred):
            return Taps.nearest(indices * (1 / (new / old)), old)
        positions = indices.astype(np.float32) * np.float32(step)
        return Taps.nearest(positions + np.float32(step / 2 if centred else 0.5), old)


def _zoomed(size: Shape, factors: Sequence[float]) -> Shape:
    """The products are rounded to float32 first, so that 10 times 0.7 is 7."""
    products = (min(n * factor, 2.0**62) for n, factor in zip(size, factors, strict=True))
    return tuple(math.floor(np.float32(max(product, 0))) for product in products)
