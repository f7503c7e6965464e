"""What the SSD fork adds to `transform_param`. It comes before the crop, mirror, mean and scale."""

from __future__ import annotations

import numpy as np

from caffelite.core.storage import Array
from caffelite.data.augmentation.distortion import Distortion
from caffelite.data.augmentation.noise import Noise
from caffelite.data.augmentation.resizing import WHOLE, Resizing
from caffelite.errors import DataError, DefinitionError
from caffelite.proto.caffe_pb2 import TransformationParameter

# For the `reads_settings` of a layer that uses an Augmentation and a Transform.
SETTINGS = tuple(
    f"transform_param.{field}"
    for field in ("distort_param", "resize_param", "noise_param", "crop_h", "crop_w")
)


class Augmentation:
    """Distorts, resizes and adds noise, in both phases. Pictures are (height, width, channels)."""

    def __init__(self, param: TransformationParameter) -> None:
        if len(param.resize_param) > 1:
            raise DefinitionError(f"there are {len(param.resize_param)} resize_param; keep one")
        has = param.HasField
        self._distortion = Distortion(param.distort_param) if has("distort_param") else None
        self._resizing = Resizing(param.resize_param[0]) if param.resize_param else None
        self._noise = Noise(param.noise_param) if has("noise_param") else None

    def __bool__(self) -> bool:
        return bool(self._distortion or self._resizing or self._noise)

    def apply(self, image: Array, generator: np.random.Generator) -> Array:
        return self.finish(self.distort(image, generator), generator)[0]

    def distort(self, image: Array, generator: np.random.Generator) -> Array:
        """The first half, which treats each pixel alone, and so may follow a cut."""
        if self:
            require_bytes(image, "distort_param, resize_param and noise_param")
        return self._distortion.apply(image, generator) if self._distortion else image

    def finish(self, image: Array, generator: np.random.Generator) -> tuple[Array, Array]:
        """The second half. It also gives the new picture's frame, as a box in the old one."""
        image, frame = self._resizing.apply(image, generator) if self._resizing else (image, WHOLE)
        return self._noise.apply(image, generator) if self._noise else image, frame


def require_bytes(image: Array, settings: str) -> None:
    if image.dtype != np.uint8:
        raise DataError(f"it holds float_data, but {settings} can only change 8-bit pixels")
