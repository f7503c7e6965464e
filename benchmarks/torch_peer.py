"""One of the benchmark nets, with its weights, as eager PyTorch would be made to run it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import caffelite
from benchmarks.nets import folded_filters

RATE, MOMENTUM = 1e-7, 0.9  # Too small a rate to change the net during a run.


class TorchNet:
    """`net` is a deploy net. Scale joins its BatchNorm; for inference, both fold into filters."""

    def __init__(
        self,
        net: caffelite.Net,
        device: str = "cpu",
        channels_last: bool = False,
        training: bool = False,
    ) -> None:
        self._device, self._training = device, training
        self._layout = torch.channels_last if channels_last else torch.contiguous_format
        self._params: list[torch.Tensor] = []
        self._program: list[tuple[Callable[..., torch.Tensor], list[str], list[str]]] = []
        layers = list(net.layers)[1:]
        while layers:
            layer = layers.pop(0)
            operation = getattr(self, f"_{layer.type.lower()}")(layer, layers)
            self._program.append((operation, list(layer.param.bottom), list(layer.param.top)))
        if training:
            self._optimizer = torch.optim.SGD(self._params, RATE, MOMENTUM, fused=True)

    def tensor(self, array: Any) -> torch.Tensor:
        tensor = torch.as_tensor(array).to(self._device)
        return tensor.to(memory_format=self._layout) if tensor.dim() == 4 else tensor

    def forward(self, data: Any) -> torch.Tensor:
        """The logits, of shape (batch, classes)."""
        live = {"data": self.tensor(data)}
        with torch.set_grad_enabled(self._training):
            for operation, bottoms, tops in self._program:
                live.update(dict.fromkeys(tops, operation(*map(live.pop, bottoms))))
        return live["logits"].flatten(1)

    def train_step(self, data: Any, labels: Any) -> torch.Tensor:
        """Forward, backward and an SGD update. Returns the logits."""
        logits = self.forward(data)
        self._optimizer.zero_grad()
        functional.cross_entropy(logits, self.tensor(labels)).backward()
        self._optimizer.step()
        return logits.detach()

    def _learned(self, arrays: list[Any]) -> list[torch.Tensor]:
        tensors = [self.tensor(a.copy()).requires_grad_(self._training) for a in arrays]
        self._params += tensors
        return tensors

    # One method per layer type. It may take following layers off `rest`.

    def _convolution(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        settings = layer.param.convolution_param
        tensors = self._learned(folded_filters(layer, [] if self._training else rest))
        geometry = {"stride": settings.stride[0], "padding": settings.pad[0]}
        return lambda x: functional.conv2d(x, *tensors, **geometry, groups=settings.group)

    def _batchnorm(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        statistics = [self.tensor(blob.data.copy()) for blob in layer.blobs[:2]]
        affine = self._learned([blob.data for blob in rest.pop(0).blobs])
        return lambda x: functional.batch_norm(x, *statistics, *affine, self._training)

    def _innerproduct(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        tensors = self._learned([blob.data for blob in layer.blobs])
        return lambda x: functional.linear(x.flatten(1), *tensors)

    def _pooling(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        p = layer.param.pooling_param
        if p.global_pooling:
            return partial(functional.adaptive_avg_pool2d, output_size=1)
        pool = functional.max_pool2d if p.pool == p.MAX else functional.avg_pool2d
        return lambda x: pool(x, p.kernel_size, p.stride, p.pad, ceil_mode=True)

    def _lrn(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        p = layer.param.lrn_param
        normalize = partial(functional.local_response_norm, size=p.local_size, alpha=p.alpha)
        return lambda x: normalize(x, beta=p.beta).contiguous(memory_format=self._layout)

    def _relu(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        return torch.relu_

    def _eltwise(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        return torch.add

    def _concat(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        return lambda *parts: torch.cat(parts, 1)

    def _split(self, layer: Any, rest: list[Any]) -> Callable[..., torch.Tensor]:
        return lambda x: x
