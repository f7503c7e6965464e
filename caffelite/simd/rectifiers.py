"""ReLU and PReLU, where no kernel before them takes them as its epilogue."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from caffelite._kernels.pointwise import ChannelSums, Gradient
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.simd.images import IMAGES, layout_at_hand
from caffelite.simd.stages import accumulate, activation_argument, bind_stage

if TYPE_CHECKING:
    from caffelite.layer_types.rectifiers import PReLULayer, ReLULayer


def _relu(site: Site[ReLULayer]) -> Step:
    return bind_stage(site.layer.stage, site)


def _relu_backward(site: Site[ReLULayer]) -> Step | None:
    """Unless the slope is negative, the top is positive exactly where the bottom was."""
    if not site.layer.backward_reads_top:
        return None
    (bottom,), (top,) = site.bottom, site.top
    step, layout = Step("pointwise"), layout_at_hand(top)
    return step.add(
        Gradient(
            layout(step.read_diff, top),
            layout(step.overwrite_diff, bottom),
            gate=layout(step.read, top),
            activation=activation_argument(step, site.layer.stage),
        )
    )


def _prelu(site: Site[PReLULayer]) -> Step:
    return bind_stage(site.layer.stage, site, site.layer.input_keeper(site.bottom, site.top))


def _prelu_backward(site: Site[PReLULayer]) -> Step:
    layer, step, (top,) = site.layer, Step("pointwise"), site.top
    dy = IMAGES(step.read_diff, top)
    gate = IMAGES(step.read, layer.input_blob(site.bottom, site.top))
    if layer.learns(0):
        sums = np.empty((2, top.shape[1]))
        step.add(ChannelSums(dy, gate, sums, negative_part=True))
        accumulate(step, layer.blobs[0], sums[1])
    if site.below:
        activation = activation_argument(step, layer.stage)
        dx = IMAGES(step.overwrite_diff, site.below)
        step.add(Gradient(dy, dx, gate=gate, activation=activation))
    return step


RELU = Kernel(Target.CPU, _relu, _relu_backward, takes=Stages.RANGE)
PRELU = Kernel(Target.CPU, _prelu, _prelu_backward, takes=Stages.RANGE)
