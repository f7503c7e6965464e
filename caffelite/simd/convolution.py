"""Binds Convolution and Deconvolution, over one or two spatial axes, to the SIMD kernels.

A Convolution correlates an image into the grid of its window's positions. The way back, from grid
to image, is a correlation too: of the spread-out grid with the flipped, transposed filters. That is
a Convolution's data gradient, and a Deconvolution's forward pass.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite._kernels.convolution import (
    MAX_REACH,
    ChannelSum,
    Convolve,
    WeightGradient,
)
from caffelite.core.blob import Blob
from caffelite.core.convolution_geometry import ConvolutionGeometry
from caffelite.core.epilogue import Epilogue, Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.layer import Layer
from caffelite.core.step import Step, WhenChanged
from caffelite.core.storage import Array, Form
from caffelite.simd.convolution_method import Correlation, Slide
from caffelite.simd.filters import Packing, packed_filters, passing_filters
from caffelite.simd.formula import native_terms

if TYPE_CHECKING:
    from caffelite.layer_types.convolution import ConvolutionLayer

_GENERAL_MARGIN = 1.5  # The general kernel fuses nothing, and has threads that compete with ours.


class ConvolutionBinder:
    """One layer's geometry as the kernels take it."""

    def __init__(self, geometry: ConvolutionGeometry) -> None:
        window, self._transposed = geometry.window, geometry.transposed
        axes = list(zip(window.kernel, window.stride, window.pad, window.dilation, strict=True))
        reach = max((max(s, p, k * d) for k, s, p, d in axes), default=0)
        self.applies = geometry.axis == 1 and len(axes) in (1, 2) and reach <= MAX_REACH
        axes = [(1, 1, 0, 1), *axes][-2:]
        outputs, inputs = geometry.weight_shape[:2]
        self._shape = (geometry.group, outputs // geometry.group, inputs, *(a[0] for a in axes))
        self._to_grid: list[Slide] = [(s, p, d, 1) for _, s, p, d in axes]
        self._to_image: list[Slide] = [(1, d * (k - 1) - p, d, s) for k, s, p, d in axes]

    def forward(self, site: Site[ConvolutionLayer]) -> Step:
        layer, bottom, top, epilogue = site.layer, site.bottom, site.top, site.epilogue
        step = Step("")
        stages = stage_arguments(step, layer, epilogue, top[0].shape[1])
        for x, y in zip(bottom, top, strict=True):
            source, target = step.read(x, Form.CHANNELS_LAST), epilogue.output(step, y)
            step.kernel = self._correlate(
                step, layer, _planar(source), _planar(target), self._transposed, stages
            )
        return step

    def correlation(self, top: Blob) -> Correlation | None:
        """The sizes of a Convolution's forward pass, over two spatial axes, in inference."""
        if not self.applies or self._transposed or len(top.shape) != 4:
            return None
        num, channels, height, width = top.shape
        return Correlation(self._shape, self._to_grid, (num, height, width, channels), False)

    def beats_general(self, layer: Layer, top: Blob) -> bool:
        """It may not in training, where large filters are packed anew for only a few pixels."""
        if not (layer.needs_backward and layer.learns(0)):
            return True
        num, channels, *size = top.shape
        sizes = Correlation(
            Packing(self._shape, flipped=self._transposed).arranged_shape,
            self._to_image if self._transposed else self._to_grid,
            (num, *[1, *size][-2:], channels),
            training=True,
        )
        return sizes.cost(sizes.best_method()) < _GENERAL_MARGIN * sizes.general_cost()

    def separable_stage(self, step: Step, site: Site[Any], method: str) -> dict[str, Any]:
        """The layer's part in a Separable call. The step keeps it current."""
        blob, (_, channels, *size) = site.layer.blobs[0], site.top[0].shape
        stages = stage_arguments(step, site.layer, site.epilogue, channels)
        packing = Packing(self._shape, method)
        filters = packed_filters(step, blob, packing, only_copy=not site.layer.needs_backward)
        return {"filters": filters, "slides": self._to_grid, "size": size, **stages}

    def backward(self, site: Site[ConvolutionLayer]) -> Step:
        layer = site.layer
        step, methods = Step(""), {}
        for x, y, propagate in zip(site.bottom, site.top, site.propagate_down, strict=True):
            dy = _planar(step.read_diff(y, Form.CHANNELS_LAST))
            if len(layer.blobs) > 1 and layer.learns(1):
                step.add(ChannelSum(dy, step.modify_diff(layer.blobs[1])))
            if layer.learns(0):
                data = _planar(step.read(x, Form.CHANNELS_LAST))
                methods["weights"] = self._weight_gradient(step, layer.blobs[0], data, dy)
            if propagate:
                dx = _planar(step.overwrite_diff(x, Form.CHANNELS_LAST))
                methods["data"] = self._correlate(step, layer, dy, dx, not self._transposed, {})
        step.kernel = "+".join(dict.fromkeys(methods.values())) or "bias"
        return step

    def _correlate(
        self,
        step: Step,
        layer: Layer,
        source: Array,
        target: Array,
        to_image: bool,
        stages: dict[str, Any],
    ) -> str:
        packing = Packing(self._shape, flipped=to_image)
        slides = self._to_image if to_image else self._to_grid
        training = layer.needs_backward and layer.learns(0)
        method = Correlation(packing.arranged_shape, slides, target.shape, training).best_method()
        weights, packing = layer.blobs[0], packing._replace(method=method)
        if training and (workspace := layer.progress.workspace):
            filters = passing_filters(step, weights, packing, workspace)
        else:
            filters = packed_filters(step, weights, packing, only_copy=not layer.needs_backward)
        step.add(Convolve(source, filters, target, slides, **stages))
        return method

    def _weight_gradient(self, step: Step, weights: Blob, data: Array, dy: Array) -> str:
        image, grid = (dy, data) if self._transposed else (data, dy)
        method = Correlation(
            self._shape, self._to_grid, grid.shape, training=True
        ).gradient_method()
        gradient = step.modify_diff(weights).reshape(self._shape)
        step.add(WeightGradient(image, grid, gradient, self._to_grid, method))
        return method


def _planar(image: Array) -> Array:
    """A one-dimensional signal as an image of one row, or a vector as one pixel."""
    return np.expand_dims(image, tuple(range(1, 5 - image.ndim)))


def stage_arguments(step: Step, layer: Layer, epilogue: Epilogue, channels: int) -> dict[str, Any]:
    """The bias and the epilogue, as the kernels take them."""
    bias = layer.blobs[1] if len(layer.blobs) > 1 else None
    stages = {
        "affine": _affine(step, bias, epilogue, channels),
        "activation": _activation(step, epilogue, channels),
    }
    if epilogue.residual is not None:
        stages["residual"] = _planar(step.read(epilogue.residual, Form.CHANNELS_LAST))
    return stages


def _affine(step: Step, bias: Blob | None, epilogue: Epilogue, channels: int) -> Array | None:
    """The bias and the affine stages as one scale and shift.

    The scale is not folded into the filters, so fused and unfused steps share one packed copy.
    """
    sources = (*epilogue.affine_sources, *filter(None, [bias]))
    if bias is None and not epilogue.affines:
        return None
    affine = np.empty((2, channels), np.float32)

    def refresh() -> None:
        scale, shift = epilogue.fold(channels)
        with np.errstate(all="ignore"):
            affine[0], affine[1] = scale, shift if bias is None else shift + scale * bias.read()

    step.add(WhenChanged(sources, refresh))
    return affine


def _activation(step: Step, epilogue: Epilogue, channels: int) -> Any:
    if (activation := epilogue.activation) is None:
        return epilogue.formula and native_terms(epilogue.formula.function)
    slope, slopes = activation.slope, np.empty(channels, np.float32)
    if isinstance(slope, Blob):
        step.add(WhenChanged([slope], lambda: np.copyto(slopes, slope.read().ravel())))
    elif slope == 0 and activation.ceiling == math.inf:
        return "relu"
    else:
        slopes.fill(slope)
    return slopes, activation.ceiling


def _applies(site: Site[ConvolutionLayer]) -> bool:
    binder = site.layer.binder
    fits = binder.applies and (len(site.bottom) == 1 or not site.epilogue)
    return fits and binder.beats_general(site.layer, site.top[0])


KERNEL = Kernel(
    Target.CPU,
    forward=lambda site: site.layer.binder.forward(site),
    backward=lambda site: site.layer.binder.backward(site),
    takes=Stages.FIXED | Stages.FORMULA,
    applies=_applies,
    windows=True,
)
