"""Passes with operands per channel: epilogues, and the layers that can be a stage of one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import NO_EPILOGUE, Activation, Affine, Epilogue
from caffelite.core.kernel import Site
from caffelite.core.step import Step, WhenChanged
from caffelite.gpu.launcher import DEVICE, Launcher, gpu, optional, pack_width

Extent = tuple[int, int, int]  # Outer, channels, inner.

_IDENTITY = Activation(slope=1.0)


def by_channel(blob: Blob, axis: int = 1) -> Extent:
    shape = blob.shape
    return math.prod(shape[:axis]), math.prod(shape[axis : axis + 1]), math.prod(shape[axis + 1 :])


def as_one_channel(blob: Blob) -> Extent:
    return 1, 1, blob.count


class ChannelPasses:
    """Adds the kernels of cuda/channels.cu, which has their contracts, to a step."""

    def __init__(self, step: Step, extent: Extent, dtype: np.dtype[Any]) -> None:
        width = pack_width(extent[2])
        self._step, self._dtype = step, dtype
        self._launcher = Launcher("channels", dtype, width)
        self.channels, inner = extent[1], extent[2] // width
        self._terms = extent[0] * inner
        self._sizes = self._terms * self.channels, self.channels, inner

    def each(self, kernel: str, *arguments: Any) -> None:
        self._step.add(self._launcher.for_each(kernel, *self._sizes, *arguments))

    def sum(self, kernel: str, *arguments: Any) -> None:
        groups, terms = self.channels, self._terms
        self._step.add(self._launcher.reduction(kernel, groups, terms, *self._sizes, *arguments))

    def activation(self, activation: Activation | None) -> tuple[Any, ...]:
        """The arguments that ACTIVATION stands for."""
        activation = activation or _IDENTITY
        slope, ceiling = activation.slope, float(activation.ceiling)
        if isinstance(slope, Blob):
            return self._step.read(slope, DEVICE), slope.count > 1, 0.0, ceiling
        return None, 0, float(slope), ceiling

    def transform(
        self,
        x: Any,
        top: Blob,
        epilogue: Epilogue = NO_EPILOGUE,
        *,
        statistics: Sequence[Any] = (None, None),
        centred: bool = False,
        kept: Blob | None = None,
        scale: Blob | None = None,
        bias: Blob | None = None,
    ) -> None:
        """Normalize a device array, keep it, scale it, add a bias, and apply the epilogue.

        With `centred`, the epilogue is all that there is to do, so it may use the normalizing.
        """
        step, into = self._step, epilogue.into
        if epilogue.affines and centred:
            *statistics, folded = self._centred(epilogue)
        else:
            folded = self.folded(epilogue)
        self.each(
            "transform",
            *(x, *statistics, optional(step.overwrite, kept)),
            *(optional(step.read, scale), optional(step.read, bias), folded),
            *(optional(step.read, epilogue.residual), *self.activation(epilogue.activation)),
            step.overwrite(into.blob if into else top, DEVICE),
            *((into.blob.shape[1], into.offset) if into else (self.channels, 0)),
        )

    def folded(self, epilogue: Epilogue) -> Any:
        """The affine stages' scale and then shift, which the step uploads when they change."""
        return self._uploaded(epilogue, epilogue.fold, 2) if epilogue.affines else None

    def _centred(self, epilogue: Epilogue) -> tuple[Any, Any, Any]:
        rows, channels = self._uploaded(epilogue, epilogue.fold_centred, 4), self.channels
        row_bytes = channels * self._dtype.itemsize
        return (
            rows.view(channels),
            rows.view(channels, byte_offset=row_bytes),
            rows.view((2, channels), byte_offset=2 * row_bytes),
        )

    def _uploaded(self, epilogue: Epilogue, fold: Callable[[int], Any], rows: int) -> Any:
        device, channels, dtype = gpu(), self.channels, self._dtype
        coefficients = device.empty((rows, channels), dtype)

        @np.errstate(all="ignore")
        def upload() -> None:
            device.upload(np.array(fold(channels), dtype), coefficients)

        self._step.add(WhenChanged(epilogue.affine_sources, upload))
        return coefficients

    def add_sums(
        self,
        dy: Any,
        x: Any = None,
        *,
        sums: Any = None,
        products: Any = None,
        means: Any = None,
        gate: Any = None,
        activation: Activation | None = None,
        negative_part: bool = False,
    ) -> None:
        gating = gate, *self.activation(activation)
        self.sum("channel_sums", dy, *gating, x, negative_part, sums, products, means)

    def gradient(
        self,
        dy: Any,
        dx: Any,
        *,
        scale: Any = None,
        gate: Any = None,
        activation: Activation | None = None,
    ) -> None:
        self.each("gradient", dy, gate, *self.activation(activation), scale, dx)


def extent_for(epilogue: Epilogue, blob: Blob) -> Extent:
    """Without channels to tell apart, odd image sizes do not stand in the way of packs."""
    return by_channel(blob) if epilogue.tells_channels_apart else as_one_channel(blob)


def bind_stage(stage: Affine | Activation, site: Site[Any], kept: Blob | None = None) -> Step:
    """The layer's own stage and then the site's epilogue. `kept` gets a copy of the bottom."""
    x, epilogue = site.bottom[0], site.epilogue.after(stage)
    extent = extent_for(epilogue, x)
    return bind_affine(extent, x, site.top[0], epilogue, kept=kept, centred=kept is None)


def bind_affine(extent: Extent, x: Blob, y: Blob, epilogue: Epilogue, **operands: Any) -> Step:
    """y = the epilogue of `scale` * x + `bias`, and `kept` = x. All three are optional."""
    step = Step("gpu pointwise")
    passes = ChannelPasses(step, extent, x.dtype)
    passes.transform(step.read(x, DEVICE), y, epilogue, **operands)
    return step


def finish_product(
    step: Step, y: Any, top: Blob, axis: int, bias: Blob | None, epilogue: Epilogue
) -> None:
    """Add the bias to the result y of a convolution or inner product, and apply the epilogue."""
    if bias or epilogue:
        extent = by_channel(top, axis) if bias else extent_for(epilogue, top)
        ChannelPasses(step, extent, top.dtype).transform(y, top, epilogue, bias=bias)


def add_bias_gradient(step: Step, top: Blob, axis: int, bias: Blob) -> None:
    passes = ChannelPasses(step, by_channel(top, axis), top.dtype)
    passes.add_sums(step.read_diff(top, DEVICE), sums=step.modify_diff(bias, DEVICE))
