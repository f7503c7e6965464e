"""SSD's default boxes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register, register_variant
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.forks._common import BoxLayer, image_shape, require_positive
from caffelite.proto.caffe_pb2 import PriorBoxParameter
from caffelite.simd import copies

_SAME_RATIO = 1e-6

_Pair = tuple[float, float]


class _Box(NamedTuple):
    """One of a cell's boxes. Pairs are (x, y)."""

    size: _Pair  # In pixels.
    offset: _Pair  # Of the centre within the cell, in steps.
    shift: _Pair = (0, 0)  # Of the centre, in pixels.


@register("PriorBox")
class PriorBoxLayer(BoxLayer):
    """P boxes around each cell of a feature map, as fractions of the image. From SSD.

    The bottoms, a feature map (N, C, H, W) and the image, give only their sizes. The top is
    (1, 2, H * W * P * 4): corners (x1, y1, x2, y2), then variances. A cell's centre is
    (its index + `offset`) * step. For each `min_size` m and its `max_size` M, both cut to whole
    numbers, the boxes are a square of side m, one of side sqrt(m * M), and for each aspect ratio
    r one that is m * sqrt(r) wide and m / sqrt(r) high.

    OpenCV adds settings. `width` and `height` list the boxes' sizes outright. `offset_h` and
    `offset_w` list centres, and each box is repeated at each. `normalized_bbox: false` gives
    pixels, with x2 and y2 inside the box. With any of these, no size is cut.
    """

    num_bottoms, num_tops = (1, 2), 1
    reads_settings = (
        "prior_box_param",
        *(f"prior_box_param.{name}" for name in ("width", "height", "offset_h", "offset_w")),
        "prior_box_param.normalized_bbox",
    )
    is_pure = True
    kernels = (copies.CONSTANT,)
    _cuts_sizes = True  # The fork keeps sizes in ints, and its models were trained so.
    _clips_by_default = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.prior_box_param
        if settings.width or settings.offset_h or not settings.normalized_bbox:
            self._cuts_sizes = False
        self._boxes = np.array(self.cell_boxes())
        self._variances = _variances(settings)
        self._image_size = _width_and_height(settings, "img_size", "img")
        self._step = _width_and_height(settings, "step", "step")
        if self._image_size is None and len(bottom) < 2:
            raise DefinitionError("needs the image as a second bottom, or an img_size")
        self._cached: tuple[object, Array] | None = None

    def cell_boxes(self) -> list[_Box]:
        sizes = _stated_sizes(self.settings) or _box_sizes(self.settings, self._cuts_sizes)
        return [_Box(size, offset) for size in sizes for offset in _offsets(self.settings)]

    def reads_values_of(self, bottom_index: int) -> bool:
        return False

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        _, _, height, width = image_shape(bottom[0], "the feature map")
        if self._image_size is None and 0 in image_shape(bottom[1], "the image")[2:]:
            raise ShapeError(f"the image, of shape {bottom[1].shape}, has no pixels")
        top[0].reshape(1, 2, height * width * len(self._boxes) * 4)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite()[...] = self.constant(bottom)

    def constant(self, bottom: Blobs) -> Array:
        """The top's values for bottoms of these sizes."""
        is_stated = self.settings.HasField("clip")
        clips = self.settings.clip if is_stated else self._clips_by_default or self.like_opencv
        key = [blob.shape[2:] for blob in bottom], clips
        if self._cached is None or self._cached[0] != key:
            image = self._image_size or (bottom[1].width, bottom[1].height)
            corners = self._corners(bottom[0].width, bottom[0].height, np.array(image))
            corners = corners.clip(0, 1) if clips else corners
            values = np.stack([corners, np.broadcast_to(self._variances, corners.shape)])
            self._cached = key, values.astype(self.dtype).reshape(1, 2, corners.size)
        return self._cached[1]

    def _corners(self, width: int, height: int, image: Array) -> Array:
        sizes, offsets, shifts = self._boxes.swapaxes(0, 1)
        cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
        centres = (cells[:, :, None] + offsets) * (self._step or image / (width, height)) + shifts
        low, high = centres - sizes / 2, centres + sizes / 2
        if self.settings.normalized_bbox:
            return np.concatenate([low / image, high / image], axis=-1)
        return np.concatenate([low, high - 1], axis=-1)


@register_variant("PriorBox", "FaceBoxes", lambda param: param.fork == "faceboxes")
class FaceBoxesPriorBoxLayer(PriorBoxLayer):
    """The PriorBox of the fork `faceboxes`, which has more of the small squares.

    The square of a `min_size` m has side m - 1. Size 32 gives 16 of them, moved by -16, -8, 0 and
    8 pixels down and across; size 64 gives 4, moved by -16 and 0.
    """

    def cell_boxes(self) -> list[_Box]:
        plain, boxes = super().cell_boxes(), []
        squares = {(int(side),) * 2 for side in self.settings.min_size}
        for box in plain:
            if box.size not in squares:
                boxes.append(box)
                continue
            side = box.size[0]
            shifts = (-16, -8, 0, 8) if side == 32 else (-16, 0) if side == 64 else (0,)
            boxes += [_Box((side - 1,) * 2, box.offset, (x, y)) for y in shifts for x in shifts]
        return boxes


