"""Convolution of any rank and precision, as im2col and numpy's matrix product."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from caffelite.core.convolution_geometry import ConvolutionGeometry
from caffelite.core.storage import Array, Shape

_MAX_COLUMN_VALUES = 2**21  # Per piece. A whole image's columns could be thousands of times more.


class GeneralConvolution:
    """The three products between an image, the weights, and the grid of the window's positions.

    A Convolution's bottom is the image and its top the grid; a Deconvolution's are the reverse.
    All arrays are contiguous, in Caffe's layout.
    """

    def __init__(self, geometry: ConvolutionGeometry, bottom: Shape, top: Shape) -> None:
        image, grid = (top, bottom) if geometry.transposed else (bottom, top)
        axis, group = geometry.axis, geometry.group
        self._patches = geometry.window.patches(image[axis + 1 :], grid[axis + 1 :])
        self._num = math.prod(image[:axis])
        self._rows = image[axis] * self._patches.taps
        self._image_shape = (self._num, image[axis], self._patches.pixels)
        self._grid_shape = (self._num, group, grid[axis] // group, self._patches.positions)
        self._weight_shape = (group, grid[axis] // group, self._rows // group)

    def to_grid(self, image: Array, weights: Array, grid: Array) -> None:
        """grid = weights @ im2col(image)."""
        weights, grid = weights.reshape(self._weight_shape), grid.reshape(self._grid_shape)
        for batch, positions in self._pieces():
            grid[batch, :, :, positions] = weights @ self._columns(image, batch, positions)

    def to_image(self, grid: Array, weights: Array, image: Array) -> None:
        """image = col2im(weights.T @ grid)."""
        weights, grid = weights.reshape(self._weight_shape), grid.reshape(self._grid_shape)
        image = image.reshape(self._image_shape)
        image.fill(0)
        for batch, positions in self._pieces():
            columns = np.ascontiguousarray(weights.swapaxes(1, 2) @ grid[batch, :, :, positions])
            columns = columns.reshape(len(columns), self._rows, -1)
            self._patches.col2im(columns, image[batch], positions.start)

    def add_to_weights(self, image: Array, grid: Array, weights: Array) -> None:
        """weights += grid @ im2col(image).T, summed over the batch."""
        weights, grid = weights.reshape(self._weight_shape), grid.reshape(self._grid_shape)
        for batch, positions in self._pieces():
            columns = self._columns(image, batch, positions).swapaxes(2, 3)
            for left, right in zip(grid[batch, :, :, positions], columns, strict=True):
                weights += left @ right

    def _pieces(self) -> Iterator[tuple[slice, slice]]:
        """Several whole images at a time if their columns are few, else parts of one."""
        total = self._patches.positions
        width = max(1, _MAX_COLUMN_VALUES // self._rows)
        images = max(1, width // total)
        for n in range(0, self._num, images):
            for first in range(0, total, width):
                yield slice(n, n + images), slice(first, min(first + width, total))

    def _columns(self, image: Array, batch: slice, positions: slice) -> Array:
        """Of shape (images, group, rows per group, positions)."""
        image = image.reshape(self._image_shape)[batch]
        columns = np.empty((len(image), self._rows, positions.stop - positions.start), image.dtype)
        self._patches.im2col(image, columns, positions.start)
        return columns.reshape(len(image), self._weight_shape[0], self._weight_shape[2], -1)
