"""Scale and Bias, with any operand."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.gpu.channels import ChannelPasses, bind_affine
from caffelite.gpu.launcher import DEVICE, gpu, optional

if TYPE_CHECKING:
    from caffelite.layer_types.scale import BiasLayer, ScaleLayer


def _applies(site: Site[ScaleLayer | BiasLayer]) -> bool:
    return site.layer.broadcast.per_channel or not site.epilogue


def _scale(site: Site[ScaleLayer]) -> Step:
    layer, bottom, top = site.layer, site.bottom, site.top
    operands = {"scale": layer.scale(bottom), "bias": layer.bias}
    kept = layer.input_keeper(bottom, top)
    return bind_affine(
        layer.broadcast.extent, bottom[0], top[0], site.epilogue, kept=kept, **operands
    )


def _scale_backward(site: Site[ScaleLayer]) -> Step:
    layer = site.layer
    x = layer.input_blob(site.bottom, site.top) if _operand_has_gradient(site) else None
    bias = layer.bias if layer.has_bias and layer.learns(len(layer.blobs) - 1) else None
    return _backward(site, layer.scale(site.bottom), x, bias)


def _bias(site: Site[BiasLayer]) -> Step:
    extent, bias = site.layer.broadcast.extent, site.layer.bias(site.bottom)
    return bind_affine(extent, site.bottom[0], site.top[0], site.epilogue, bias=bias)


def _bias_backward(site: Site[BiasLayer]) -> Step:
    bias = site.layer.bias(site.bottom) if _operand_has_gradient(site) else None
    return _backward(site, None, None, bias)


def _operand_has_gradient(site: Site[Any]) -> bool:
    return site.propagate_down[1] if len(site.bottom) == 2 else bool(site.layer.learns(0))


def _backward(site: Site[Any], scale: Blob | None, x: Blob | None, bias: Blob | None) -> Step:
    """Of y = scale * x + bias. `scale` gets a gradient if `x` is given, and `bias` if it is."""
    step, (top,), below = Step("gpu pointwise"), site.top, site.below
    passes = ChannelPasses(step, site.layer.broadcast.extent, top.dtype)
    dy = step.read_diff(top, DEVICE)

    def total_for(operand: Blob | None) -> Any:
        """A parameter's gradient adds up, and a bottom's starts from zero."""
        if operand is None or operand not in site.bottom:
            return optional(step.modify_diff, operand)
        diff = step.overwrite_diff(operand, DEVICE)
        step.add(gpu().bind_clear(diff))
        return diff

    if x or bias:
        sums, products = total_for(bias), total_for(scale if x else None)
        passes.add_sums(dy, optional(step.read, x), sums=sums, products=products)
    if below and (scale or below is not top):
        passes.gradient(dy, step.overwrite_diff(below, DEVICE), scale=optional(step.read, scale))
    return step


SCALE = Kernel(Target.GPU, _scale, _scale_backward, Stages.FIXED, _applies)
BIAS = Kernel(Target.GPU, _bias, _bias_backward, Stages.FIXED, _applies)
