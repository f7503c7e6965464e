"""The work of later layers that a kernel may do on its results before it stores them."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.step import Step
from caffelite.core.storage import Array, Form

_LARGEST_CENTRE = 1e30  # Beyond it, x - centre might overflow.


@dataclass(frozen=True)
class Learned:
    """What a trainable y = scale * x + bias needs from a layer that takes over its forward."""

    scale: Blob
    bias: Blob | None
    kept_input: Blob  # Must hold x afterwards, so that the layer's own backward still works.


@dataclass(frozen=True)
class Affine:
    """y = scale[c] * x + shift[c] along axis 1."""

    sources: tuple[Blob, ...]  # The parameters that the coefficients come from.
    coefficients: Callable[[], tuple[Array, Array]]  # Scale and shift, each of shape (C,).
    learned: Learned | None = None


@dataclass(frozen=True)
class Residual:
    """y = x + blob, of the same shape."""

    blob: Blob


@dataclass(frozen=True)
class Activation:
    """y = min(max(x, 0) + slope * min(x, 0), ceiling). A blob has one slope, or one per channel."""

    slope: float | Blob = 0.0
    ceiling: float = math.inf


class Formula(NamedTuple):
    """y = function(x), in place of an activation. `formula.trace` has to follow it."""

    function: Callable[[Any], Any]


@dataclass(frozen=True)
class ChannelRange:
    """y goes into the channels of `blob` from `offset` on, instead of into the top."""

    blob: Blob
    offset: int


Stage = Affine | Residual | Activation | Formula | ChannelRange


class Stages(enum.Flag):
    """The kinds of stage that an epilogue has, or that a kernel takes."""

    NONE = 0
    AFFINE = enum.auto()
    RESIDUAL = enum.auto()
    ACTIVATION = enum.auto()
    RANGE = enum.auto()
    FORMULA = enum.auto()
    LEARNED = enum.auto()  # An affine stage that is being trained, and needs its input kept.
    FIXED = AFFINE | RESIDUAL | ACTIVATION | RANGE


@dataclass(frozen=True)
class Epilogue:
    """Stages in the one order that kernels know: affines, residual, activation, channel range."""

    affines: tuple[Affine, ...] = ()
    residual: Blob | None = None
    activation: Activation | None = None
    into: ChannelRange | None = None
    formula: Formula | None = None

    def __bool__(self) -> bool:
        return bool(self.affines or self.residual or self.activation or self.into or self.formula)

    @cached_property
    def stages(self) -> Stages:
        present = {
            Stages.AFFINE: self.affines,
            Stages.RESIDUAL: self.residual,
            Stages.ACTIVATION: self.activation,
            Stages.FORMULA: self.formula,
            Stages.RANGE: self.into,
            Stages.LEARNED: any(affine.learned for affine in self.affines),
        }
        return Stages(sum(kind.value for kind, stage in present.items() if stage))

    def then(self, stage: Stage) -> Epilogue | None:
        """This epilogue with one more stage, or None if that stage cannot come next."""
        if self.into:
            return None
        if isinstance(stage, ChannelRange):
            return replace(self, into=stage)
        if self.activation or self.formula:
            return None
        if isinstance(stage, Formula):
            return replace(self, formula=stage)
        if isinstance(stage, Activation):
            return replace(self, activation=stage)
        if self.residual:
            return None
        if isinstance(stage, Residual):
            return replace(self, residual=stage.blob)
        return replace(self, affines=(*self.affines, stage))

    def after(self, stage: Affine | Activation) -> Epilogue:
        """This epilogue with a stage in front. Only a channel range can follow an activation."""
        if isinstance(stage, Activation):
            return replace(self, activation=stage)
        return replace(self, affines=(stage, *self.affines))

    @property
    def tells_channels_apart(self) -> bool:
        has_slopes = self.activation and isinstance(self.activation.slope, Blob)
        return bool(self.affines or self.into or has_slopes)

    @property
    def first_learned(self) -> Learned | None:
        return self.affines[0].learned if self.affines else None

    @property
    def affine_sources(self) -> tuple[Blob, ...]:
        return tuple(blob for affine in self.affines for blob in affine.sources)

    def fold(self, channels: int) -> tuple[Array, Array]:
        """The one scale and shift, in float64, that the affine stages come to."""
        scale, shift = np.ones(channels), np.zeros(channels)
        with np.errstate(all="ignore"):
            for affine in self.affines:
                factor, term = affine.coefficients()
                scale, shift = scale * factor, shift * factor + term
        return scale, shift

    @np.errstate(all="ignore")
    def fold_centred(self, channels: int) -> tuple[Array, Array, Array, Array]:
        """`fold` as y = (x - a) * b * c + d, which is how kernels normalize and then scale.

        x * scale + shift would lose the digits of an x that lies near a large mean.
        """
        scale, shift = self.fold(channels)
        centre = (-shift / scale).astype(np.float32)
        centre[~(abs(centre) < _LARGEST_CENTRE)] = 0
        rest = np.where(centre == 0, shift, shift + centre * scale)
        return centre, scale, np.ones(channels), rest

    def output(self, step: Step, top: Blob) -> Any:
        """The channels-last array that a step writes: the top's, or some channels of another."""
        if self.into is None:
            return step.overwrite(top, Form.CHANNELS_LAST)
        whole = step.overwrite(self.into.blob, Form.CHANNELS_LAST)
        return whole[..., self.into.offset : self.into.offset + top.shape[1]]


NO_EPILOGUE = Epilogue()
