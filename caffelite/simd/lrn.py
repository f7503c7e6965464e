"""Local response normalization."""

from __future__ import annotations

from typing import Protocol

from caffelite._kernels.lrn import Lrn, supports
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Epilogue
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.simd.images import IMAGES


class Settings(Protocol):
    across_channels: bool
    radius: int
    k: float
    alpha_over_n: float
    beta: float


def applies(settings: Settings) -> bool:
    return supports(settings.k, settings.alpha_over_n)


def bind_forward(settings: Settings, bottom: Blob, top: Blob, epilogue: Epilogue) -> Step:
    step = Step("lrn")
    return step.add(_call(settings, IMAGES(step.read, bottom), epilogue.output(step, top), None))


def bind_backward(settings: Settings, top: Blob, bottom: Blob) -> Step:
    step = Step("lrn")
    x, dy = IMAGES(step.read, bottom), IMAGES(step.read_diff, top)
    return step.add(_call(settings, x, IMAGES(step.overwrite_diff, bottom), dy))


def _call(settings: Settings, x: Array, output: Array, dy: Array | None) -> Lrn:
    return Lrn(
        x,
        output,
        radius=settings.radius,
        bias=settings.k,
        weight=settings.alpha_over_n,
        beta=settings.beta,
        within_channel=not settings.across_channels,
        dy=dy,
    )
