"""Batches of windows cut from images and warped to one size, for training R-CNN."""

from __future__ import annotations

import functools
import math
import os
from typing import Any, NamedTuple

import numpy as np

from caffelite.core.storage import Array
from caffelite.data.lists import listed_at
from caffelite.data.order import Deal
from caffelite.data.prefetch import decode_all
from caffelite.data.transform import Mean, dimensions, empty_batch
from caffelite.data.window_file import LabelledBox, read_window_file
from caffelite.errors import DataError, DefinitionError, ShapeError
from caffelite.formats.images import read_image, resize
from caffelite.limits import require_blob_shape
from caffelite.proto.caffe_pb2 import TransformationParameter, WindowDataParameter

_float = np.float32  # Caffe's arithmetic; it decides which way a coordinate is rounded.


def _rounded(value: Any) -> int:
    """Halves go away from zero, as in C."""
    return int(math.copysign(math.floor(abs(float(value)) + 0.5), value))


class _Span(NamedTuple):
    """Along one axis: the pixels of the image to take, and the place they are warped to."""

    source: slice
    target: slice


def _span(first: int, last: int, limit: int, size: int, mirror: bool) -> _Span:
    """What of `first` to `last` lies outside the image stays zero in the result."""
    start, stop = max(first, 0), min(last + 1, limit)
    zoom = _float(size) / _float(last + 1 - first)
    margin = _rounded(_float(last + 1 - stop if mirror else start - first) * zoom)
    length = _rounded(_float(stop - start) * zoom)
    return _Span(slice(start, stop), slice(margin, min(margin + length, size)))


class WindowSource:
    """Each batch is background windows and then foreground ones, drawn with replacement."""

    def __init__(
        self, param: WindowDataParameter, transform: TransformationParameter, dtype: np.dtype[Any]
    ) -> None:
        _check_settings(param, transform.crop_size)
        self._param, self._dtype = param, dtype
        self._size, self._mirror = transform.crop_size, transform.mirror
        self._scale = param.scale * transform.scale
        self._channels, windows = read_window_file(param.source)
        self._foreground, self._background = _sort_windows(windows, param)
        require_blob_shape((1, self._channels, self._size, self._size), "a batch")
        self._mean = self._central_mean(Mean(transform, dtype))
        self._folder = os.getcwd()
        self._read = functools.cache(read_image) if param.cache_images else read_image

    def _central_mean(self, mean: Mean) -> Array:
        values, size = mean.for_channels(self._channels), self._size
        if not mean.is_image:
            return np.broadcast_to(values, (self._channels, size, size))
        if min(values.shape[1:]) < size:
            raise ShapeError(f"{mean.name} is {dimensions(values.shape)}, but crop_size is {size}")
        top, left = ((extent - size) // 2 for extent in values.shape[1:])
        return values[:, top : top + size, left : left + size]

    def batch(self, deal: Deal) -> list[Array]:
        draws = deal.uniform(2)
        foreground = int(_float(deal.round_size) * _float(self._param.fg_fraction))
        windows = []
        for place, draw in zip(deal.places(), draws[:, 0], strict=True):
            is_object = place - deal.position >= deal.round_size - foreground
            pool = self._foreground if is_object else self._background
            windows.append(pool[int(draw * len(pool))])
        batch = empty_batch((deal.size, self._channels, self._size, self._size), self._dtype)
        mirrors = (draws[:, 1] < 0.5) & self._mirror
        decode_all(lambda n: self._warp(windows[n], mirrors[n], batch[n]), range(deal.size))
        return [batch, np.array([window.label for window in windows])]

    def _warp(self, window: LabelledBox, mirror: bool, out: Array) -> None:
        with listed_at(f'line {window.line_number} of "{self._param.source}"'):
            path = os.path.join(self._folder, self._param.root_folder + window.path)
            image = self._read(path, self._channels == 3)
            height, width = image.shape[:2]
            x1, y1, x2, y2 = window.box
            if x1 >= width or y1 >= height or min(x2, y2) < 0:
                raise DataError(f'the window lies outside "{path}", which is {height} x {width}')
        x1, y1, x2, y2 = self._with_context(*window.box)
        rows = _span(y1, y2, height, self._size, mirror=False)
        columns = _span(x1, x2, width, self._size, mirror)
        place = slice(None), rows.target, columns.target
        if out[place].size:
            warped = resize(image[rows.source, columns.source], *out[place].shape[1:])
            pixels = (warped[:, ::-1] if mirror else warped).transpose(2, 0, 1)
            out[place] = (pixels - self._mean[place]) * self._scale

    def _with_context(self, x1: int, y1: int, x2: int, y2: int) -> tuple[int, int, int, int]:
        """Grow a box so that, once warped, `context_pad` pixels surround the original."""
        square = self._param.crop_mode == "square"
        if not (self._param.context_pad or square):
            return x1, y1, x2, y2
        growth = _float(self._size) / _float(self._size - 2 * self._param.context_pad)
        halves = np.array([x2 - x1 + 1, y2 - y1 + 1], _float) / _float(2)
        centre = np.array([x1, y1], _float) + halves
        reach = (halves.max() if square else halves) * growth
        x1, y1, x2, y2 = map(_rounded, (*(centre - reach), *(centre + reach)))
        return x1, y1, x2, y2


def _check_settings(param: WindowDataParameter, size: int) -> None:
    if size <= 2 * param.context_pad:
        raise DefinitionError(
            f"crop_size in transform_param is {size}; it must be above {2 * param.context_pad}, "
            "which is twice context_pad"
        )
    if not 0 <= param.fg_fraction <= 1:
        raise DefinitionError(f"fg_fraction must be from 0 to 1, not {param.fg_fraction:g}")
    if param.crop_mode not in ("warp", "square"):
        raise DefinitionError(f'crop_mode must be "warp" or "square", not "{param.crop_mode}"')


def _sort_windows(
    windows: list[LabelledBox], param: WindowDataParameter
) -> tuple[list[LabelledBox], list[LabelledBox]]:
    """Foreground and background. Windows between the two thresholds are neither."""
    foreground, background = [], []
    for window in windows:
        overlap = _float(min(max(window.overlap, -1e30), 1e30))
        if overlap >= param.fg_threshold:
            if window.label < 1:
                raise DataError(
                    f'line {window.line_number} of "{param.source}": a foreground window needs a '
                    f"label of 1 or more, not {window.label}"
                )
            foreground.append(window)
        elif overlap < param.bg_threshold:
            background.append(window._replace(label=0))
    for kind, pool, wanted in (
        ("foreground", foreground, param.fg_fraction > 0),
        ("background", background, param.fg_fraction < 1),
    ):
        if wanted and not pool:
            raise DataError(
                f'"{param.source}" has no {kind} window with fg_threshold {param.fg_threshold:g} '
                f"and bg_threshold {param.bg_threshold:g}, but fg_fraction is {param.fg_fraction:g}"
            )
    return foreground, background
