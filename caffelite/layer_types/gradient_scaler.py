"""The gradient reversal layer of domain-adversarial training."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs, describe
from caffelite.core.registry import register
from caffelite.errors import DefinitionError
from caffelite.gpu import elementwise as gpu
from caffelite.layer_types._sharing import SharingLayer
from caffelite.logs import logger

_SECONDS_BETWEEN_LOG_LINES = 1.0


@register("GradientScaler", "GSL", any_case=True)
class GradientScalerLayer(SharingLayer):
    """y = x, but dx = -k * dy. Any shape.

    In a solver's training net, with p = min(1, iteration / `max_iter`),
    k = lower_bound + (upper_bound - lower_bound) * (2 / (1 + exp(-alpha * p)) - 1).
    Anywhere else k is 1. `max_iter` is the layer's own, not the solver's. The settings go in
    `gradient_scaler_param`, or as MyCaffe writes them, in `gradient_scale_param`.
    """

    runs_in_place = True
    reads_settings = ("gradient_scale_param", "gradient_scaler_param")
    kernels = (gpu.GRADIENT_SCALER,)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param
        if param.HasField("gradient_scale_param") and param.HasField("gradient_scaler_param"):
            raise DefinitionError("give gradient_scaler_param or gradient_scale_param, not both")
        mycaffe = param.HasField("gradient_scale_param")
        settings = param.gradient_scale_param if mycaffe else param.gradient_scaler_param
        self.lower_bound, self.upper_bound = settings.lower_bound, settings.upper_bound
        self.alpha, self.max_iter = settings.alpha, settings.max_iter
        if not -math.inf < self.lower_bound <= self.upper_bound < math.inf:
            raise DefinitionError(
                f"lower_bound {self.lower_bound:g} must not be above upper_bound "
                f"{self.upper_bound:g}, and both must be finite"
            )
        if not 0 <= self.alpha < math.inf:
            raise DefinitionError(f"alpha must be finite and at least 0, not {self.alpha:g}")
        if not self.max_iter >= 1:
            raise DefinitionError(f"max_iter must be at least 1, not {self.max_iter:g}")
        self._logged_at = -math.inf

    @property
    def coefficient(self) -> float:
        """k, at the solver's present iteration."""
        if self.progress.iteration is None:
            return 1.0
        progress = min(1.0, self.progress.iteration / self.max_iter)
        ramp = math.tanh(self.alpha * progress / 2)  # The same as 2 / (1 + exp(-alpha * p)) - 1.
        return self.lower_bound + (self.upper_bound - self.lower_bound) * ramp

    def backward_factor(self) -> float:
        """-k, for one backward pass. A k that follows a schedule is logged now and then."""
        coefficient, now = self.coefficient, time.monotonic()
        scheduled = self.progress.iteration is not None
        if scheduled and now - self._logged_at >= _SECONDS_BETWEEN_LOG_LINES:
            self._logged_at = now
            logger.info("%s: coefficient = %g", describe(self.param), coefficient)
        return -coefficient

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            np.multiply(top[0].read_diff(), self.backward_factor(), out=bottom[0].overwrite_diff())
