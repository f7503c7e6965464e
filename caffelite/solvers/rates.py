"""Learning-rate policies."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import SolverParameter, SolverState

_MAX_EXPONENT = 700  # exp() overflows soon after.


def _staged(p: SolverParameter, i: int, steps: int) -> float:
    stages = zip(p.stagelr, p.stageiter, strict=True)
    return next((rate for rate, last in stages if i <= last), p.stagelr[-1])


def _stepped(p: SolverParameter, i: int, steps: int) -> float:
    return p.base_lr * p.gamma**steps


def _sigmoid(p: SolverParameter, i: int, steps: int) -> float:
    return p.base_lr / (1 + math.exp(min(p.gamma * (p.stepsize - i), _MAX_EXPONENT)))


def _poly(p: SolverParameter, i: int, steps: int) -> float:
    return _between(p.min_lr, p.base_lr, math.pow(max(0, 1 - i / p.max_iter), p.power))


def _cosine(p: SolverParameter, i: int, steps: int) -> float:
    return _between(p.min_lr, p.base_lr, (1 + math.cos(math.pi * min(i / p.max_iter, 1))) / 2)


def _between(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


def warm_up_of(param: SolverParameter) -> tuple[int, float]:
    """Its length and its first rate, under NVCaffe's names or Intel's."""
    if param.rampup_interval:
        return param.rampup_interval, param.rampup_lr
    return param.warmup_iter, param.warmup_start_lr


# The rate at iteration i, after a number of steps down.
POLICIES: dict[str, Callable[[SolverParameter, int, int], float]] = {
    "fixed": lambda p, i, steps: p.base_lr,
    "step": _stepped,
    "multistep": _stepped,
    "plateau": _stepped,
    "exp": lambda p, i, steps: p.base_lr * p.gamma**i,
    "inv": lambda p, i, steps: p.base_lr * math.pow(1 + p.gamma * i, -p.power),
    "poly": _poly,
    "cosine": _cosine,
    "sigmoid": _sigmoid,
    "multifixed": _staged,
}


@dataclass
class Schedule:
    """A policy with its memory. The fields have the names that a solverstate gives them."""

    param: SolverParameter
    current_step: int = 0
    minimum_loss: float = SolverState().minimum_loss
    iter_last_event: int = 0

    def rate(self, iteration: int) -> float:
        """The rate of this iteration, as far as it is known before its loss is."""
        return self._rate(iteration, self._steps_at(iteration))

    def advance(self, iteration: int, smoothed_loss: Callable[[], float]) -> float:
        """The rate of the update that is about to be made."""
        policy = self.param.lr_policy
        if policy == "plateau":
            self._note_loss(iteration, smoothed_loss())
        steps = self._steps_at(iteration)
        if steps != self.current_step and policy != "step":
            self.iter_last_event = iteration
            name = "Plateau" if policy == "plateau" else "MultiStep"
            logger.info("%s Status: Iteration %d, step = %d", name, iteration, steps)
        self.current_step = steps
        return self._rate(iteration, steps)

    def _note_loss(self, iteration: int, loss: float) -> None:
        loss = SolverState(minimum_loss=loss).minimum_loss  # Rounded as a snapshot will round it.
        if loss < self.minimum_loss:
            self.minimum_loss, self.iter_last_event = loss, iteration

    def _steps_at(self, iteration: int) -> int:
        """As in Caffe, multistep and plateau go down by at most one step per iteration."""
        param, steps = self.param, self.current_step
        if param.lr_policy == "step":
            return iteration // param.stepsize
        if param.lr_policy == "multistep" and steps < len(param.stepvalue):
            return steps + (iteration >= param.stepvalue[steps])
        if param.lr_policy == "plateau" and steps < len(param.plateau_winsize):
            return steps + (iteration >= self.iter_last_event + param.plateau_winsize[steps])
        return steps

    def _rate(self, iteration: int, steps: int) -> float:
        param = self.param
        length, first_rate = warm_up_of(param)
        if iteration < length:
            full_rate = param.stagelr[0] if param.lr_policy == "multifixed" else param.base_lr
            return _between(first_rate, full_rate, iteration / length)
        try:
            rate = POLICIES[param.lr_policy or "fixed"](param, iteration, steps)
        except OverflowError:  # With gamma above 1. Training then ends as any divergence does.
            return math.inf
        return max(rate, param.min_lr) if param.min_lr else rate
