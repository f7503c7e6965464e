"""What FlowNet's DataAugmentation does in a deploy net."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.fillers import make_param
from caffelite.core.layer import Blobs, Phase
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.forks._common import image_shape
from caffelite.layer_types.forks._loose import LooseLayer
from caffelite.proto.flat_settings import flat_settings

_DEFAULTS = {
    "recompute_mean": 0.0,
    "mean_per_pixel": 1.0,
    "crop_height": 0.0,
    "crop_width": 0.0,
    "augment_during_test": 0.0,
}


@register("DataAugmentation")
class DataAugmentationLayer(LooseLayer):
    """y = x - mean[c], as FlowNet's deploy nets use this type. It augments and crops nothing.

    It needs `recompute_mean` and `mean_per_pixel: false`. The blobs are a count, and the mean
    (1, C, 1, 1) twice; a file's second blob, a mean image, is not read. Under `dnn` it subtracts
    the input's own mean instead, as OpenCV does.
    """

    has_vendor_weights = True
    num_bottoms = num_tops = 1
    backward_reads_top = False
    frozen_params = frozenset({0, 1, 2})
    is_pure = True
    like_opencv = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        augments = flat_settings(self.param).keys() - _DEFAULTS.keys()
        self.read_settings(_DEFAULTS)
        is_active = self.phase == Phase.TRAIN or self.numbers["augment_during_test"]
        if (augments and is_active) or self.numbers["mean_per_pixel"]:
            raise DefinitionError(
                "only the subtraction of each channel's mean is built in, which takes "
                f"mean_per_pixel: false and no settings but {', '.join(_DEFAULTS)}"
            )
        self.whole_number("recompute_mean")
        for channels in (1, *[image_shape(bottom[0])[1]] * 2):
            make_param(self, (1, channels, 1, 1), None)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shape, numbers = image_shape(bottom[0]), self.numbers
        size = numbers["crop_height"] or shape[2], numbers["crop_width"] or shape[3]
        if shape[1:] != (self.blobs[2].count, *size):
            raise ShapeError(
                f"the bottom has shape {shape}, but needs {self.blobs[2].count} channels and the "
                f"crop's size, {size[0]:g} x {size[1]:g}"
            )
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].read()
        mean = _channel_means(x) if self.like_opencv else self.blobs[2].read()
        np.subtract(x, mean, out=top[0].overwrite())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dy = top[0].read_diff()
            bottom[0].overwrite_diff()[...] = dy - (_channel_means(dy) if self.like_opencv else 0)


def _channel_means(x: Array) -> Array:
    means: Array = x.sum((0, 2, 3), np.float64, keepdims=True) * x.shape[1] / max(x.size, 1)
    return means
