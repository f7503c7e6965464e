"""Three ways to compute a convolution's products.

The window slides over the *image*, and has one position per pixel of the *grid*: a Convolution's
bottom and top, and a Deconvolution's top and bottom. The weights are (grid channels, image
channels / group, kernel...) for both.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from caffelite import limits
from caffelite.core.convolution_geometry import ConvolutionGeometry
from caffelite.core.step import Call
from caffelite.core.storage import Shape
from caffelite.gpu.launcher import Launcher, gpu


class NoPlan(Exception):
    """A method has found out only while binding that it cannot do the work."""


class Method(ABC):
    """Binds products of device arrays, which have the blobs' own shapes."""

    name: ClassVar[str]

    def __init__(
        self, geometry: ConvolutionGeometry, bottom: Shape, top: Shape, dtype: np.dtype[Any]
    ) -> None:
        axis, self._window = geometry.axis, geometry.window
        self._group, self._weights, self._dtype = geometry.group, geometry.weight_shape, dtype
        shapes = [(math.prod(shape[:axis]), *shape[axis:]) for shape in (bottom, top)]
        self._image, self._grid = shapes[::-1] if geometry.transposed else shapes

    @property
    def _axes(self) -> list[tuple[int, ...]]:
        """As `Axis` in cuda/convolution.cu."""
        window = self._window
        sizes = self._image[2:], self._grid[2:], window.kernel
        return list(zip(*sizes, window.stride, window.pad, window.dilation, strict=True))

    @abstractmethod
    def applies(self) -> bool: ...

    @abstractmethod
    def to_grid(self, image: Any, weights: Any, grid: Any) -> Call: ...

    @abstractmethod
    def to_image(self, grid: Any, weights: Any, image: Any) -> Call: ...

    @abstractmethod
    def add_to_weights(self, image: Any, grid: Any, weights: Any) -> Call: ...


class Cudnn(Method):
    name = "cudnn"

    def applies(self) -> bool:
        """Caffe lets a lone window overhang the padded image; cuDNN does not."""
        padded = [
            size + 2 * pad for size, pad in zip(self._image[2:], self._window.pad, strict=True)
        ]
        spans = zip(self._window.span, padded, strict=True)
        return 1 <= len(padded) <= 3 and all(a <= b <= limits.MAX_BLOB_COUNT for a, b in spans)

    def _bind(self, bind: Callable[[Any], Call]) -> Call:
        window = self._window
        call = gpu().bind_convolution(
            bind,
            input_shape=self._image,
            filter_shape=self._weights,
            dtype=self._dtype,
            pad=window.pad,
            stride=window.stride,
            dilation=window.dilation,
            groups=self._group,
        )
        if call is None:
            raise NoPlan
        return call

    def to_grid(self, image: Any, weights: Any, grid: Any) -> Call:
        x, y = image.view(self._image), grid.view(self._grid)
        return self._bind(lambda cudnn: cudnn.bind_forward(x, weights, y))

    def to_image(self, grid: Any, weights: Any, image: Any) -> Call:
        return self.all_gradients(grid, w=weights, dx=image)

    def add_to_weights(self, image: Any, grid: Any, weights: Any) -> Call:
        return self.all_gradients(grid, x=image, dw=weights)

    def all_gradients(self, dy: Any, **arrays: Any) -> Call:
        """Those of a Convolution among dx, dw and db that are given, side by side if so chosen."""
        for name in ("x", "dx"):
            if arrays.get(name):
                arrays[name] = arrays[name].view(self._image)
        dy = dy.view(self._grid)
        return self._bind(
            lambda cudnn: cudnn.bind_backward(dy, **arrays, accumulate_parameters=True)
        )


class Depthwise(Method):
    """One filter per channel, where a matrix product would have a single row."""

    name = "gpu depthwise"

    def applies(self) -> bool:
        return len(self._image) == 4 and self._image[1] == self._grid[1] == self._group

    def _each(self, kernel: str, source: Any, weights: Any, target: Any) -> Call:
        arguments = self._group, *self._axes, source, weights, target
        return Launcher("convolution", self._dtype).for_each(kernel, target.size, *arguments)

    def to_grid(self, image: Any, weights: Any, grid: Any) -> Call:
        return self._each("depthwise_to_grid", image, weights, grid)

    def to_image(self, grid: Any, weights: Any, image: Any) -> Call:
        return self._each("depthwise_to_image", grid, weights, image)

    def add_to_weights(self, image: Any, grid: Any, weights: Any) -> Call:
        terms, launcher = grid.size // self._group, Launcher("convolution", self._dtype)
        arguments = terms, self._group, *self._axes, image, grid, weights
        return launcher.reduction("depthwise_add_to_weights", weights.size, terms, *arguments)


class Columns(Method):
    """Caffe's own way, for any rank: each image is unfolded, and multiplied group by group."""

    name = "gpu im2col"

    @property
    def _columns_shape(self) -> Shape:
        return self._group, math.prod(self._weights[1:]), math.prod(self._grid[2:])

    def applies(self) -> bool:
        return math.prod(self._columns_shape) <= limits.MAX_BLOB_COUNT

    def to_grid(self, image: Any, weights: Any, grid: Any) -> Call:
        columns, matrices, unfolding = self._operands(weights)
        calls = []
        for x, y in self._items(image, grid):
            calls.append(self._launch("image_to_columns", unfolding, x, columns))
            calls.append(gpu().bind_gemm(matrices, columns, y))
        return gpu().exclusive(*calls)

    def to_image(self, grid: Any, weights: Any, image: Any) -> Call:
        columns, matrices, unfolding = self._operands(weights)
        calls = []
        for x, y in self._items(image, grid):
            calls.append(gpu().bind_gemm(matrices, y, columns, transpose_a=True))
            calls.append(self._launch("columns_to_image", unfolding, columns, x))
        return gpu().exclusive(*calls)

    def add_to_weights(self, image: Any, grid: Any, weights: Any) -> Call:
        columns, matrices, unfolding = self._operands(weights)
        calls = []
        for x, y in self._items(image, grid):
            calls.append(self._launch("image_to_columns", unfolding, x, columns))
            calls.append(gpu().bind_gemm(y, columns, matrices, transpose_b=True, beta=1.0))
        return gpu().exclusive(*calls)

    def _operands(self, weights: Any) -> tuple[Any, Any, tuple[Any, ...]]:
        """One image's columns, the weights as a matrix per group, and the kernels' geometry."""
        groups, rows, positions = self._columns_shape
        axes = self._axes[::-1]
        table = gpu().constant(np.array(axes, np.uint32)) if axes else None
        pixels, taps = math.prod(self._image[2:]), math.prod(self._window.kernel)
        return (
            gpu().shared_scratch(self._columns_shape, self._dtype),
            weights.view((groups, self._weights[0] // groups, rows)),
            (len(axes), table, pixels, taps, positions),
        )

    def _items(self, image: Any, grid: Any) -> Iterator[tuple[Any, Any]]:
        (groups, _, positions), batch = self._columns_shape, self._image[0]
        matrices = groups, self._grid[1] // groups, positions
        for item in range(batch):
            yield (
                image.view(self._image[1:], byte_offset=item * image.nbytes // batch),
                grid.view(matrices, byte_offset=item * grid.nbytes // batch),
            )

    def _launch(self, kernel: str, unfolding: tuple[Any, ...], source: Any, target: Any) -> Call:
        launcher = Launcher("convolution", self._dtype)
        return launcher.for_each(kernel, target.size, *unfolding, source, target)
