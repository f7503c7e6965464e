"""`noise_param`: filters that the SSD fork takes from OpenCV, with its fixed settings."""

from __future__ import annotations

import io
from collections.abc import Callable

import numpy as np

from caffelite._kernels import photo
from caffelite.core.storage import Array
from caffelite.data.augmentation.common import Taps, blend, colour_of, require_rising, to_bytes
from caffelite.errors import DefinitionError, ShapeError
from caffelite.proto.caffe_pb2 import NoiseParameter

# The shares of blue, green and red, of 2^15. OpenCV rounds them one way for grey, one for YCrCb.
_GREY, _Y = np.array([[3735, 19235, 9798], [3736, 19234, 9798]], np.int32)
_BLUR_RADIUS, _BLUR_SIGMA = 3, 1.5
_TILES, _CLIP_LIMIT = 8, 4
_POSTER_STEP = 64
_JPEG_SIDE = 65500  # The longest that libjpeg writes.
# Linear blue, green and red (the rows) in CIE XYZ, relative to the white of D65.
_XYZ = np.array(
    [[0.180423, 0.072169, 0.950227], [0.357580, 0.715160, 0.119193], [0.412453, 0.212671, 0.019334]]
) / (0.950456, 1, 1.088754)


class Noise:
    def __init__(self, param: NoiseParameter) -> None:
        require_rising(0, 1, param, "prob")
        require_rising(-np.inf, 100, param, "jpeg")
        require_rising(0, 1, param.saltpepper_param, "fraction")
        if param.saltpepper and not param.saltpepper_param.value:
            raise DefinitionError("saltpepper needs a value, in saltpepper_param")
        self._param = param

    def apply(self, image: Array, generator: np.random.Generator) -> Array:
        """A stated `prob` is the chance of all the filters together; colour spaces always apply."""
        param = self._param
        if image.shape[2] != 3 and (param.convert_to_hsv or param.convert_to_lab):
            raise ShapeError("convert_to_hsv and convert_to_lab need colour; set force_color")
        if image.shape[2] not in (1, 3):
            raise ShapeError(f"noise_param needs 1 or 3 channels, not {image.shape[2]}")
        if not param.HasField("prob") or generator.random() < param.prob:
            image = self._filtered(image, generator)
        if param.convert_to_hsv:
            image = photo.to_hsv(np.ascontiguousarray(image))
        return _to_lab(image) if param.convert_to_lab else image

    def _filtered(self, image: Array, generator: np.random.Generator) -> Array:
        param = self._param
        filters: list[tuple[bool, Callable[[Array], Array]]] = [
            (param.decolorize, lambda x: np.repeat(_luma(x, _GREY)[:, :, None], x.shape[2], 2)),
            (param.gauss_blur, lambda x: blend(x, _gaussian(len(x)), _gaussian(x.shape[1]))),
            (param.hist_eq, lambda x: _with_luma(x, _equalized)),
            (param.clahe, lambda x: _with_luma(x, _equalized_by_tile)),
            (param.jpeg > 0, lambda x: _through_jpeg(x, int(param.jpeg))),
            (param.erode, _eroded),
            (param.posterize, lambda x: x // _POSTER_STEP * _POSTER_STEP + _POSTER_STEP // 2),
            (param.inverse, np.invert),
            (param.saltpepper, lambda x: self._speckled(x, generator)),
        ]
        for is_wanted, change in filters:
            image = change(image) if is_wanted else image
        return image

    def _speckled(self, image: Array, generator: np.random.Generator) -> Array:
        settings, pixels = self._param.saltpepper_param, image.reshape(-1, image.shape[2]).copy()
        spots = generator.integers(len(pixels), size=round(settings.fraction * len(pixels)))
        pixels[spots] = colour_of(settings.value, image.shape[2], "saltpepper_param's value")
        return pixels.reshape(image.shape)


def _luma(image: Array, shares: Array) -> Array:
    if image.shape[2] == 1:
        return image[:, :, 0]
    return np.asarray(np.einsum("yxc,c->yx", image, shares) + 2**14 >> 15, np.uint8)


def _with_luma(image: Array, change: Callable[[Array], Array]) -> Array:
    """In YCrCb, a change of Y alone adds the same amount to blue, green and red."""
    luma = _luma(image, _Y)
    return to_bytes(image + (change(luma).astype(np.int16) - luma)[:, :, None])


def _gaussian(size: int) -> Taps:
    offsets = np.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1)
    weights = np.exp(-((offsets / _BLUR_SIGMA) ** 2) / 2)
    mirrored = np.pad(np.arange(size), _BLUR_RADIUS, "reflect")
    indices = mirrored[np.arange(size)[:, None] + offsets + _BLUR_RADIUS]
    return indices, np.tile(weights / weights.sum(), (size, 1))


