"""Convolution and Deconvolution: the choice of a method, and the steps around its products."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Epilogue, Stages
from caffelite.core.kernel import Kernel, Site, Target, general_forward
from caffelite.core.step import Step
from caffelite.errors import DeviceError
from caffelite.gpu import channels
from caffelite.gpu.convolution_methods import Columns, Cudnn, Depthwise, Method, NoPlan
from caffelite.gpu.launcher import DEVICE, gpu, optional
from caffelite.proto.caffe_pb2 import ConvolutionParameter

if TYPE_CHECKING:
    from caffelite.layer_types.convolution import ConvolutionLayer


class GpuConvolution:
    """Binds one layer's passes, for blobs as they are shaped now."""

    def __init__(self, site: Site[ConvolutionLayer]) -> None:
        self._site, self._layer = site, site.layer
        self._geometry, self._bottom, self._top = site.layer.geometry, site.bottom, site.top
        layer = site.layer
        self._weights = layer.blobs[0]
        self._bias = layer.blobs[1] if len(layer.blobs) > 1 else None

    def _methods(self) -> list[Method]:
        """The one place that asks whether cuDNN applies."""
        kinds: list[type[Method]] = [Depthwise, Columns]
        if self._layer.param.convolution_param.engine != ConvolutionParameter.CAFFE:
            kinds.insert(0, Cudnn)
        shapes = self._bottom[0].shape, self._top[0].shape
        methods = (kind(self._geometry, *shapes, self._weights.dtype) for kind in kinds)
        return [method for method in methods if method.applies()]

    def applies(self) -> bool:
        can_fuse = len(self._bottom) == 1 and self._geometry.axis == 1
        return (can_fuse or not self._site.epilogue) and bool(self._methods())

    def _first_step(self, bind: Callable[[Method], Step]) -> Step | None:
        for method in self._methods():
            with contextlib.suppress(NoPlan):
                return bind(method)
        return None

    def bind_forward(self) -> Step:
        epilogue = self._site.epilogue
        step = self._first_step(lambda method: self._forward(method, epilogue))
        if step is None and epilogue:
            raise DeviceError(
                f"cuDNN has no plan for a bottom of shape {self._bottom[0].shape}, and it is too "
                "large to unfold. With CAFFELITE_OPTIMIZE=0, this layer runs on the host."
            )
        return step or general_forward(self._site)

    def bind_backward(self) -> Step | None:
        return self._first_step(lambda method: self._backward(method, self._site.propagate_down))

    def _forward(self, method: Method, epilogue: Epilogue) -> Step:
        step, geometry = Step(method.name), self._geometry
        product = method.to_image if geometry.transposed else method.to_grid
        for bottom, top in zip(self._bottom, self._top, strict=True):
            y = step.overwrite(top, DEVICE)
            step.add(product(step.read(bottom, DEVICE), step.read(self._weights, DEVICE), y))
            channels.finish_product(step, y, top, geometry.axis, self._bias, epilogue)
        return step

    def _backward(self, method: Method, propagate_down: Sequence[bool]) -> Step:
        step = Step(method.name)
        bias = self._bias if self._layer.learns(1) else None
        on_streams = gpu().options.cudnn == "streams" and not self._geometry.transposed
        for bottom, top, propagate in zip(self._bottom, self._top, propagate_down, strict=True):
            if on_streams and isinstance(method, Cudnn):
                self._add_side_by_side(step, method, top, propagate, bottom, bias)
            else:
                self._add_in_order(step, method, top, propagate, bottom, bias)
        return step

    def _add_in_order(
        self,
        step: Step,
        method: Method,
        top: Blob,
        propagate: bool,
        bottom: Blob,
        bias: Blob | None,
    ) -> None:
        dy, transposed = step.read_diff(top, DEVICE), self._geometry.transposed
        if bias:
            channels.add_bias_gradient(step, top, self._geometry.axis, bias)
        if self._layer.learns(0):
            x, dw = step.read(bottom, DEVICE), step.modify_diff(self._weights, DEVICE)
            image, grid = (dy, x) if transposed else (x, dy)
            step.add(method.add_to_weights(image, grid, dw))
        if propagate:
            product = method.to_grid if transposed else method.to_image
            dx = step.overwrite_diff(bottom, DEVICE)
            step.add(product(dy, step.read(self._weights, DEVICE), dx))

    def _add_side_by_side(
        self, step: Step, method: Cudnn, top: Blob, propagate: bool, bottom: Blob, bias: Blob | None
    ) -> None:
        call = method.all_gradients(
            step.read_diff(top, DEVICE),
            x=step.read(bottom, DEVICE),
            w=step.read(self._weights, DEVICE),
            dx=optional(step.overwrite_diff, bottom if propagate else None),
            dw=optional(step.modify_diff, self._weights if self._layer.learns(0) else None),
            db=optional(step.modify_diff, bias),
        )
        step.add(call)


KERNEL = Kernel(
    Target.GPU,
    forward=lambda site: GpuConvolution(site).bind_forward(),
    backward=lambda site: GpuConvolution(site).bind_backward(),
    takes=Stages.FIXED,
    applies=lambda site: GpuConvolution(site).applies(),
)
