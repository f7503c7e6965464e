"""Eltwise, and Split's backward, which is a sum too."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from caffelite._kernels.pointwise import Combine, WinnerGradient
from caffelite.core.blob import Blob
from caffelite.core.deferred_copy import recipe_for
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target, general_forward
from caffelite.core.step import Step
from caffelite.simd.images import layout_at_hand
from caffelite.simd.stages import activation_argument, layout_for, output

if TYPE_CHECKING:
    from caffelite.layer_types.eltwise import EltwiseLayer


def _forward(site: Site[EltwiseLayer]) -> Step:
    layer, bottom, (top,), epilogue = site.layer, site.bottom, site.top, site.epilogue
    step, layout = Step("eltwise"), layout_for(epilogue, *bottom)
    return step.add(
        Combine(
            layer.operation_name,
            [layout(step.read, blob) for blob in bottom],
            output(step, layout, top, epilogue),
            weights=layer.coefficients,
            winners=layout.optional(step.overwrite, layer.wanted_winners),
            activation=activation_argument(step, epilogue.activation),
        )
    )


def _backward(site: Site[EltwiseLayer]) -> Step:
    layer, bottom, (top,) = site.layer, site.bottom, site.top
    step, layout = Step("eltwise"), layout_at_hand(top, *bottom)
    dy = layout(step.read_diff, top)
    wanted = [index for index, flag in enumerate(site.propagate_down) if flag]
    for index in sorted(wanted, key=lambda i: bottom[i] is top):  # In place, that diff is dy.
        dx = layout(step.overwrite_diff, bottom[index])
        if layer.operation_name == "SUM":
            step.add(Combine("SUM", [dy], dx, weights=[layer.coefficients[index]]))
            if bottom[index].diff_storage.has_room:
                step.add(partial(_leave_recipe, top, bottom[index], layer.coefficients[index]))
        elif layer.operation_name == "MAX":
            step.add(WinnerGradient(dy, layout(step.read, layer.winners), dx, index))
        else:
            others = [layout(step.read, blob) for i, blob in enumerate(bottom) if i != index]
            step.add(Combine("PROD", [dy, *others], dx))
    return step


def _leave_recipe(top: Blob, bottom: Blob, coefficient: float) -> None:
    if bottom.diff_storage.wants_recipe and (dy := recipe_for(top.diff_storage, top.shape)):
        bottom.diff_storage.recipe = lambda: coefficient * dy()


def _split_backward(site: Site[Any]) -> Step:
    (bottom,), top = site.bottom, site.top
    step, layout = Step("eltwise"), layout_at_hand(bottom)
    terms = [layout(step.read_diff, blob) for blob in top]
    return step.add(Combine("SUM", terms, layout(step.overwrite_diff, bottom)))


KERNEL = Kernel(
    Target.CPU,
    _forward,
    _backward,
    takes=Stages.ACTIVATION | Stages.RANGE,
    leaves_recipes=lambda site: site.layer.operation_name == "SUM",
)
SPLIT = Kernel(Target.CPU, general_forward, _split_backward)
