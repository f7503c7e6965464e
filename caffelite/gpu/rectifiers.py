"""ReLU and PReLU, where no kernel before them takes them as its epilogue."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.gpu import formula
from caffelite.gpu.channels import ChannelPasses, as_one_channel, bind_stage, by_channel
from caffelite.gpu.launcher import DEVICE

if TYPE_CHECKING:
    from caffelite.layer_types.rectifiers import PReLULayer, ReLULayer


def _relu(site: Site[ReLULayer]) -> Step:
    return bind_stage(site.layer.stage, site)


def _relu_backward(site: Site[ReLULayer]) -> Step:
    """Unless the slope is negative, the top is positive exactly where the bottom was."""
    if not site.layer.backward_reads_top:
        return formula.bind_backward(site)
    step, (bottom,), (top,) = Step("gpu pointwise"), site.bottom, site.top
    dy, dx = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
    passes = ChannelPasses(step, as_one_channel(top), top.dtype)
    passes.gradient(dy, dx, gate=step.read(top, DEVICE), activation=site.layer.stage)
    return step


def _prelu(site: Site[PReLULayer]) -> Step:
    return bind_stage(site.layer.stage, site, site.layer.input_keeper(site.bottom, site.top))


def _prelu_backward(site: Site[PReLULayer]) -> Step:
    layer, step = site.layer, Step("gpu pointwise")
    slopes, x = layer.blobs[0], layer.input_blob(site.bottom, site.top)
    passes = ChannelPasses(step, by_channel(x) if slopes.shape else as_one_channel(x), x.dtype)
    dy, gate = step.read_diff(site.top[0], DEVICE), step.read(x, DEVICE)
    if layer.learns(0):
        passes.add_sums(dy, gate, products=step.modify_diff(slopes, DEVICE), negative_part=True)
    if site.below:
        dx = step.overwrite_diff(site.below, DEVICE)
        passes.gradient(dy, dx, gate=gate, activation=layer.stage)
    return step


RELU = Kernel(Target.GPU, _relu, _relu_backward, takes=Stages.RANGE)
PRELU = Kernel(Target.GPU, _prelu, _prelu_backward, takes=Stages.RANGE)
