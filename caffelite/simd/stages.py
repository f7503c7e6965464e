"""Layers that are a stage of an epilogue, when there is no convolution to do their work.

They run as one pass over the bottom, which takes in the stages of the layers that follow.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from caffelite._kernels.pointwise import Transform
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Activation, Affine, Epilogue
from caffelite.core.kernel import Site
from caffelite.core.step import Step, WhenChanged
from caffelite.core.storage import Array
from caffelite.simd.images import IMAGES, Layout, as_image, layout_at_hand


def bind_stage(stage: Affine | Activation, site: Site[Any], kept: Blob | None = None) -> Step:
    """The layer's own stage and then the site's epilogue. `kept` gets a copy of the bottom."""
    x, epilogue = site.bottom[0], site.epilogue.after(stage)
    step, layout = Step("pointwise"), layout_for(epilogue, x)
    return step.add(
        Transform(
            layout(step.read, x),
            output(step, layout, site.top[0], epilogue),
            kept=layout.optional(step.overwrite, kept),
            # The kernel keeps its values after it has centred them.
            **stage_arguments(step, layout, epilogue, x, centred=kept is None),
        )
    )


def layout_for(epilogue: Epilogue, *inputs: Blob) -> Layout:
    return IMAGES if epilogue.tells_channels_apart else layout_at_hand(*inputs)


def output(step: Step, layout: Layout, y: Blob, epilogue: Epilogue) -> Array:
    return as_image(epilogue.output(step, y)) if epilogue.into else layout(step.overwrite, y)


def stage_arguments(
    step: Step, layout: Layout, epilogue: Epilogue, x: Blob, *, centred: bool = False
) -> dict[str, Any]:
    """The arguments of a Transform that apply an epilogue. The step keeps them current."""
    arguments: dict[str, Any] = {
        "residual": layout.optional(step.read, epilogue.residual),
        "activation": activation_argument(step, epilogue.activation),
    }
    if epilogue.affines:
        fold, channels = epilogue.fold_centred if centred else epilogue.fold, x.shape[1]
        rows = np.empty((4 if centred else 2, channels), np.float32)

        @np.errstate(all="ignore")
        def refresh() -> None:
            rows[...] = fold(channels)

        step.add(WhenChanged(epilogue.affine_sources, refresh))
        arguments["scale"], arguments["shift"] = rows[-2:]
        if centred:
            arguments["normalize"] = rows[0], rows[1]
    return arguments


def activation_argument(step: Step, activation: Activation | None) -> tuple[Array, float] | None:
    if activation is None:
        return None
    slope = activation.slope
    slopes = step.read(slope) if isinstance(slope, Blob) else np.array(slope, np.float32)
    return slopes, activation.ceiling


def accumulate(step: Step, param: Blob | None, sums: Array) -> None:
    """Have the step add sums per channel to a parameter's diff; all of them, to a shared one."""
    if param:
        step.add(functools.partial(_add_sums, sums, step.modify_diff(param)))


@np.errstate(all="ignore")
def _add_sums(sums: Array, diff: Array) -> None:
    diff += sums if diff.ndim else sums.sum()
