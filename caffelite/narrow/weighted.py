"""Convolution and InnerProduct. To the kernels, the latter is a window as large as its input."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from caffelite._kernels import narrow
from caffelite.core.convolution_geometry import ConvolutionGeometry
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target, kernels_of
from caffelite.core.layer import Layer
from caffelite.core.step import Step
from caffelite.core.storage import Array, Shape
from caffelite.narrow import cost, epilogue
from caffelite.narrow.encoding import Tensor
from caffelite.narrow.filters import RoundedFilters, merged_shape
from caffelite.narrow.precision import narrowing_of
from caffelite.simd.convolution_method import Correlation


class Product(NamedTuple):
    """A layer's sums of products."""

    shape: Shape  # Of the filters: groups, outputs, height, width, inputs.
    slides: list[tuple[int, int, int]]  # Stride, pad and dilation, down and across.
    arrange: Callable[[Array], Array]  # Views the weights in that shape.

    @property
    def is_depthwise(self) -> bool:
        return self.shape[0] > 1 and self.shape[1] == self.shape[4] == 1


def is_weighted(layer: Layer) -> bool:
    return KERNEL in kernels_of(layer)


def product_of(site: Site[Any]) -> Product | None:
    """None for what the kernels cannot do."""
    layer, shape = site.layer, site.bottom[0].shape
    if len(site.bottom) != 1 or not 2 <= len(shape) <= 4:
        return None
    if geometry := getattr(layer, "geometry", None):
        return _convolution(geometry)
    return _inner_product(layer, shape) if len(site.top[0].shape) == 2 else None


def _convolution(geometry: ConvolutionGeometry) -> Product | None:
    if geometry.axis != 1 or geometry.transposed:
        return None
    window, (outputs, inputs, *_) = geometry.window, geometry.weight_shape
    kernel, groups = (1, 1, *window.kernel)[-2:], geometry.group
    slides = [(1, 0, 1)] * 2 + list(zip(window.stride, window.pad, window.dilation, strict=True))
    stored = (groups, outputs // groups, inputs, *kernel)
    return Product(
        (*stored[:2], *kernel, inputs), slides[-2:], lambda w: np.moveaxis(w.reshape(stored), 2, 4)
    )


def _inner_product(layer: Any, bottom: Shape) -> Product:
    size = (1, 1, *bottom[2:])[-2:]
    stored, transpose = (1, layer.num_output, bottom[1], *size), layer.transpose
    return Product(
        (*stored[:2], *size, bottom[1]),
        [(1, 0, 1)] * 2,
        lambda w: np.moveaxis((w.T if transpose else w).reshape(stored), 2, 4),
    )


def _applies(site: Site[Any]) -> bool:
    """Whether the layer fits the kernels, and is faster on them."""
    product, narrowing, (bottom, *_) = product_of(site), narrowing_of(site), site.bottom
    if product is None or not narrowing.can_encode(bottom):
        return False
    groups, outputs, height, width, inputs = product.shape
    num, channels, *size = site.top[0].shape
    sizes = Correlation(
        (groups, outputs, inputs, height, width),
        [(*slide, 1) for slide in product.slides],
        (num, *(1, 1, *size)[-2:], channels),
        training=False,
    )
    return _fits(product, bottom.shape, narrowing.variant.lanes) and cost.pays(
        narrowing.variant,
        sizes,
        has_winograd=bool(size),
        widened=narrowing.widened.get(site.layer, 0),
    )


def _fits(product: Product, bottom: Shape, lanes: int) -> bool:
    """Tasks copy their input with its padding, so that must not be most of it."""
    padded, spans = [], []
    for size, kernel, (stride, pad, dilation) in zip(
        (1, 1, *bottom[2:])[-2:], product.shape[2:4], product.slides, strict=True
    ):
        if max(stride, pad, kernel * dilation) > narrow.MAX_REACH or pad > max(size, kernel):
            return False
        padded.append(size + 2 * pad + stride)
        spans.append(kernel * dilation)
    depth = math.prod(merged_shape(product.shape, lanes)[2:])
    return depth <= narrow.MAX_DEPTH and spans[0] * padded[1] * bottom[1] <= narrow.MAX_PATCH_SPAN


def convolve(step: Step, site: Site[Any], x: Tensor, y: Tensor) -> narrow.Convolve:
    """The call for one layer and its epilogue. The step keeps its coefficients current."""
    narrowing, product, params = narrowing_of(site), product_of(site), site.layer.blobs
    if product is None:
        raise TypeError("the narrow kernels do not apply to this layer")
    source = narrowing.encoding(site.bottom[0])
    # Copies of a layer share its definition, and no other layer does.
    key = id(site.layer.param), narrowing.variant.name, product.shape
    if key not in narrowing.filters:
        narrowing.filters[key] = RoundedFilters(
            narrowing.variant,
            params[0],
            product.arrange,
            product.shape,
            source,
            dilated=product.slides[1][2] > 1,
        )
    filters, added = narrowing.filters[key], site.epilogue.residual
    step.add(filters.refresh)
    arguments = epilogue.arguments(
        step,
        lambda: (filters.scale, filters.shift + (params[1].read() if len(params) > 1 else 0)),
        site.epilogue,
        y,
        residual=(narrowing.read(step, added), 1) if added else None,
        sources=params,
    )
    return narrow.Convolve(
        x.array,
        filters.packed,
        y.array,
        product.slides,
        padding=source.zero.astype(narrowing.dtype),
        input_scale=(1 / source.step).astype(np.float32),
        **arguments,
    )


def _forward(site: Site[Any]) -> Step:
    narrowing, product = narrowing_of(site), product_of(site)
    method = "depthwise" if product and product.is_depthwise else "direct"
    step = Step(f"{narrowing.name} {method if hasattr(site.layer, 'geometry') else 'matrix'}")
    x, y = narrowing.read(step, site.bottom[0]), narrowing.write(step, site)
    return step.add(convolve(step, site, x, y))


KERNEL = Kernel(Target.NARROW, _forward, takes=Stages.FIXED, applies=_applies)
