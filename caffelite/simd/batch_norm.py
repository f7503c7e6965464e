"""BatchNorm. With the Scale and ReLU that follow it in place, it takes two passes each way."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from caffelite._kernels.pointwise import ChannelSums, Gradient, Transform
from caffelite.core.blob import Blob
from caffelite.core.deferred_copy import with_deferred_copy
from caffelite.core.epilogue import NO_EPILOGUE, Epilogue
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.simd.gradients import accumulate
from caffelite.simd.images import IMAGES
from caffelite.simd.stages import activation_argument, output, stage_arguments

Statistics = tuple[Array, Array]  # The mean, and 1 / sqrt(variance + eps).
Learn = Callable[[Array, Array, int], Statistics]  # From a batch's mean, variance and samples.


def fuses(epilogue: Epilogue) -> bool:
    """Only the normalized values can be kept, so only a first stage can be one that learns."""
    return not any(affine.learned for affine in epilogue.affines[1:])


def bind_forward(
    x: Blob, y: Blob, epilogue: Epilogue, learn: Learn, normalized: Blob | None
) -> Step:
    """Normalize by the batch's own statistics. `normalized` gets the values before the epilogue."""
    step = Step("batch norm")
    source = IMAGES(step.read, x)
    channels, center = source.shape[-1], source[0, 0, 0]
    sums, statistics = np.empty((2, channels)), np.empty((2, channels), np.float32)

    @np.errstate(all="ignore")
    def update_statistics() -> None:
        samples = x.count // channels
        offset, mean_square = sums / samples
        statistics[...] = learn(center + offset, np.maximum(mean_square - offset**2, 0), samples)

    learned = epilogue.affines[0].learned if epilogue.affines else None
    scale_input = learned.kept_input if learned else None
    kept = normalized or scale_input
    step.add(ChannelSums(source, source, sums, center=center)).add(update_statistics)
    step.add(
        Transform(
            source,
            output(step, IMAGES, y, epilogue),
            normalize=(statistics[0], statistics[1]),
            kept=IMAGES.optional(step.overwrite, kept),
            **stage_arguments(step, IMAGES, epilogue, x),
        )
    )
    return with_deferred_copy(step, normalized, scale_input) if normalized and scale_input else step


def fuses_backward(epilogue: Epilogue) -> bool:
    """At most a Scale that learns, and then a ReLU."""
    activation = epilogue.activation
    return (
        not (epilogue.residual or epilogue.window)
        and len(epilogue.affines) <= 1
        and all(affine.learned for affine in epilogue.affines)
        and not (activation and isinstance(activation.slope, Blob))
    )


def bind_backward(
    top: Blob, bottom: Blob, normalized: Blob, inverse_std: Blob, epilogue: Epilogue = NO_EPILOGUE
) -> Step:
    """dx = scale * inverse_std * (g - mean(g) - z * mean(g * z)), where z is `normalized`.

    g is the gradient below the epilogue's activation. The same two sums are the Scale's gradients.
    """
    step = Step("batch norm")
    dy, z = IMAGES(step.read_diff, top), IMAGES(step.read, normalized)
    gate = IMAGES(step.read, top) if epilogue.activation else None
    activation = activation_argument(step, epilogue.activation)
    channels = dy.shape[-1]
    sums, factors = np.empty((2, channels)), np.empty((3, channels), np.float32)
    step.add(ChannelSums(dy, z, sums, gate=gate, activation=activation))

    learned = epilogue.affines[0].learned if epilogue.affines else None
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
    return step


def bind_global_backward(
    top: Blob, bottom: Blob, stored_statistics: Callable[[], Statistics]
) -> Step:
    step = Step("pointwise")
    dy, dx = IMAGES(step.read_diff, top), IMAGES(step.overwrite_diff, bottom)
    scale = np.empty(dy.shape[-1], np.float32)

    @np.errstate(all="ignore")
    def update_scale() -> None:
        scale[...] = stored_statistics()[1]

    return step.add(update_scale).add(Gradient(dy, dx, scale=scale))
