"""The work of later layers that a kernel may do on its results before it stores them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.step import Step
from caffelite.core.storage import Array, Form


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


@dataclass(frozen=True)
class ChannelRange:
    """y goes into the channels of `blob` from `offset` on, instead of into the top."""

    blob: Blob
    offset: int


Stage = Affine | Residual | Activation | ChannelRange


@dataclass(frozen=True)
class Epilogue:
    """Stages in the one order that kernels know: affines, residual, activation, window."""

    affines: tuple[Affine, ...] = ()
    residual: Blob | None = None
    activation: Activation | None = None
    window: ChannelRange | None = None

    def __bool__(self) -> bool:
        return bool(self.affines or self.residual or self.activation or self.window)

    def then(self, stage: Stage) -> Epilogue | None:
        """This epilogue with one more stage, or None if that stage cannot come next."""
        if self.window:
            return None
        if isinstance(stage, ChannelRange):
            return replace(self, window=stage)
        if self.activation:
            return None
        if isinstance(stage, Activation):
            return replace(self, activation=stage)
        if self.residual:
            return None
        if isinstance(stage, Residual):
            return replace(self, residual=stage.blob)
        return replace(self, affines=(*self.affines, stage))

    @property
    def keeps_inputs(self) -> bool:
        """Whether some stage is being trained, and needs its input kept."""
        return any(affine.learned for affine in self.affines)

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

    def output(self, step: Step, top: Blob) -> Any:
        """The channels-last array that a step writes: the top's, or a window of a wider one."""
        if self.window is None:
            return step.overwrite(top, Form.CHANNELS_LAST)
        whole = step.overwrite(self.window.blob, Form.CHANNELS_LAST)
        return whole[..., self.window.offset : self.window.offset + top.shape[1]]


NO_EPILOGUE = Epilogue()
