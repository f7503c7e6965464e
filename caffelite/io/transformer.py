"""Turning an image into a net's input, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite.errors import ShapeError, UsageError
from caffelite.io.resampling import resize_image
from caffelite.logs import logger


class Transformer:
    """Preprocessing for each input of a net, given as {name: shape of its blob}.

    The steps, each optional but the first: resize to the blob's height and width, transpose,
    reorder the channels, multiply by `raw_scale`, subtract `mean`, multiply by `input_scale`.
    """

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, NDArray[Any]] = {}
        self.input_scale: dict[str, float] = {}

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """Reorder the axes; (2, 0, 1) puts an image's channels first."""
        rank = len(self._item_shape(in_))
        if sorted(axis + rank * (axis < 0) for axis in order) != list(range(rank)):
            raise ShapeError(f"the transpose {tuple(order)} must list the input's {rank} axes")
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """Reorder the channels; (2, 1, 0) turns RGB into BGR."""
        count = self._item_shape(in_)[0]
        if len(order) != count or not all(-count <= channel < count for channel in order):
            raise ShapeError(f"the swap {tuple(order)} must list the input's {count} channels")
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """Scale before the mean is subtracted; 255 for nets trained on pixel values."""
        self._item_shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: ArrayLike) -> None:
        """Subtract one value per channel, or a whole image, in the net's order of channels."""
        shape, given = self._item_shape(in_), np.asarray(mean)
        if given.ndim == 1:
            fitted = given.reshape(-1, *[1] * (len(shape) - 1))
        elif given.ndim == len(shape) + 1 and len(given) == 1:
            fitted = given[0]
        else:
            fitted = given[None] if given.ndim == len(shape) - 1 else given
        is_constant = fitted.shape == (shape[0], *[1] * (len(shape) - 1))
        if not is_constant and fitted.shape != shape:
            if not (fitted.ndim == len(shape) == 3 and len(fitted) == shape[0]):
                raise ShapeError(
                    f'a mean of shape {given.shape} does not fit the input "{in_}", which needs '
                    f"{shape[:1]} or {shape}"
                )
            logger.warning('Resizing the mean from %s to %s for "%s"', fitted.shape, shape, in_)
            fitted = resize_image(fitted.transpose(1, 2, 0), shape[1:]).transpose(2, 0, 1)
        self.mean[in_] = fitted

    def set_input_scale(self, in_: str, scale: float) -> None:
        """Scale after the mean is subtracted."""
        self._item_shape(in_)
        self.input_scale[in_] = scale

    def preprocess(self, in_: str, data: ArrayLike) -> NDArray[np.float32]:
        """A new array for the input blob, from a height x width x channels image."""
        shape, x = self._item_shape(in_), np.array(data, np.float32)
        if len(shape) == 3 and x.shape[:2] != shape[1:] and not self._is_laid_out(in_, x):
            x = resize_image(x, shape[1:])
        if in_ in self.transpose:
            x = (np.atleast_3d(x) if len(shape) == 3 else x).transpose(self.transpose[in_])
        self._check_channels(in_, x, np.shape(data))
        if in_ in self.channel_swap:
            x = x[list(self.channel_swap[in_])]
        x *= self.raw_scale.get(in_, 1)
        x -= self.mean.get(in_, 0)
        x *= self.input_scale.get(in_, 1)
        return x

    def deprocess(self, in_: str, data: ArrayLike) -> NDArray[Any]:
        """Undo `preprocess`, but for the resizing. A batch must hold one item."""
        x = np.asarray(data)
        if any(in_ in step for step in (self.mean, self.channel_swap, self.transpose)):
            rank = len(self._item_shape(in_))
            x = x[0] if x.ndim == rank + 1 and len(x) == 1 else x
            if x.ndim != rank:
                raise ShapeError(f'cannot deprocess shape {x.shape} as one item of "{in_}"')
        else:
            x = x.squeeze()
        x = x.astype(np.result_type(x.dtype, np.float32))
        x /= self.input_scale.get(in_, 1)
        x += self.mean.get(in_, 0)
        x /= self.raw_scale.get(in_, 1)
        if in_ in self.channel_swap:
            x = x[np.argsort(self.channel_swap[in_])]
        return x.transpose(np.argsort(self.transpose[in_])) if in_ in self.transpose else x

    def _item_shape(self, in_: str) -> tuple[int, ...]:
        """The blob's shape without its batch axis."""
        if in_ not in self.inputs:
            raise UsageError(f'"{in_}" is not one of the inputs {list(self.inputs)}')
        return tuple(map(int, self.inputs[in_]))[1:] or (1,)

    def _is_laid_out(self, in_: str, x: NDArray[Any]) -> bool:
        return in_ not in self.transpose and x.shape == self._item_shape(in_)

    def _check_channels(self, in_: str, x: NDArray[Any], given: tuple[int, ...]) -> None:
        shape = self._item_shape(in_)
        per_channel = in_ in self.channel_swap or (in_ in self.mean and shape[0] > 1)
        if per_channel and x.shape[:1] != shape[:1]:
            raise ShapeError(
                f'data of shape {given} becomes {x.shape}, but the input "{in_}" needs {shape}. '
                "Check the number of channels, and set_transpose."
            )
