"""BatchNorm. With the Scale and ReLU that follow it in place, it takes two launches each way."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from caffelite.core.deferred_copy import with_deferred_copy
from caffelite.core.epilogue import Epilogue, Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.gpu.channels import ChannelPasses, bind_stage, by_channel
from caffelite.gpu.launcher import DEVICE, gpu, optional

if TYPE_CHECKING:
    from caffelite.layer_types.batch_norm import BatchNormLayer


def _forward(site: Site[BatchNormLayer]) -> Step:
    """Normalize by the batch's own statistics, and add them to the layer's sums."""
    layer, (x,), (y,), epilogue = site.layer, site.bottom, site.top, site.epilogue
    step = Step("gpu batch norm")
    passes, source = ChannelPasses(step, by_channel(x), x.dtype), step.read(x, DEVICE)
    statistics = gpu().empty((passes.channels,), x.dtype), step.overwrite(layer.inverse_std, DEVICE)
    settings = np.float64(layer.eps), np.float64(layer.fraction)
    sums = [step.modify(blob, DEVICE) for blob in layer.blobs]
    passes.sum("batch_statistics", source, *settings, *statistics, *sums)

    learned, normalized = epilogue.first_learned, layer.kept_top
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


def _backward(site: Site[BatchNormLayer]) -> Step | None:
    """The two sums that dx needs are also the gradients of a Scale in the epilogue."""
    layer, (bottom,), (top,), epilogue = site.layer, site.bottom, site.top, site.epilogue
    if not layer.can_run_backward_through(site):
        return None
    step = Step("gpu batch norm")
    passes = ChannelPasses(step, by_channel(top), top.dtype)
    dy, z = step.read_diff(top, DEVICE), step.read(layer.kept_top or top, DEVICE)
    gate = optional(step.read, top if epilogue.activation else None)
    learned = epilogue.first_learned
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


def _stored_backward(site: Site[BatchNormLayer]) -> Step | None:
    """With stored statistics the layer is an affine stage, whose scale is all that counts."""
    if site.below is None:
        return None
    step, (top,) = Step("gpu pointwise"), site.top
    passes = ChannelPasses(step, by_channel(top), top.dtype)
    scale = passes.folded(Epilogue(affines=(site.layer.stage,)))
    dy, dx = step.read_diff(top, DEVICE), step.overwrite_diff(site.below, DEVICE)
    passes.gradient(dy, dx, scale=scale)
    return step


def _uses_stored(site: Site[BatchNormLayer]) -> bool:
    return site.layer.use_global_stats and (len(site.top[0].shape) > 1 or not site.epilogue)


STORED = Kernel(
    Target.GPU,
    forward=lambda site: bind_stage(site.layer.stage, site),
    backward=_stored_backward,
    takes=Stages.FIXED,
    applies=_uses_stored,
)
BATCH = Kernel(
    Target.GPU,
    _forward,
    _backward,
    takes=Stages.FIXED | Stages.LEARNED,
    applies=lambda site: site.layer.normalizes_batch_with(site),
    fused_backward=_backward,
)
