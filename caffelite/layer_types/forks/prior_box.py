"""SSD's default boxes."""

from __future__ import annotations

import math

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.forks._common import BoxLayer, image_shape, require_positive
from caffelite.proto.caffe_pb2 import PriorBoxParameter

_SAME_RATIO = 1e-6


@register("PriorBox")
class PriorBoxLayer(BoxLayer):
    """P boxes around each cell of a feature map, as fractions of the image. From SSD.

    The bottoms, a feature map (N, C, H, W) and the image, give only their sizes. The top is
    (1, 2, H * W * P * 4): corners (x1, y1, x2, y2), then variances. A cell's centre is
    (its index + `offset`) * step. For each `min_size` m and its `max_size` M, both cut to whole
    numbers, the boxes are a square of side m, one of side sqrt(m * M), and for each aspect ratio
    r one that is m * sqrt(r) wide and m / sqrt(r) high.
    """

    num_bottoms, num_tops = (1, 2), 1

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.prior_box_param
        self._box_sizes = _box_sizes(settings)
        self._variances = _variances(settings)
        self._image_size = _width_and_height(settings, "img_size", "img")
        self._step = _width_and_height(settings, "step", "step")
        if not math.isfinite(settings.offset):
            raise DefinitionError(f"offset must be a number, not {settings.offset}")
        if self._image_size is None and len(bottom) < 2:
            raise DefinitionError("needs the image as a second bottom, or an img_size")
        self._cached: tuple[tuple[Shape, ...], Array] | None = None

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        _, _, height, width = image_shape(bottom[0], "the feature map")
        if self._image_size is None and 0 in image_shape(bottom[1], "the image")[2:]:
            raise ShapeError(f"the image, of shape {bottom[1].shape}, has no pixels")
        top[0].reshape(1, 2, height * width * self._box_sizes.size * 2)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite()[...] = self.priors(bottom)

    def priors(self, bottom: Blobs) -> Array:
        """The top's values for bottoms of these sizes."""
        sizes = tuple(blob.shape[2:] for blob in bottom)
        if self._cached is None or self._cached[0] != sizes:
            image = self._image_size or (bottom[1].width, bottom[1].height)
            corners = self._corners(bottom[0].width, bottom[0].height, np.array(image))
            values = np.stack([corners, np.broadcast_to(self._variances, corners.shape)])
            self._cached = sizes, values.astype(self.dtype).reshape(1, 2, corners.size)
        return self._cached[1]

    def _corners(self, width: int, height: int, image: Array) -> Array:
        settings = self.param.prior_box_param
        cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
        centres = (cells[:, :, None] + settings.offset) * (self._step or image / (width, height))
        half = self._box_sizes / 2
        corners = np.concatenate([(centres - half) / image, (centres + half) / image], axis=-1)
        return corners.clip(0, 1) if settings.clip else corners


def _box_sizes(settings: PriorBoxParameter) -> Array:
    """Width and height of each box of a cell."""
    if not settings.min_size:
        raise DefinitionError("prior_box_param needs a min_size")
    if settings.max_size and len(settings.max_size) != len(settings.min_size):
        raise DefinitionError(
            f"there are {len(settings.max_size)} max_size for {len(settings.min_size)} min_size"
        )
    roots = [math.sqrt(ratio) for ratio in _aspect_ratios(settings)]
    sizes: list[tuple[float, float]] = []
    for index, min_size in enumerate(settings.min_size):
        require_positive(min_size=min_size)
        side = int(min_size)  # The fork keeps sizes in ints, and its models were trained so.
        sizes.append((side, side))
        for max_size in settings.max_size[index : index + 1]:
            if not min_size < max_size < math.inf:
                raise DefinitionError(f"max_size {max_size:g} must exceed min_size {min_size:g}")
            larger = math.sqrt(side * int(max_size))
            sizes.append((larger, larger))
        sizes += [(side * root, side / root) for root in roots]
    return np.array(sizes, np.float64)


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
