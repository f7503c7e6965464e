"""Local response normalization. cuDNN's is across channels only, and limits every setting."""

from __future__ import annotations

from typing import Protocol

from caffelite.core.blob import Blob
from caffelite.core.step import Step
from caffelite.gpu.program import DEVICE, Program, gpu


class Response(Protocol):
    across_channels: bool
    radius: int
    k: float
    alpha_over_n: float
    beta: float


def _window(layer: Response, blob: Blob) -> tuple[tuple[int, int, int], ...]:
    """Size, stride and radius on two axes."""
    _, channels, height, width = blob.shape
    if layer.across_channels:
        return (1, 1, 0), (channels, height * width, layer.radius)
    return (height, width, layer.radius), (width, 1, layer.radius)


def bind_forward(layer: Response, bottom: Blob, top: Blob) -> Step:
    step, program = Step("gpu lrn"), Program("lrn", top.dtype)
    x, y = step.read(bottom, DEVICE), step.overwrite(top, DEVICE)
    settings = *_window(layer, top), layer.k, layer.alpha_over_n, layer.beta
    return step.add(program.for_each("lrn_forward", top.count, *settings, x, y))


def bind_backward(layer: Response, top: Blob, bottom: Blob) -> Step:
    step, program, window = Step("gpu lrn"), Program("lrn", top.dtype), _window(layer, top)
    x, dy = step.read(bottom, DEVICE), step.read_diff(top, DEVICE)
    dx, ratios = step.overwrite_diff(bottom, DEVICE), gpu().shared_scratch(top.shape, top.dtype)
    settings, factor = (
        (layer.k, layer.alpha_over_n, layer.beta),
        2 * layer.alpha_over_n * layer.beta,
    )
    launches = (
        program.for_each("lrn_direct_gradient", top.count, *window, *settings, x, dy, dx, ratios),
        program.for_each("lrn_neighbour_gradient", top.count, *window, factor, x, ratios, dx),
    )
    return step.add(gpu().exclusive(*launches))