def _equalized(luma: Array) -> Array:
    """The darkest level becomes 0, and the others spread by their ranks up to 255."""
    ranks = np.bincount(luma.ravel()).cumsum()
    ranks -= ranks[luma.min()]
    return to_bytes(ranks * (255 / ranks[-1])).take(luma) if ranks[-1] else luma


def _equalized_by_tile(luma: Array) -> Array:
    """CLAHE: each pixel blends the equalizations of the four tiles nearest to it."""
    extended = luma
    if any(size % _TILES for size in luma.shape):
        extended = np.pad(luma, [(0, _TILES - size % _TILES) for size in luma.shape], "reflect")
    height, width = (size // _TILES for size in extended.shape)
    tiles = extended.reshape(_TILES, height, _TILES, width).swapaxes(1, 2)
    tables = np.array([[_limited_equalization(tile) for tile in row] for row in tiles])
    blended = sum(
        tables[rows[:, None], columns, luma] * np.outer(down, across)
        for rows, down in _nearest_tiles(luma.shape[0], height)
        for columns, across in _nearest_tiles(luma.shape[1], width)
    )
    return to_bytes(blended)


def _limited_equalization(tile: Array) -> Array:
    limit = max(_CLIP_LIMIT * tile.size // 256, 1)
    counts = np.bincount(tile.ravel(), minlength=256).clip(max=limit)
    for_each, left_over = divmod(tile.size - int(counts.sum()), 256)
    counts += for_each
    counts[:: 256 // max(left_over, 1)][:left_over] += 1
    return to_bytes(counts.cumsum() * (255 / tile.size))


def _nearest_tiles(size: int, tile_size: int) -> list[Taps]:
    before, share = np.divmod(np.arange(size) / tile_size - 0.5, 1)
    tiles = (before.astype(int) + np.arange(2)[:, None]).clip(0, _TILES - 1)
    return [(tiles[0], 1 - share), (tiles[1], share)]


def _through_jpeg(image: Array, quality: int) -> Array:
    from PIL import Image

    if max(image.shape) > _JPEG_SIDE:
        raise ShapeError(f"noise_param's jpeg needs sides of at most {_JPEG_SIDE:,} pixels")
    file, rgb = io.BytesIO(), image[:, :, ::-1] if image.shape[2] == 3 else image[:, :, 0]
    Image.fromarray(rgb).save(file, "JPEG", quality=quality)
    return np.atleast_3d(np.asarray(Image.open(file)))[:, :, ::-1]


def _eroded(image: Array) -> Array:
    """The darkest of each pixel and its four neighbours."""
    wide = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
    neighbours = wide[:-2, 1:-1], wide[2:, 1:-1], wide[1:-1, :-2], wide[1:-1, 2:]
    return np.asarray(np.minimum.reduce([image, *neighbours]))


def _to_lab(image: Array) -> Array:
    """CIE L*a*b* of sRGB, in float32, with L from 0 to 100."""
    levels = np.arange(256) / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    xyz = np.einsum("yxc,cd->dyx", linear.take(image), _XYZ)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], 2).astype(np.float32)
