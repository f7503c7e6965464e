"""`distort_param`: random brightness, contrast, saturation, hue and order of channels."""

from __future__ import annotations

import numpy as np

from caffelite._kernels import photo
from caffelite.core.storage import Array
from caffelite.data.augmentation.common import LARGE, require_rising, to_bytes
from caffelite.proto.caffe_pb2 import DistortionParameter

_LEVELS = np.arange(256.0)


class Distortion:
    """Each change has 8 bits in and out, so it is a table, and all of them take one pass."""

    def __init__(self, param: DistortionParameter) -> None:
        kinds = "brightness", "contrast", "saturation", "hue", "random_order"
        for kind in kinds:
            require_rising(0, 1, param, f"{kind}_prob")
        for kind in ("brightness", "hue"):
            require_rising(0, LARGE, param, f"{kind}_delta")
        for kind in ("contrast", "saturation"):
            if getattr(param, f"{kind}_prob"):
                require_rising(0, LARGE, param, f"{kind}_lower", f"{kind}_upper")
                require_rising(1 / LARGE, LARGE, param, f"{kind}_upper")
        self._param, self._chances = param, [getattr(param, f"{kind}_prob") for kind in kinds]

    def apply(self, image: Array, generator: np.random.Generator) -> Array:
        """Pictures that are not in colour get only brightness and contrast."""
        param = self._param
        brightens, contrasts, saturates, turns, reorders = generator.random(5) < self._chances
        brightness, contrast, saturation, hue = _LEVELS, _LEVELS, _LEVELS, _LEVELS
        if brightens:
            brightness = _LEVELS + generator.uniform(-1, 1) * param.brightness_delta
        if contrasts:
            contrast = _LEVELS * generator.uniform(param.contrast_lower, param.contrast_upper)
        if saturates:
            saturation = _LEVELS * generator.uniform(param.saturation_lower, param.saturation_upper)
        if turns:
            hue = _LEVELS + generator.uniform(-1, 1) * param.hue_delta
        tables = to_bytes([brightness, hue, saturation, contrast])
        if generator.random() < 0.5:  # Contrast comes before saturation and hue.
            tables[0], tables[3] = tables[3][tables[0]], _LEVELS
        if (saturates or turns) and image.shape[2] == 3:
            image = photo.recolour(np.ascontiguousarray(image), tables)
        elif brightens or contrasts:
            image = tables[3][tables[0]].take(image)
        return image[:, :, generator.permutation(image.shape[2])] if reorders else image
