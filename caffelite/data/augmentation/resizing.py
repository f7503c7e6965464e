"""`resize_param`: OpenCV's five ways to resize, with or without keeping the aspect ratio."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from caffelite._kernels.image_blob import ImageToPlanes
from caffelite.core.storage import Array
from caffelite.data.augmentation.common import Taps, blend, colour_of
from caffelite.errors import DefinitionError
from caffelite.formats.image_decoding import check_pixel_count
from caffelite.formats.images import check_resize, resize_nearest
from caffelite.proto.caffe_pb2 import ResizeParameter

WHOLE = np.array([0.0, 0, 1, 1])
_PAD_MODES: dict[int, Literal["reflect", "edge"]] = {
    ResizeParameter.MIRRORED: "reflect",
    ResizeParameter.REPEAT_NEAREST: "edge",
}


class Resizing:
    def __init__(self, param: ResizeParameter) -> None:
        if not (param.height and param.width):
            raise DefinitionError(
                f"resize_param needs a height and a width, not {param.height} x {param.width}"
            )
        check_pixel_count(param.height, param.width, "resized image")
        self._param, self._methods = param, list(param.interp_mode) or [ResizeParameter.LINEAR]

    def apply(self, image: Array, generator: np.random.Generator) -> tuple[Array, Array]:
        """The new picture, and its frame as a box in the old one, which padding makes larger."""
        param, (height, width) = self._param, self._size_for(*image.shape[:2])
        image = resize(image, height, width, self._methods[generator.integers(len(self._methods))])
        if param.resize_mode != ResizeParameter.FIT_LARGE_SIZE_AND_PAD:
            return image, WHOLE
        top, left = (param.height - height) // 2, (param.width - width) // 2
        frame = np.array([-left, -top, param.width - left, param.height - top])
        return self._padded(image, top, left), frame / (width, height, width, height)

    def _size_for(self, height: int, width: int) -> tuple[int, int]:
        param = self._param
        if param.resize_mode == ResizeParameter.WARP:
            return param.height, param.width
        is_wider = width * param.height > param.width * height
        if is_wider == (param.resize_mode == ResizeParameter.FIT_LARGE_SIZE_AND_PAD):
            return max(param.width * height // width, 1), param.width
        return param.height, max(param.height * width // height, 1)

    def _padded(self, image: Array, top: int, left: int) -> Array:
        param, (height, width, channels) = self._param, image.shape
        if mode := _PAD_MODES.get(param.pad_mode):
            margins = (top, param.height - height - top), (left, param.width - width - left), (0, 0)
            return np.pad(image, margins, mode)
        colour = colour_of(param.pad_value, channels, "pad_value")
        return on_canvas(image, (param.height, param.width), (top, left), colour)


def on_canvas(image: Array, size: tuple[int, int], corner: tuple[int, int], colour: Array) -> Array:
    canvas = np.empty((*size, len(colour)), np.uint8)
    canvas.reshape(size[0], -1)[:] = np.tile(colour, size[1])  # By whole rows, which is quick.
    canvas[corner[0] :, corner[1] :][: image.shape[0], : image.shape[1]] = image
    return canvas


def resize(image: Array, height: int, width: int, method: int = ResizeParameter.LINEAR) -> Array:
    """As `cv2.resize` does: exactly for LINEAR and NEAREST, and otherwise to one level."""
    if image.shape[:2] == (height, width):
        return image
    if method == ResizeParameter.LINEAR:
        return linear_planes(image, height, width).astype(np.uint8).transpose(1, 2, 0)
    if method == ResizeParameter.NEAREST:
        return resize_nearest(image, height, width)
    check_resize(image, height, width)
    grows = height > image.shape[0] or width > image.shape[1]
    make_taps = _growing_area if method == ResizeParameter.AREA and grows else _TAPS[method]

    def taps(old: int, new: int) -> Taps:
        indices, weights = make_taps(np.arange(new)[:, None], new / old)
        return indices.clip(0, old - 1), weights / weights.sum(1, keepdims=True)

    return blend(image, taps(image.shape[0], height), taps(image.shape[1], width))


def linear_planes(image: Array, height: int, width: int) -> Array:
    """LINEAR resizing, to float32 with the channels first."""
    check_resize(image, height, width)
    planes = np.empty((image.shape[2], height, width), np.float32)
    ImageToPlanes(image, planes, (), (1,), False, False)()
    return planes


# Each of these takes a column of the results' positions, and the new size over the old.


def _area(positions: Array, zoom: float) -> Taps:
    starts, ends = positions / zoom, (positions + 1) / zoom
    indices = np.floor(starts) + np.arange(math.ceil(1 / zoom) + 1)
    return indices, (np.minimum(indices + 1, ends) - np.maximum(indices, starts)).clip(0)


def _growing_area(positions: Array, zoom: float) -> Taps:
    """If either side grows, OpenCV blends two pixels along both axes, even if one shrinks a lot."""
    first = np.floor(positions * (1 / zoom))
    second_share = (positions + 1 - (first + 1) * zoom).clip(0) % 1
    return first + np.arange(2), np.hstack([1 - second_share, second_share])


def _around(positions: Array, zoom: float, radius: int) -> tuple[Array, Array]:
    """The pixels on both sides of each sample, and their distances from it."""
    centres = (positions + 0.5) / zoom - 0.5
    indices = np.floor(centres) + np.arange(1 - radius, 1 + radius)
    return indices, abs(indices - centres)


def _cubic(positions: Array, zoom: float) -> Taps:
    """Keys' kernel, with OpenCV's a = -0.75."""
    indices, d = _around(positions, zoom, 2)
    return indices, np.where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)


def _lanczos(positions: Array, zoom: float) -> Taps:
    indices, d = _around(positions, zoom, 4)
    return indices, np.sinc(d) * np.sinc(d / 4)


_TAPS: dict[int, Callable[[Array, float], Taps]] = {
    ResizeParameter.AREA: _area,
    ResizeParameter.CUBIC: _cubic,
    ResizeParameter.LANCZOS4: _lanczos,
}
