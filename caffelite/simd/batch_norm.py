"""BatchNorm and BN. With the Scale and ReLU that follow it in place, two passes each way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite._kernels.pointwise import ChannelSums, Gradient, Transform
from caffelite.core.blob import Blob
from caffelite.core.deferred_copy import recipe_for, with_deferred_copy
from caffelite.core.epilogue import Affine, Epilogue, Learned, Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Array, Recipe
from caffelite.simd.images import IMAGES
from caffelite.simd.stages import (
    accumulate,
    activation_argument,
    bind_stage,
    output,
    stage_arguments,
)

if TYPE_CHECKING:
    from caffelite.layer_types.batch_norm import BatchNormLayer
    from caffelite.layer_types.forks.bn import BNLayer

Statistics = tuple[Array, Array]  # The mean, and 1 / sqrt(variance + eps).
Learn = Callable[[Array, Array, int], Statistics]  # From a batch's mean, variance and samples.


def _normalize(site: Site[Any], learn: Learn, normalized: Blob | None) -> Step:
    """Normalize by the batch's own statistics. `normalized` gets the values before the epilogue."""
    step, x, y, epilogue = Step("batch norm"), site.bottom[0], site.top[0], site.epilogue
    source = IMAGES(step.read, x)
    channels, center = source.shape[-1], source[0, 0, 0]
    sums, statistics = np.empty((2, channels)), np.empty((2, channels), np.float32)

    @np.errstate(all="ignore")
    def update_statistics() -> None:
        samples = x.count // channels
        offset, mean_square = sums / samples
        statistics[...] = learn(center + offset, np.maximum(mean_square - offset**2, 0), samples)

    learned = epilogue.first_learned
    scale_input = learned.kept_input if learned else None
    kept = normalized or scale_input
    step.add(ChannelSums(source, source, sums, center=center)).add(update_statistics)
    stages = stage_arguments(step, IMAGES, epilogue, x)
    step.add(
        Transform(
            source,
            output(step, IMAGES, y, epilogue),
            normalize=(statistics[0], statistics[1]),
            kept=IMAGES.optional(step.overwrite, kept),
            **stages,
        )
    )
    if normalized and y.data_storage.has_room and _only_scales(site):
        step.add(partial(_leave_data_recipe, y, normalized, stages["scale"], stages["shift"]))
    return with_deferred_copy(step, normalized, scale_input) if normalized and scale_input else step


