"""What Classifier and Detector share: a net whose first input takes images."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite.errors import ShapeError, UsageError
from caffelite.formats.files import StrPath
from caffelite.io import Transformer
from caffelite.net import Net
from caffelite.proto.caffe_pb2 import TEST
from caffelite.proto.definitions import Definition


class PictureNet(Net):
    """A net in the TEST phase, with a `transformer` from images to its first input."""

    def __init__(
        self,
        model_file: Definition,
        pretrained_file: StrPath | bytes,
        mean: ArrayLike | None,
        input_scale: float | None,
        raw_scale: float | None,
        channel_swap: Sequence[int] | None,
    ) -> None:
        super().__init__(model_file, TEST, weights=pretrained_file)
        shapes = {name: tuple(self.blobs[name].shape) for name in self.inputs}
        if len(shapes) != 1 or len(shapes[self.inputs[0]]) != 4:
            raise ShapeError(
                f"a {type(self).__name__} needs a deploy net with one input of four axes, "
                f"but the inputs of this net are {shapes or 'none'}"
            )
        name = self.inputs[0]
        self.transformer = Transformer(shapes)
        self.transformer.set_transpose(name, (2, 0, 1))
        if mean is not None:
            self.transformer.set_mean(name, mean)
        if input_scale is not None:
            self.transformer.set_input_scale(name, input_scale)
        if raw_scale is not None:
            self.transformer.set_raw_scale(name, raw_scale)
        if channel_swap is not None:
            self.transformer.set_channel_swap(name, channel_swap)

    def _predictions(self, images: Iterable[NDArray[Any]]) -> NDArray[Any]:
        """The first output for each image. Only one batch of images is in memory at a time."""
        name = self.inputs[0]
        batch_size, channels = self.blobs[name].shape[:2]
        prepared = (self._prepared(image, channels) for image in images)
        results = []
        while batch := list(islice(prepared, batch_size)):
            results.append(self.forward_all(None, **{name: np.array(batch)})[self.outputs[0]])
        if not results:
            raise UsageError("there are no images to predict for")
        return np.concatenate(results)

    def _prepared(self, image: NDArray[Any], channels: int) -> NDArray[np.float32]:
        if image.shape[2:] != (channels,):
            raise ShapeError(
                f"the net takes images of height x width x {channels}, not of shape {image.shape}. "
                f"Load them with color={channels != 1}."
            )
        return self.transformer.preprocess(self.inputs[0], image)
