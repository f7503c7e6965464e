"""InnerProduct, through cuBLAS."""

from __future__ import annotations

from typing import Any

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Epilogue
from caffelite.core.layer import Layer
from caffelite.core.step import Step
from caffelite.gpu import channels
from caffelite.gpu.program import DEVICE, gpu


def _rows(array: Any, top: Blob) -> Any:
    count = top.count // top.shape[-1]
    return array.view((count, array.size // count))


def bind_forward(
    layer: Layer, bottom: Blob, top: Blob, epilogue: Epilogue, transpose: bool
) -> Step:
    step, (weights, *biases) = Step("cublas"), layer.blobs
    x, y = _rows(step.read(bottom, DEVICE), top), _rows(step.overwrite(top, DEVICE), top)
    step.add(gpu().bind_gemm(x, step.read(weights, DEVICE), y, transpose_b=not transpose))
    channels.finish_product(step, y, top, len(top.shape) - 1, next(iter(biases), None), epilogue)
    return step


def bind_backward(layer: Layer, top: Blob, propagate: bool, bottom: Blob, transpose: bool) -> Step:
    step, (weights, *biases) = Step("cublas"), layer.blobs
    dy = _rows(step.read_diff(top, DEVICE), top)
    if layer.learns(0):
        x, dw = _rows(step.read(bottom, DEVICE), top), step.modify_diff(weights, DEVICE)
        factors = (x, dy) if transpose else (dy, x)
        step.add(gpu().bind_gemm(*factors, dw, transpose_a=True, beta=1.0))
    if biases and layer.learns(1):
        channels.add_bias_gradient(step, top, len(top.shape) - 1, biases[0])
    if propagate:
        dx = _rows(step.overwrite_diff(bottom, DEVICE), top)
        step.add(gpu().bind_gemm(dy, step.read(weights, DEVICE), dx, transpose_b=transpose))
    return step
