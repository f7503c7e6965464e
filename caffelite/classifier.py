"""Classifying whole images."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite import io
from caffelite.errors import ShapeError
from caffelite.formats.files import StrPath
from caffelite.io.pictures import center_crop
from caffelite.logs import logger
from caffelite.picture_net import PictureNet
from caffelite.proto.definitions import Definition

__all__ = ["Classifier"]

_CROPS = 10
_IMAGE_CHANNELS = (1, 3, 4)


class Classifier(PictureNet):
    """A Net that resizes images to `image_dims` and crops them to its input, `crop_dims`.

    The remaining arguments set up `transformer`; see `io.Transformer`.
    """

    def __init__(
        self,
        model_file: Definition,
        pretrained_file: StrPath | bytes,
        image_dims: Sequence[int] | None = None,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.crop_dims: Any = np.array(self.blobs[self.inputs[0]].shape[2:])
        self.image_dims: Any = self.crop_dims if image_dims is None else image_dims

    def predict(self, inputs: Iterable[ArrayLike], oversample: bool = True) -> NDArray[Any]:
        """The net's first output for each height x width x channels image.

        With `oversample`, it is the mean over ten crops, as one row; else that of the centre crop.
        """
        if isinstance(inputs, np.ndarray):
            self._check_for_one_image(inputs.shape)
        images = map(self._resized, inputs)
        if not oversample:
            return self._predictions(center_crop(image, self.crop_dims) for image in images)
        crops = (crop for image in images for crop in io.oversample([image], self.crop_dims))
        scores = self._predictions(crops)
        return np.asarray(scores.reshape(len(scores) // _CROPS, _CROPS, -1).mean(axis=1))

    def _resized(self, image: ArrayLike) -> NDArray[Any]:
        return np.atleast_3d(io.resize_image(image, self.image_dims))

    def _check_for_one_image(self, shape: tuple[int, ...]) -> None:
        """Its rows would pass for as many narrow grey images."""
        if len(shape) > 3 or (len(shape) == 3 and shape[2] not in _IMAGE_CHANNELS):
            return
        message = (
            f"predict takes a list of images, but got an array of shape {shape}. "
            "If that is one image, add the batch axis: predict([image])."
        )
        if len(shape) < 3 or self.blobs[self.inputs[0]].channels != 1:
            raise ShapeError(message)
        if shape[1:] != tuple(self.image_dims):  # For a grey net, it may be what it seems.
            logger.warning("%s", message)


def central_batch(classifier: Classifier, image: ArrayLike) -> dict[str, NDArray[np.float32]]:
    """What `predict` gives the net for one image, without oversampling."""
    name = classifier.inputs[0]
    crop = center_crop(classifier._resized(image), classifier.crop_dims)
    return {name: classifier._prepared(crop, classifier.blobs[name].channels)[np.newaxis]}
