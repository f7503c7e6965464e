"""Batches of images, each with a label for every pixel. Both are resized and cut alike."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from caffelite.core.storage import Array, Shape
from caffelite.data.augmentation.resizing import resize
from caffelite.data.lists import listed_at
from caffelite.data.order import Batch, Deal, Order
from caffelite.data.pair_lists import Pair
from caffelite.data.prefetch import decode_all
from caffelite.data.transform import Mean, dimensions, empty_batch
from caffelite.errors import ShapeError, located
from caffelite.formats.files import read_bytes
from caffelite.formats.images import read_image, resize_nearest
from caffelite.formats.label_maps import LabelMap, decode_classes
from caffelite.logs import logger

Size = tuple[int, int]  # Height and width.


@dataclass(frozen=True)
class Recipe:
    """What is done to each pair, in this order."""

    mean: Mean
    scale: float
    decode: Callable[[bytes, str], LabelMap] = decode_classes
    new_size: Size | None = None
    factors: Sequence[float] = ()  # One is drawn, to resize by.
    crop: Size | None = None
    crops_at_random: bool = True  # Otherwise in the middle.
    pad_label: int | None = None  # With it, a pair that is smaller than the crop is padded.
    label_stride: int = 1  # The label map shrinks by this factor.
    mirror: bool = False
    mean_fits_crop: bool = False  # A mean image has the size of the top, not that of the image.


class _Sample(NamedTuple):
    pixels: Array  # Channels x height x width.
    labels: Array  # 1 x height x width.
    size: Array  # 1 x 1 x 2: the height and width before any factor, but at most the crop's.


class LabelMapSource:
    """`fills` has a number for each image, to fill its label map with in place of a file."""

    def __init__(
        self,
        pairs: list[Pair],
        param: Any,
        recipe: Recipe,
        dtype: np.dtype[Any],
        fills: Sequence[float] | None = None,
    ) -> None:
        logger.info("A total of %d images.", len(pairs))
        self._pairs, self._fills, self._recipe, self._dtype = pairs, fills, recipe, dtype
        self._folder, self._root = os.getcwd(), param.root_folder
        self._color, self._rand_skip = param.is_color, param.rand_skip
        self._order = Order(len(pairs), param.shuffle)
        self._has_warned = False

    def batch(self, deal: Deal) -> Batch:
        records = self._order.records(deal.places(self._rand_skip), deal.key)
        jobs = list(zip(records, deal.generators(), strict=True))
        samples = decode_all(lambda job: self._sample(*job), jobs)
        for record, sample in zip(records, samples, strict=True):
            if sample.pixels.shape != samples[0].pixels.shape:
                raise ShapeError(
                    f"{self._name(record)} is {dimensions(sample.pixels.shape)}, but "
                    f"{self._name(records[0])} in the same batch is "
                    f"{dimensions(samples[0].pixels.shape)}. Resize or crop them, or set "
                    "batch_size: 1."
                )
        return [
            np.stack(parts, out=empty_batch((deal.size, *parts[0].shape), self._dtype))
            for parts in zip(*samples, strict=True)
        ]

    def _name(self, record: int) -> str:
        return f'"{self._pairs[record].image}" ({self._pairs[record].place})'

    def _sample(self, record: int, generator: np.random.Generator) -> _Sample:
        pair = self._pairs[record]
        path = os.path.join(self._folder, self._root + pair.image)
        with listed_at(pair.place), located(file=path):
            image = read_image(path, self._color)
            if self._fills is None:
                labels = self._read_labels(pair, image.shape[:2])
            else:
                labels = np.full(image.shape[:2], self._fills[record], self._dtype)
            return _prepare(image, labels, self._recipe, generator)

    def _read_labels(self, pair: Pair, size: Shape) -> Array:
        path = os.path.join(self._folder, self._root + pair.other)
        with located(file=path):
            labels, doubt = self._recipe.decode(read_bytes(path, "label map"), path)
            if labels.shape != size:
                misfit = (
                    f'is {dimensions(labels.shape)}, but its image "{pair.image}" is '
                    f"{dimensions(size)}"
                )
                if not self._recipe.new_size:
                    raise ShapeError(f"the label map {misfit}")
                doubt = f"{misfit}. Both are resized to {dimensions(self._recipe.new_size)}."
        if doubt and not self._has_warned:
            self._has_warned = True
            logger.warning('The label map "%s" (%s) %s', pair.other, pair.place, doubt)
        return labels


def _prepare(
    image: Array, labels: Array, recipe: Recipe, generator: np.random.Generator
) -> _Sample:
    if recipe.new_size:
        image, labels = resize(image, *recipe.new_size), resize_nearest(labels, *recipe.new_size)
    unscaled = labels.shape
    if recipe.factors:
        # The product is rounded to float32 first, as in DeepLab, so 0.7 of 10 pixels is 7.
        sides = generator.choice(recipe.factors) * np.array(unscaled)
        height, width = map(int, sides.clip(1, 2**31).astype(np.float32))
        image, labels = resize(image, height, width), resize_nearest(labels, height, width)

    size = recipe.crop or labels.shape
    window = _window(labels.shape, size, recipe, generator)
    pixels = image.transpose(2, 0, 1)[window].astype(recipe.mean.values.dtype, order="C")
    if not recipe.mean_fits_crop:
        mean = _mean_for(recipe.mean, (len(pixels), *labels.shape))
        pixels -= mean[window] if recipe.mean.is_image else mean
    pixels, labels = _padded(pixels, size, 0), _padded(labels[None][window], size, recipe.pad_label)
    if recipe.label_stride > 1:
        labels = resize_nearest(labels[0], *(side // recipe.label_stride for side in size))[None]
    if recipe.mirror and generator.random() < 0.5:
        pixels, labels = pixels[:, :, ::-1], labels[:, :, ::-1]
    if recipe.mean_fits_crop:
        pixels -= _mean_for(recipe.mean, pixels.shape)
    pixels *= recipe.scale
    return _Sample(pixels, labels, np.minimum(unscaled, size).reshape(1, 1, 2))


def _window(
    whole: Shape, size: Shape, recipe: Recipe, generator: np.random.Generator
) -> tuple[slice, slice, slice]:
    """The index of the crop in all channels. It may reach past the lower and the right edge."""
    spare = np.subtract(whole, size)
    if recipe.pad_label is None and spare.min() < 0:
        raise ShapeError(f"the image is {dimensions(whole)}, but the crop is {dimensions(size)}")
    spare = spare.clip(0)
    top, left = generator.integers(spare + 1) if recipe.crops_at_random else spare // 2
    return slice(None), slice(top, top + size[0]), slice(left, left + size[1])


def _padded(planes: Array, size: Shape, value: int | None) -> Array:
    if planes.shape[1:] == size:
        return planes
    padded = empty_batch((len(planes), *size), np.result_type(planes.dtype, np.float32))
    padded.fill(value)
    padded[:, : planes.shape[1], : planes.shape[2]] = planes
    return padded


def _mean_for(mean: Mean, shape: Shape) -> Array:
    if mean.is_image and mean.values.shape != shape:
        raise ShapeError(
            f"the image is {dimensions(shape)} here, but {mean.name} is "
            f"{dimensions(mean.values.shape)}. Make them agree, or use mean_value."
        )
    return mean.for_channels(shape[0])
