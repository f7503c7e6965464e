"""Layers that are a stage of an epilogue, when there is no convolution to do their work.

They run as one pass over the bottom, which takes in the stages of the layers that follow.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from caffelite._kernels.pointwise import Transform
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Activation, Affine, Epilogue
from caffelite.core.step import Step, WhenChanged
from caffelite.core.storage import Array
from caffelite.simd.images import IMAGES, Layout, as_image, layout_at_hand


def only_window(epilogue: Epilogue) -> bool:
    """Whether a kernel can take this epilogue merely by writing its result elsewhere."""
    return not (epilogue.affines or epilogue.residual or epilogue.activation)


def bind_stage(
    stage: Affine | Activation, x: Blob, y: Blob, epilogue: Epilogue, kept: Blob | None = None
) -> Step:
    """y = the stage and then the epilogue, of x. Only a window can follow an activation."""
    if isinstance(stage, Activation):
        return bind_epilogue(x, y, replace(epilogue, activation=stage), kept)
    return bind_epilogue(x, y, replace(epilogue, affines=(stage, *epilogue.affines)), kept)


def bind_epilogue(x: Blob, y: Blob, epilogue: Epilogue, kept: Blob | None = None) -> Step:
    """y = the epilogue of x. `kept` gets a copy of x."""
    step, layout = Step("pointwise"), layout_for(epilogue, x)
    return step.add(
        Transform(
            layout(step.read, x),
            output(step, layout, y, epilogue),
            kept=layout.optional(step.overwrite, kept),
            **stage_arguments(step, layout, epilogue, x),
        )
    )


def layout_for(epilogue: Epilogue, *inputs: Blob) -> Layout:
    has_slopes = epilogue.activation and isinstance(epilogue.activation.slope, Blob)
    return IMAGES if epilogue.affines or epilogue.window or has_slopes else layout_at_hand(*inputs)


def output(step: Step, layout: Layout, y: Blob, epilogue: Epilogue) -> Array:
    return as_image(epilogue.output(step, y)) if epilogue.window else layout(step.overwrite, y)


def stage_arguments(step: Step, layout: Layout, epilogue: Epilogue, x: Blob) -> dict[str, Any]:
    """The arguments of a Transform that apply an epilogue. The step keeps them current."""
    arguments: dict[str, Any] = {
        "residual": layout.optional(step.read, epilogue.residual),
        "activation": activation_argument(step, epilogue.activation),
    }
    if epilogue.affines:
        coefficients = np.empty((2, x.shape[1]), np.float32)
        step.add(
            WhenChanged(epilogue.affine_sources, functools.partial(_fold, epilogue, coefficients))
        )
        arguments["scale"], arguments["shift"] = coefficients
    return arguments


def activation_argument(step: Step, activation: Activation | None) -> tuple[Array, float] | None:
    if activation is None:
        return None
    slope = activation.slope
    slopes = step.read(slope) if isinstance(slope, Blob) else np.array(slope, np.float32)
    return slopes, activation.ceiling


@np.errstate(all="ignore")
def _fold(epilogue: Epilogue, coefficients: Array) -> None:
    coefficients[...] = epilogue.fold(coefficients.shape[1])
