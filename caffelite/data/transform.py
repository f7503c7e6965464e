"""A data layer's `transform_param`: crop, mirror, mean and scale."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from caffelite._kernels.transform import transform
from caffelite.core.buffers import aligned_zeros
from caffelite.core.storage import Array, Shape
from caffelite.data.order import Deal, Pending
from caffelite.errors import DataError, DefinitionError, ShapeError
from caffelite.limits import require_blob_shape
from caffelite.proto.arrays import read_blob_file
from caffelite.proto.caffe_pb2 import TransformationParameter

Pixels = bytes | memoryview | Array


class Samples(NamedTuple):
    """A batch's images before the transform."""

    pixels: list[Pixels]  # Contiguous uint8 or float32, channels first.
    shapes: list[Shape]  # Channels, height and width.
    name: Callable[[int], str]  # How a message refers to the sample at an index.

    @classmethod
    def of_planes(cls, images: Sequence[Array], name: Callable[[int], str]) -> Samples:
        return cls([*images], [image.shape for image in images], name)


def channels_first(image: Array) -> Array:
    return np.ascontiguousarray(image.transpose(2, 0, 1))


def dimensions(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def empty_batch(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Zeros; refused before memory is taken if no blob could hold them."""
    require_blob_shape(shape, "a batch")
    return aligned_zeros(math.prod(shape), dtype).reshape(shape)


class Mean:
    """What is subtracted from each image: a mean image, a value per channel, or nothing."""

    def __init__(self, param: TransformationParameter, dtype: np.dtype[Any]) -> None:
        self.is_image = param.HasField("mean_file")
        if self.is_image and param.mean_value:
            raise DefinitionError("transform_param has mean_file and mean_value; keep one of them")
        if self.is_image:
            self.name = f'the mean file "{param.mean_file}"'
            values = self._as_image(read_blob_file(param.mean_file))
        else:
            self.name = "mean_value"
            values = np.reshape(param.mean_value or [0], (-1, 1, 1))
        if not np.isfinite(values).all():
            raise DataError(f"{self.name} holds a NaN or an infinity")
        self.values: Array = np.ascontiguousarray(values, dtype)

    def _as_image(self, stored: Array) -> Array:
        shape = (1, 1, 1, *stored.shape)[-3:]
        if stored.size == 0 or stored.size != shape[0] * shape[1] * shape[2]:
            raise ShapeError(
                f"{self.name} has shape {stored.shape}, which is not that of one image"
            )
        return stored.reshape(shape)

    def for_channels(self, channels: int) -> Array:
        """channels x height x width, or channels x 1 x 1."""
        if len(self.values) == channels:
            return self.values
        if len(self.values) == 1 and not self.is_image:
            return np.repeat(self.values, channels, axis=0)
        raise ShapeError(
            f"{self.name} is for {len(self.values)} channel(s), but the images have {channels}"
        )


def _crop_of(param: TransformationParameter) -> tuple[int, int] | None:
    if not (param.crop_h or param.crop_w):
        return (param.crop_size, param.crop_size) if param.crop_size else None
    if param.crop_size or not (param.crop_h and param.crop_w):
        raise DefinitionError(
            f"crop_h is {param.crop_h}, crop_w is {param.crop_w} and crop_size is "
            f"{param.crop_size}; set the first two, or the last"
        )
    return param.crop_h, param.crop_w


class Transform:
    """(pixel - mean) * scale of a crop, which is random in training and central otherwise.

    As in Caffe, the mean image is cropped and mirrored with the sample, and mirroring is random in
    both phases.
    """

    def __init__(
        self, param: TransformationParameter, dtype: np.dtype[Any], *, training: bool
    ) -> None:
        if not math.isfinite(param.scale):
            raise DefinitionError(f"scale must be a finite number, not {param.scale}")
        self.mean, self._dtype, self.crop = Mean(param, dtype), dtype, _crop_of(param)
        self._scale, self._mirror = param.scale, param.mirror
        self._random_crop = training and self.crop is not None

    def apply(self, samples: Samples, deal: Deal) -> Array | Pending:
        return self.cut(samples, self.windows(samples, deal))

    def windows(self, samples: Samples, deal: Deal) -> Array:
        """For each sample: its height and width, its crop's top and left, and 1 to mirror it."""
        distinct = dict.fromkeys(samples.shapes)
        for shape in distinct:
            self._check_fit(samples, shape)
        windows = np.zeros((deal.size, 5), np.int64)
        windows[:, :2] = np.array(samples.shapes if len(distinct) > 1 else [*distinct])[:, 1:]
        self._place(windows, deal)
        return windows

    def cut(self, samples: Samples, windows: Array) -> Array | Pending:
        """The batch waits for the net in whichever form is smaller. Usually that is as bytes."""
        channels, *size = samples.shapes[0]
        shape = (len(windows), channels, *(self.crop or size))
        require_blob_shape(shape, "a batch")
        mean = self.mean.for_channels(channels)
        pending = Pending(shape, partial(transform, samples.pixels, windows, mean, self._scale))
        stored = channels * np.dot(windows[:, 0], windows[:, 1])
        if stored <= math.prod(shape) * self._dtype.itemsize:
            return pending
        batch = empty_batch(shape, self._dtype)
        pending.write(batch)
        return batch

    def _place(self, windows: Array, deal: Deal) -> None:
        """Fill in top, left and mirror, given height and width."""
        if self.crop:
            windows[:, 2:4] = (windows[:, :2] - self.crop) // 2
        if self._random_crop or self._mirror:
            draws = deal.uniform(3)
            if self._random_crop:
                windows[:, 2:4] = draws[:, :2] * (windows[:, :2] + 1 - self.crop)
            if self._mirror:
                windows[:, 4] = draws[:, 2] < 0.5

    def _check_fit(self, samples: Samples, shape: Shape) -> None:
        if fault := self._misfit(samples, shape):
            name = samples.name(samples.shapes.index(shape))
            raise ShapeError(f"{name} is {dimensions(shape)}, but {fault}")

    def _misfit(self, samples: Samples, shape: Shape) -> str | None:
        first, mean = samples.shapes[0], self.mean
        if mean.is_image and shape != mean.values.shape:
            return (
                f"{mean.name} is {dimensions(mean.values.shape)}. It must have the size of the "
                "uncropped images: compute it from them, or use mean_value."
            )
        if not mean.is_image and len(mean.values) not in (1, shape[0]):
            return f"mean_value is given for {len(mean.values)} channels"
        if (crop := self.crop) and (crop[0] > shape[1] or crop[1] > shape[2]):
            is_square = crop[0] == crop[1]
            return f"crop_size is {crop[0]}" if is_square else f"the crop is {dimensions(crop)}"
        if shape[0] != first[0]:
            advice = "For encoded images, set force_color or force_gray in transform_param."
        elif shape != first and not self.crop:
            advice = "Resize the images, or set resize_param, crop_size or batch_size: 1."
        else:
            return None
        return f"{samples.name(0)} in the same batch is {dimensions(first)}. {advice}"
