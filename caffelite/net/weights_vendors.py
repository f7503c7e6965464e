"""Weights that a vendor's fork stores otherwise than the layer here keeps them."""

from __future__ import annotations

import math

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Layer, describe
from caffelite.layer_types.batch_norm import BatchNormLayer
from caffelite.layer_types.forks.bn import BNLayer, ScaledBatchNormLayer
from caffelite.layer_types.forks.data_augmentation import DataAugmentationLayer
from caffelite.logs import logger
from caffelite.net.weights_types import StoredArray, StoredLayer

_DIGITS_PLACES = 2, 3, 4, 0, 1  # Of mean, variance, count, scale and bias.


def adapted(found: StoredLayer, layer: Layer) -> StoredLayer:
    """Whatever still does not fit is left for the loader to report."""
    if sorted(found.arrays) != list(range(len(layer.blobs))):
        return found
    arrays = [array for _, array in sorted(found.arrays.items())]
    if type(layer) is BatchNormLayer and _holds_plain_statistics(arrays, layer):
        logger.info(
            "%s: a third blob of 0 is taken as 1, as NVCaffe means it", describe(layer.param)
        )
        arrays[2] = StoredArray((1,), False, lambda: np.ones(1))
    elif isinstance(layer, BNLayer):
        if type(layer) is ScaledBatchNormLayer and _count(arrays[4]) == 1 < _count(arrays[2]):
            arrays = [arrays[place] for place in _DIGITS_PLACES]
        arrays = list(map(_per_channel, arrays, layer.blobs))
    elif type(layer) is DataAugmentationLayer:
        arrays[1] = arrays[2]  # The mean image has the size that the net was trained at.
    return found._replace(arrays=dict(enumerate(arrays)))


def _holds_plain_statistics(arrays: list[StoredArray], layer: Layer) -> bool:
    """Caffe's third blob is the weight of the sums before it, so they are 0 if it is."""
    fits = all(array.fits(blob.shape) for array, blob in zip(arrays, layer.blobs, strict=True))
    return fits and not arrays[2].read().any() and bool(arrays[1].read().any())


def _per_channel(array: StoredArray, blob: Blob) -> StoredArray:
    """The forks store one value for each channel as (C), (1, C) or (1, C, 1, 1)."""
    is_vector = _count(array) == max(array.shape, default=1) == blob.count
    return array._replace(shape=blob.shape, legacy=False) if is_vector else array


def _count(array: StoredArray) -> int:
    return math.prod(array.shape)
