"""Turns gradients into steps and applies them. The rules are in pyx/simd/update/rules.h."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from caffelite._kernels.update import SumSquares, Update
from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.layer import binding_key
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.errors import ShapeError
from caffelite.gpu import solver as gpu
from caffelite.logs import logger
from caffelite.net.wiring import Learnable
from caffelite.proto.caffe_pb2 import SolverParameter

# Each rule, with the number of blobs that it keeps per parameter.
HISTORIES = {"SGD": 1, "Nesterov": 1, "AdaGrad": 1, "RMSProp": 1, "AdaDelta": 2, "Adam": 2}


class Parameter(NamedTuple):
    blob: Blob
    histories: Sequence[Blob]
    lr_mult: float
    decay_mult: float


class Factors(NamedTuple):
    """What an update reads anew at each call, in the kernel's order."""

    rate: float
    gradient_scale: float
    weight_decay: float
    momentum: float
    momentum2: float
    delta: float


def bind_update(rule: str, parameters: Sequence[Parameter], factors: Array, l1: bool) -> Step:
    """One step for all parameters. `factors` holds a Factors as float64, whenever it runs."""
    step = Step(rule)
    arrays = [
        (step.modify(blob), step.modify_diff(blob), [step.modify(h) for h in histories], lr, decay)
        for blob, histories, lr, decay in parameters
    ]
    return step.add(Update(rule, arrays, factors, l1))


def bind_sum_squares(blobs: Sequence[Blob], total: Array) -> Step:
    """A step that leaves the sum of the squares of all diffs in total[0], a float64."""
    step = Step("sum of squares")
    return step.add(SumSquares([step.read_diff(blob) for blob in blobs], total))


class Updater:
    """A rule with its history, which has Caffe's order: all first blobs, then any second ones."""

    def __init__(self, param: SolverParameter, learnable: Sequence[Learnable]) -> None:
        self._param, self._rule, self._learnable = param, param.type, learnable
        self._blobs = [each.blob for each in learnable]
        self.history = [Blob(b.shape, b.dtype) for b in self._blobs * HISTORIES[self._rule]]
        self._frozen = [each.blob for each in learnable if each.lr_mult == 0]
        self._factors = np.zeros(len(Factors._fields) + 1)  # A GPU's kernel also takes the limit.
        self._total = np.zeros(1)
        self._steps: dict[object, Step] = {}
        self._key: object = None
        self._checked_at: int | None = None

    def clear_diffs(self) -> None:
        """On a GPU this is one launch, where blobs that clear themselves would take one each."""
        if context.mode.device is None:
            for blob in self._blobs:
                blob.zero_diff()
        else:
            self._run("clear", lambda: gpu.bind_clear(self._blobs))

    def apply(self, rate: float, iteration: int, diverged: object = None) -> None:
        """Clip, divide by iter_size, add decay, and update. Each diff is left holding its step.

        On a GPU, nothing moves while the device flag `diverged` is set.
        """
        param = self._param
        factors = Factors(
            rate=rate * self._bias_correction(iteration),
            gradient_scale=self._clipping_scale() / param.iter_size,
            weight_decay=param.weight_decay,
            momentum=param.momentum,
            momentum2=param.rms_decay if self._rule == "RMSProp" else param.momentum2,
            delta=param.delta,
        )
        self._factors[:] = *factors, param.clip_gradients
        l1, clips = param.regularization_type == "L1", param.clip_gradients >= 0
        self._run((l1, clips, diverged), lambda: self._bind_update(l1, clips, diverged))
        for blob in self._frozen:
            blob.zero_diff()

    def _bind_update(self, l1: bool, clips: bool, diverged: object) -> Step:
        if context.mode.device is None:
            return bind_update(self._rule, self._moving(), self._factors[:-1], l1)
        clipped = self._blobs if clips else []
        return gpu.bind_update(self._rule, self._moving(), self._factors, l1, clipped, diverged)

    def _run(self, purpose: object, bind: Callable[[], Step]) -> None:
        self._drop_stale_steps()
        if purpose not in self._steps:
            self._steps[purpose] = bind()
        self._steps[purpose]()

    def _drop_stale_steps(self) -> None:
        if self._checked_at != context.now:
            self._checked_at, key = context.now, binding_key(self._blobs)
            if key != self._key:
                self._steps, self._key = {}, key

    def _moving(self) -> list[Parameter]:
        """Frozen parameters are left out, so that their packed copies stay valid."""
        moving = []
        for index, each in enumerate(self._learnable):
            histories = self.history[index :: len(self._learnable)]
            if each.blob.count != histories[0].count:
                raise ShapeError(
                    f'a parameter of layer "{each.layer_name}" has shape {each.blob.shape}, but '
                    f"had {histories[0].shape} when the solver was made. Make a new solver."
                )
            if each.lr_mult != 0:
                moving.append(Parameter(each.blob, histories, each.lr_mult, each.decay_mult))
        return moving

    def _bias_correction(self, iteration: int) -> float:
        if self._rule != "Adam":
            return 1.0
        param, updates = self._param, iteration + 1
        return math.sqrt(1 - param.momentum2**updates) / (1 - param.momentum**updates)

    def _clipping_scale(self) -> float:
        """As in Caffe, the norm is that of the sum over iter_size passes, not of their mean."""
        limit = self._param.clip_gradients
        if limit < 0 or context.mode.device is not None:  # A GPU clips without telling the host.
            return 1.0
        self._run("clip", lambda: bind_sum_squares(self._blobs, self._total))
        norm = math.sqrt(self._total[0])
        if not norm > limit:
            return 1.0
        logger.info(
            "Gradient clipping: scaling down gradients (L2 norm %g > %g) by scale factor %g",
            *(norm, limit, limit / norm),
        )
        return limit / norm