def _gradient(site: Site[Any], normalized: Blob, inverse_std: Blob) -> Step:
    """dx = scale * inverse_std * (g - mean(g) - z * mean(g * z)), where z is `normalized`.

    g is the gradient below the epilogue's activation. The same two sums are the Scale's gradients.
    """
    step, bottom, top, epilogue = Step("batch norm"), site.bottom[0], site.top[0], site.epilogue
    dy, z = IMAGES(step.read_diff, top), IMAGES(step.read, normalized)
    gate = IMAGES(step.read, top) if epilogue.activation else None
    activation = activation_argument(step, epilogue.activation)
    channels = dy.shape[-1]
    sums, factors = np.empty((2, channels)), np.empty((3, channels), np.float32)
    step.add(ChannelSums(dy, z, sums, gate=gate, activation=activation))

    learned = epilogue.first_learned
    if learned:
        accumulate(step, learned.bias, sums[0])
        accumulate(step, learned.scale, sums[1])
    scale, unscaled = step.read(learned.scale) if learned else None, step.read(inverse_std)

    @np.errstate(all="ignore")
    def update_factors() -> None:
        factors[0] = unscaled if scale is None else scale * unscaled
        factors[1:] = factors[0] * sums / -(top.count // channels)

    dx, plus = IMAGES(step.overwrite_diff, bottom), (factors[2], z, factors[1])
    step.add(update_factors)
    step.add(Gradient(dy, dx, gate=gate, activation=activation, scale=factors[0], plus=plus))
    if epilogue and top is not bottom:  # Scripts can see what the epilogue's layers leave there.
        left = IMAGES(step.overwrite_diff, top)
        step.add(Gradient(dy, left, gate=gate, activation=activation, scale=scale))
    if top.diff_storage.has_room and _only_scales(site):
        return _with_diff_recipe(step, top, normalized, factors)
    return step


def _only_scales(site: Site[Any]) -> bool:
    """Whether it runs in place, and nothing follows it but a Scale that learns."""
    epilogue = site.epilogue
    is_one_scale = epilogue.stages == Stages.AFFINE | Stages.LEARNED and len(epilogue.affines) == 1
    return is_one_scale and site.top[0] is site.bottom[0]


def _leave_data_recipe(y: Blob, normalized: Blob, scale: Array, shift: Array) -> None:
    if y.data_storage.wants_recipe and (z := recipe_for(normalized.data_storage, y.shape)):
        a, b = _per_channel(np.array([scale, shift]), y)
        y.data_storage.recipe = lambda: a * z() + b


def _with_diff_recipe(step: Step, blob: Blob, normalized: Blob, factors: Array) -> Step:
    """`step` turns dy into dx in place, so dx's recipe builds on the one that dy had."""
    storage = blob.diff_storage

    def run() -> None:
        dy: Recipe | None = storage.recipe
        step()
        if dy and storage.wants_recipe and (z := recipe_for(normalized.data_storage, blob.shape)):
            a, b, c = _per_channel(factors.copy(), blob)
            storage.recipe = lambda: a * dy() + (c * z() + b)

    return Step(step.kernel).add(run)


def _per_channel(rows: Array, blob: Blob) -> Array:
    return rows.reshape(*rows.shape, *[1] * (len(blob.shape) - 2))


def _stored_forward(site: Site[BatchNormLayer | BNLayer]) -> Step:
    return bind_stage(site.layer.stage, site)


def _stored_backward(site: Site[BatchNormLayer | BNLayer]) -> Step | None:
    """With stored statistics the layer is an affine stage, whose scale is all that counts."""
    if site.below is None:
        return None
    step, stage = Step("pointwise"), site.layer.stage
    dy, dx = IMAGES(step.read_diff, site.top[0]), IMAGES(step.overwrite_diff, site.below)
    scale = np.empty(dy.shape[-1], np.float32)

    @np.errstate(all="ignore")
    def update_scale() -> None:
        scale[...] = stage.coefficients()[0]

    return step.add(update_scale).add(Gradient(dy, dx, scale=scale))


def _batch_forward(site: Site[BatchNormLayer]) -> Step:
    return _normalize(site, site.layer.learn, site.layer.kept_top)


def _batch_backward(site: Site[BatchNormLayer]) -> Step | None:
    layer = site.layer
    if not layer.can_run_backward_through(site):
        return None
    return _gradient(site, layer.kept_top or site.top[0], layer.inverse_std)


def _bn_forward(site: Site[BNLayer]) -> Step:
    layer = site.layer
    own = Affine(layer.scale_and_shift_blobs, layer.scale_and_shift)
    whole = replace(site, epilogue=site.epilogue.after(own))
    kept = layer.normalized if layer.keeps_normalized else None
    return _normalize(whole, partial(layer.learn, site.top), kept)


def _bn_backward(site: Site[BNLayer]) -> Step | None:
    layer = site.layer
    if not (site.below and all(layer.learning)):
        return None
    scale, shift = map(_as_vector, layer.scale_and_shift_blobs)
    learned = Learned(scale, shift, layer.normalized)
    own = Epilogue((Affine((), layer.scale_and_shift, learned),))
    return _gradient(replace(site, epilogue=own), layer.normalized, layer.inverse_std)


def _bn_stored_backward(site: Site[BNLayer]) -> Step | None:
    return None if any(site.layer.learning) else _stored_backward(site)


def _as_vector(param: Blob) -> Blob:
    vector = Blob(param.count, param.dtype)
    vector.share_data(param)
    vector.share_diff(param)
    return vector


def _is_stage(site: Site[Any]) -> bool:
    return site.layer.as_stage(site.bottom, site.top, 0) is not None


STORED = Kernel(
    Target.CPU, _stored_forward, _stored_backward, Stages.FIXED, _is_stage, windows=True
)
BATCH = Kernel(
    Target.CPU,
    _batch_forward,
    _batch_backward,
    takes=Stages.FIXED | Stages.LEARNED,
    applies=lambda site: site.layer.normalizes_batch_with(site),
    fused_backward=_batch_backward,
    leaves_recipes=_only_scales,
)
BN_STORED = STORED._replace(backward=_bn_stored_backward)
BN_BATCH = Kernel(
    Target.CPU,
    _bn_forward,
    _bn_backward,
    takes=Stages.FIXED,
    applies=lambda site: site.layer.uses_batch and (len(site.top) == 1 or not site.epilogue),
)
