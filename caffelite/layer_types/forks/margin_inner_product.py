"""The angular margin of SphereFace."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import Chebyshev

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.data.order import stored_count
from caffelite.layer_types._indices import ClassLabels
from caffelite.layer_types.forks._common import require_between, require_numbers, require_positive
from caffelite.layer_types.forks.unit_weights import SHORTEST, UnitWeightsLayer
from caffelite.proto.caffe_pb2 import InnerProductParameter


@register("MarginInnerProduct")
class MarginInnerProductLayer(UnitWeightsLayer):
    """SphereFace's classifier: y = x @ W.T for W with rows of length 1, but less at the label.

    The bottoms are x and the labels. `type` sets the margin m, from 1 to 4. With a the angle
    between x and its label's row and k = floor(m * a / pi), psi = (-1)^k * cos(m * a) - 2 * k. The
    label's output is |x| * (psi + lambda * cos(a)) / (1 + lambda), and an optional second top holds
    lambda = max(`lambda_min`, `base` * (1 + `gamma` * t)^-`power`). t starts at `iteration`, rises
    by 1 before each forward pass, and is kept in snapshots. TRAIN scales the stored weights.

    As in the fork, backward is on purpose not the true gradient. W's diff ignores the margin and
    the scaling, and the gradient of |x| * psi is divided by the length of its two coefficients.
    """

    num_bottoms, num_tops = 2, (1, 2)

    def product_settings(self) -> InnerProductParameter:
        settings = self.param.margin_inner_product_param
        require_positive(num_output=settings.num_output)
        return InnerProductParameter(
            num_output=settings.num_output,
            axis=settings.axis,
            weight_filler=settings.weight_filler,
            bias_term=False,
        )

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        settings = self.param.margin_inner_product_param
        require_numbers(power=settings.power)
        for name in ("base", "gamma", "iteration", "lambda_min"):
            require_between(0, np.inf, **{name: getattr(settings, name)})
        self.labels = ClassLabels(self, None)
        self._margin, self._passes = settings.type + 1, settings.iteration

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        super().shape_tops(bottom, top)
        self.labels.match(top[0].shape, len(top[0].shape) - 1, bottom[1])
        for blob in top[1:]:
            blob.reshape(1)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        classes, _ = self.labels.read(bottom[1], self.labels.classes)
        super().forward_cpu(bottom, top)
        self._passes += 1
        length, cosine = _polar(*self._pairs(bottom, classes))
        psi, _ = self._psi(cosine)
        y = top[0].modify().reshape(-1, self.labels.classes)
        np.put_along_axis(y, classes[:, None], length * self._blend(psi, cosine), axis=1)
        for blob in top[1:]:
            blob.overwrite().fill(self._lambda())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        super().backward_cpu(top, propagate_down, bottom)
        if not propagate_down[0]:
            return
        classes, _ = self.labels.read(bottom[1], self.labels.classes)
        x, rows = self._pairs(bottom, classes)
        length, cosine = _polar(x, rows)
        psi, of_row = self._psi(cosine)
        of_x = (psi - of_row * cosine) / length
        direction = self._blend((of_row * rows + of_x * x) / np.hypot(of_row, of_x), rows)
        dy = top[0].read_diff().reshape(-1, self.labels.classes)
        change = np.take_along_axis(dy, classes[:, None], axis=1) * (direction - rows)
        bottom[0].modify_diff()[...] += change.reshape(bottom[0].shape)

    def _pairs(self, bottom: Blobs, classes: Array) -> tuple[Array, Array]:
        """Each item, and the row of its label."""
        x = bottom[0].read().reshape(-1, self.product.num_input)
        return x.astype(np.float64), self.product.blobs[0].read()[classes]

    def _psi(self, cosine: Array) -> tuple[Array, Array]:
        """psi, and its derivative by the cosine."""
        k = np.minimum(np.floor(self._margin * np.arccos(cosine) / np.pi), self._margin - 1)
        sign, multiple_angle = 1 - 2 * (k % 2), Chebyshev.basis(self._margin)
        return sign * multiple_angle(cosine) - 2 * k, sign * multiple_angle.deriv()(cosine)

    def _lambda(self) -> float:
        settings = self.param.margin_inner_product_param
        decay = np.float64(1 + settings.gamma * self._passes) ** -settings.power
        return max(settings.lambda_min, float(settings.base * decay))

    def _blend(self, with_margin: Array, plain: Array) -> Array:
        blend: Array = plain + (with_margin - plain) / (1 + self._lambda())
        return blend

    def snapshot_state(self) -> dict[str, Array]:
        return {"passes": np.array(self._passes, np.int64)}

    def restore_state(self, state: dict[str, Array]) -> None:
        self._passes = stored_count(state, "passes")


def _polar(x: Array, rows: Array) -> tuple[Array, Array]:
    """Each item's length, and the cosine of its angle to a row of length 1."""
    length = np.maximum(np.linalg.norm(x, axis=1, keepdims=True), SHORTEST)
    return length, ((x * rows).sum(1, keepdims=True) / length).clip(-1, 1)
