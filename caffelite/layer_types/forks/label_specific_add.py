"""The additive margin of AM-Softmax."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs, Layer, Phase
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.data.order import stored_count
from caffelite.layer_types._axes import around, require_axes
from caffelite.layer_types._indices import ClassLabels
from caffelite.layer_types.forks._common import require_numbers


@register("LabelSpecificAdd")
class LabelSpecificAddLayer(Layer):
    """y = x + b at each item's label, if that sum is positive, and y = x elsewhere. TEST copies x.

    The bottoms are x (N, C) and the labels. b is `bias`, and an optional second top holds it. With
    `bias_base`, b = `bias_base` + (1 + `bias_gamma` * t)^`bias_power` - 1, kept between `bias_min`
    and `bias_max`. t starts at `iteration`, rises by 1 after each forward pass, and is kept in
    snapshots. dx = dy. From AM-Softmax.
    """

    num_bottoms, num_tops = 2, (1, 2)
    runs_in_place = True
    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.label_specific_add_param
        require_numbers(**{field.name: value for field, value in settings.ListFields()})
        self.labels, self._passes = ClassLabels(self, None), settings.iteration

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 2, name="the scores")
        self.labels.match(bottom[0].shape, 1, bottom[1])
        top[0].reshape_like(bottom[0])
        for blob in top[1:]:
            blob.reshape(1)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, bias = bottom[0].read(), self._bias()
        top[0].overwrite()[...] = x
        for blob in top[1:]:
            blob.overwrite().fill(bias)
        if self.phase == Phase.TRAIN:
            classes, _ = self.labels.per_position(bottom[1])
            y = around(top[0].modify(), 1)
            own = np.take_along_axis(y, classes, axis=1)
            np.put_along_axis(y, classes, np.where(own + bias > 0, own + bias, own), axis=1)
            self._passes += 1

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dy = top[0].read_diff()
            bottom[0].overwrite_diff()[...] = dy

    def _bias(self) -> float:
        settings = self.param.label_specific_add_param
        if not settings.HasField("bias_base"):
            return settings.bias
        growth = np.float64(1 + settings.bias_gamma * self._passes) ** settings.bias_power - 1
        return min(max(float(settings.bias_base + growth), settings.bias_min), settings.bias_max)

    def snapshot_state(self) -> dict[str, Array]:
        return {"passes": np.array(self._passes, np.int64)}

    def restore_state(self, state: dict[str, Array]) -> None:
        self._passes = stored_count(state, "passes")
