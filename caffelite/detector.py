"""Classifying windows of images, as R-CNN does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite import io
from caffelite.errors import ShapeError, UsageError
from caffelite.formats.files import StrPath
from caffelite.picture_net import PictureNet
from caffelite.proto.definitions import Definition

__all__ = ["Detector"]


class Detector(PictureNet):
    """A Net that warps each window to its input, with `context_pad` pixels of surroundings.

    The remaining arguments set up `transformer`; see `io.Transformer`.
    """

    def __init__(
        self,
        model_file: Definition,
        pretrained_file: StrPath | bytes,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        context_pad: int | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.configure_crop(context_pad)

    def configure_crop(self, context_pad: int | None) -> None:
        """Set the border, in pixels of the net's input, that shows a window's surroundings."""
        name = self.inputs[0]
        _, channels, height, width = self.blobs[name].shape
        if context_pad and not 0 < 2 * context_pad < min(height, width):
            raise UsageError(f"context_pad {context_pad} does not fit a {height} x {width} input")
        self.context_pad = context_pad
        self.crop_dims = np.array([height, width, channels])
        # The image that preprocessing turns into zeros; it fills what lies outside the picture.
        self.crop_mean = self.transformer.deprocess(name, np.zeros((channels, height, width)))

    def detect_windows(
        self, images_windows: Iterable[tuple[StrPath, Iterable[ArrayLike]]]
    ) -> list[dict[str, Any]]:
        """The "filename", "window" and "prediction" of each window of each image file.

        A window is (ymin, xmin, ymax, xmax).
        """
        work = [(filename, list(windows)) for filename, windows in images_windows]
        found = [{"window": each, "filename": name} for name, windows in work for each in windows]
        if not found:
            return []
        predictions = self._predictions(self._crops(work))
        return [row | {"prediction": y} for row, y in zip(found, predictions, strict=True)]

    def _crops(self, work: list[tuple[StrPath, list[ArrayLike]]]) -> Iterator[NDArray[Any]]:
        for filename, windows in work:
            image = io.load_image(filename, color=bool(self.crop_dims[2] != 1))
            for window in windows:
                yield self.crop(image, window)

    def crop(self, im: NDArray[Any], window: ArrayLike) -> NDArray[Any]:
        """The window's pixels; with `context_pad`, with its surroundings and at the net's size."""
        corners = np.asarray(window, np.float64)
        if corners.shape != (4,) or not np.isfinite(corners).all():
            raise ShapeError(f"a window is (ymin, xmin, ymax, xmax), not {corners}")
        start, stop = corners.reshape(2, 2).clip(0, im.shape[:2]).astype(int)
        if (stop <= start).any():
            raise ShapeError(f"the window {corners} holds no pixel of an image of shape {im.shape}")
        if self.context_pad:
            return self._with_context(im, corners[:2], corners[2:], self.context_pad)
        return im[start[0] : stop[0], start[1] : stop[1]]

    def _with_context(
        self, image: NDArray[Any], first: NDArray[Any], last: NDArray[Any], pad: int
    ) -> NDArray[Any]:
        """Arrays are (y, x). As in pycaffe, sizes count the last row and column, slices do not."""
        size = self.crop_dims[:2]
        centre, half = (first + last + 1) / 2, (last - first + 1) / 2 * size / (size - 2 * pad)
        first, last = np.round(centre - half), np.round(centre + half)
        zoom = size / (last - first + 1)

        start, stop = np.clip([first, last], 0, image.shape[:2]).astype(int)
        corner = np.minimum(np.round((start - first) * zoom), size - 1).astype(int)
        extent = np.clip(np.round((stop - start + 1) * zoom), 1, size - corner).astype(int)
        visible = io.resize_image(image[start[0] : stop[0], start[1] : stop[1]], extent)

        result = self.crop_mean.astype(np.float32)
        result[corner[0] : corner[0] + extent[0], corner[1] : corner[1] + extent[1]] = visible
        return result
