"""InnerProduct, through cuBLAS."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.gpu import channels
from caffelite.gpu.launcher import DEVICE, gpu

if TYPE_CHECKING:
    from caffelite.layer_types.inner_product import InnerProductLayer


def _rows(array: Any, top: Blob) -> Any:
    count = top.count // top.shape[-1]
    return array.view((count, array.size // count))


def _forward(site: Site[InnerProductLayer]) -> Step:
    layer, (bottom,), (top,), epilogue = site.layer, site.bottom, site.top, site.epilogue
    step, (weights, *biases) = Step("cublas"), layer.blobs
    x, y = _rows(step.read(bottom, DEVICE), top), _rows(step.overwrite(top, DEVICE), top)
    step.add(gpu().bind_gemm(x, step.read(weights, DEVICE), y, transpose_b=not layer.transpose))
    channels.finish_product(step, y, top, len(top.shape) - 1, next(iter(biases), None), epilogue)
    return step


def _backward(site: Site[InnerProductLayer]) -> Step:
    layer, (bottom,), (top,) = site.layer, site.bottom, site.top
    step, (weights, *biases) = Step("cublas"), layer.blobs
    dy = _rows(step.read_diff(top, DEVICE), top)
    if layer.learns(0):
        x, dw = _rows(step.read(bottom, DEVICE), top), step.modify_diff(weights, DEVICE)
        factors = (x, dy) if layer.transpose else (dy, x)
        step.add(gpu().bind_gemm(*factors, dw, transpose_a=True, beta=1.0))
    if biases and layer.learns(1):
        channels.add_bias_gradient(step, top, len(top.shape) - 1, biases[0])
    if site.below:
        dx = _rows(step.overwrite_diff(bottom, DEVICE), top)
        step.add(gpu().bind_gemm(dy, step.read(weights, DEVICE), dx, transpose_b=layer.transpose))
    return step


def _applies(site: Site[InnerProductLayer]) -> bool:
    return len(site.top[0].shape) == 2 or not site.epilogue


KERNEL = Kernel(Target.GPU, _forward, _backward, Stages.FIXED, _applies)
