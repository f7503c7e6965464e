"""BatchNorm. With the Scale and ReLU that follow it in place, it takes two launches each way."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from caffelite.core.blob import Blob, BlobVec
from caffelite.core.deferred_copy import with_deferred_copy
from caffelite.core.epilogue import NO_EPILOGUE, Affine, Epilogue, Learned
from caffelite.core.step import Step
from caffelite.gpu.channels import ChannelPasses, by_channel
from caffelite.gpu.program import DEVICE, gpu, optional


class BatchNorm(Protocol):
    blobs: BlobVec
    eps: float
    fraction: float
    inverse_std: Blob

    @property
    def kept_top(self) -> Blob | None: ...


def _first_learned(epilogue: Epilogue) -> Learned | None:
    return epilogue.affines[0].learned if epilogue.affines else None


def bind_forward(layer: BatchNorm, x: Blob, y: Blob, epilogue: Epilogue) -> Step:
    """Normalize by the batch's own statistics, and add them to the layer's sums."""
    step = Step("gpu batch norm")
    passes, source = ChannelPasses(step, by_channel(x), x.dtype), step.read(x, DEVICE)
    statistics = gpu().empty((passes.channels,), x.dtype), step.overwrite(layer.inverse_std, DEVICE)
    settings = np.float64(layer.eps), np.float64(layer.fraction)
    sums = [step.modify(blob, DEVICE) for blob in layer.blobs]
    passes.sum("batch_statistics", source, *settings, *statistics, *sums)

    learned, normalized = _first_learned(epilogue), layer.kept_top
    if learned is None:
        passes.transform(source, y, epilogue, statistics=statistics, kept=normalized)
        return step
    passes.transform(
        *(source, y, replace(epilogue, affines=epilogue.affines[1:])),
        statistics=statistics,
        kept=normalized or learned.kept_input,
        scale=learned.scale,
        bias=learned.bias,
    )
    return with_deferred_copy(step, normalized, learned.kept_input) if normalized else step


def bind_backward(
    layer: BatchNorm, top: Blob, bottom: Blob, epilogue: Epilogue = NO_EPILOGUE
) -> Step:
    """The two sums that dx needs are also the gradients of a Scale in the epilogue."""
    step = Step("gpu batch norm")
    passes = ChannelPasses(step, by_channel(top), top.dtype)
    dy, z = step.read_diff(top, DEVICE), step.read(layer.kept_top or top, DEVICE)
    gate = optional(step.read, top if epilogue.activation else None)
    learned = _first_learned(epilogue)
    scale, bias = (learned.scale, learned.bias) if learned else (None, None)
    means = gpu().empty((2, passes.channels), top.dtype)
    passes.add_sums(
        *(dy, z),
        sums=optional(step.modify_diff, bias),
        products=optional(step.modify_diff, scale),
        means=means,
        gate=gate,
        activation=epilogue.activation,
    )
    passes.each(
        "batch_norm_gradient",
        *(dy, gate, *passes.activation(epilogue.activation), z, means),
        *(step.read(layer.inverse_std, DEVICE), optional(step.read, scale)),
        # Out of place, scripts can see what the epilogue's own backward would have left there.
        optional(step.overwrite_diff, top if epilogue and top is not bottom else None),
        step.overwrite_diff(bottom, DEVICE),
    )
    return step


def bind_global_backward(stage: Affine, top: Blob, bottom: Blob) -> Step:
    """With stored statistics the layer is an affine stage, whose scale is all that counts."""
    step = Step("gpu pointwise")
    passes = ChannelPasses(step, by_channel(top), top.dtype)
    scale = passes.folded(Epilogue(affines=(stage,)))
    passes.gradient(step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE), scale=scale)
    return step