@register_variant("PriorBox", "TextBoxes", lambda param: param.fork == "textboxes")
class TextBoxesPriorBoxLayer(PriorBoxLayer):
    """The PriorBox of the fork `textboxes`. Each box has a copy at the cell's lower edge.

    Sizes are not cut to whole numbers, and `clip` is true by default.
    """

    _cuts_sizes = False
    _clips_by_default = True

    def cell_boxes(self) -> list[_Box]:
        pairs = ((box, box._replace(offset=(box.offset[0], 1))) for box in super().cell_boxes())
        return [box for pair in pairs for box in pair]


def boxes_per_cell(settings: PriorBoxParameter) -> int:
    """As SSD counts them."""
    return len(_stated_sizes(settings) or _box_sizes(settings, True)) * len(_offsets(settings))


def _offsets(settings: PriorBoxParameter) -> list[_Pair]:
    offsets = _pairs(settings, "offset_w", "offset_h")
    if offsets and settings.HasField("offset"):
        raise DefinitionError("give offset, or offset_h and offset_w, but not both")
    offsets = offsets or [(settings.offset,) * 2]
    if not np.isfinite(offsets).all():
        raise DefinitionError(f"an offset must be a number, but they are {offsets}")
    return offsets


def _stated_sizes(settings: PriorBoxParameter) -> list[_Pair]:
    sizes = _pairs(settings, "width", "height")
    if sizes and (settings.min_size or settings.max_size or settings.aspect_ratio):
        raise DefinitionError("width and height replace min_size, max_size and aspect_ratio")
    for width, height in sizes:
        require_positive(width=width, height=height)
    return sizes


def _pairs(settings: PriorBoxParameter, first: str, second: str) -> list[_Pair]:
    across, down = getattr(settings, first), getattr(settings, second)
    if len(across) != len(down):
        raise DefinitionError(f"there are {len(across)} {first} for {len(down)} {second}")
    return list(zip(across, down, strict=True))


def _box_sizes(settings: PriorBoxParameter, cuts: bool) -> list[_Pair]:
    if not settings.min_size:
        raise DefinitionError("prior_box_param needs a min_size")
    if settings.max_size and len(settings.max_size) != len(settings.min_size):
        raise DefinitionError(
            f"there are {len(settings.max_size)} max_size for {len(settings.min_size)} min_size"
        )
    roots = [math.sqrt(ratio) for ratio in _aspect_ratios(settings)]
    sizes: list[_Pair] = []
    for index, min_size in enumerate(settings.min_size):
        require_positive(min_size=min_size)
        side = int(min_size) if cuts else min_size
        sizes.append((side, side))
        for max_size in settings.max_size[index : index + 1]:
            if not min_size < max_size < math.inf:
                raise DefinitionError(f"max_size {max_size:g} must exceed min_size {min_size:g}")
            larger = math.sqrt(side * (int(max_size) if cuts else max_size))
            sizes.append((larger, larger))
        sizes += [(side * root, side / root) for root in roots]
    return sizes


def _aspect_ratios(settings: PriorBoxParameter) -> list[float]:
    """Those other than 1."""
    ratios = [1.0]
    for ratio in settings.aspect_ratio:
        require_positive(aspect_ratio=ratio)
        if all(abs(ratio - known) >= _SAME_RATIO for known in ratios):
            ratios += [ratio, 1 / ratio] if settings.flip else [ratio]
    return ratios[1:]


def _variances(settings: PriorBoxParameter) -> Array:
    if len(settings.variance) not in (0, 1, 4):
        raise DefinitionError(f"give one variance or four, not {len(settings.variance)}")
    for variance in settings.variance:
        require_positive(variance=variance)
    return np.array(settings.variance or [0.1])


def _width_and_height(
    settings: PriorBoxParameter, both: str, stem: str
) -> tuple[float, float] | None:
    """A setting given once, or as `stem`_w and `stem`_h."""
    given = {field.name for field, _ in settings.ListFields()}
    names = [f"{stem}_w", f"{stem}_h"]
    if given.isdisjoint(names):
        if both not in given:
            return None
        names = [both, both]
    elif both in given:
        raise DefinitionError(f"give {both}, or {stem}_h and {stem}_w, but not both")
    require_positive(**{name: getattr(settings, name) for name in names})
    return getattr(settings, names[0]), getattr(settings, names[1])
