"""Writes one of the benchmark nets in ncnn's format, fused as its own optimizer would leave it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import caffelite
from benchmarks.nets import folded_filters

MAGIC = 7767517
PLAIN_FLOATS = bytes(4)  # The tag before an array of weights that is not quantized.

Settings = dict[int, Any]  # ncnn numbers a layer's parameters.


def write_ncnn(net: caffelite.Net, param: Path, model: Path) -> str:
    """Returns the name of the logits. ncnn has no in-place layers, so blobs are numbered."""
    lines, weights, layers = [], [], list(net.layers)
    names: dict[str, str] = {}
    blobs = 0
    while layers:
        layer = layers.pop(0)
        kind, settings, arrays = _translated(net, layer, layers)
        bottoms = [names[name] for name in layer.param.bottom]
        tops = [f"blob{blobs + index}" for index in range(len(layer.param.top))]
        names.update(zip(layer.param.top, tops, strict=True))
        blobs += len(tops)
        fields = [kind, f"layer{len(lines)}", len(bottoms), len(tops), *bottoms, *tops]
        lines.append(" ".join([*map(str, fields), *(f"{k}={v}" for k, v in settings.items())]))
        if arrays:
            weights += [PLAIN_FLOATS, *(np.asarray(a, np.float32).tobytes() for a in arrays)]
    param.write_text("\n".join([str(MAGIC), f"{len(lines)} {blobs}", *lines, ""]))
    model.write_bytes(b"".join(weights))
    return names["logits"]


def _translated(net: caffelite.Net, layer: Any, rest: list[Any]) -> tuple[str, Settings, list[Any]]:
    """The type, settings and weights of a layer. It may take following layers off `rest`."""
    if layer.type == "Convolution" and net.blobs[layer.param.bottom[0]].shape[2:] != (1, 1):
        return _convolution(layer, rest)
    if layer.type in ("Convolution", "InnerProduct"):
        arrays = [blob.data for blob in layer.blobs]
        settings = {0: len(arrays[0]), 1: len(arrays) - 1, 2: arrays[0].size, 9: _take_relu(rest)}
        return "InnerProduct", settings, arrays
    pooling, lrn = layer.param.pooling_param, layer.param.lrn_param
    window = {1: pooling.kernel_size, 2: pooling.stride, 3: pooling.pad}
    plain: dict[str, Settings] = {
        "Pooling": {0: pooling.pool, **window, 4: int(pooling.global_pooling)},
        "LRN": {1: lrn.local_size, 2: f"{lrn.alpha:e}", 3: f"{lrn.beta:e}"},
        "Eltwise": {0: 1},  # A sum.
        **{kind: {} for kind in ("Input", "ReLU", "Concat", "Split")},
    }
    return layer.type, plain[layer.type], []


def _convolution(layer: Any, rest: list[Any]) -> tuple[str, Settings, list[Any]]:
    arrays, p = folded_filters(layer, rest), layer.param.convolution_param
    settings = {0: p.num_output, 1: arrays[0].shape[-1], 3: p.stride[0], 4: p.pad[0]}
    settings |= {5: len(arrays) - 1, 6: arrays[0].size, 9: _take_relu(rest)}
    if p.group == 1:
        return "Convolution", settings, arrays
    return "ConvolutionDepthWise", settings | {7: p.group}, arrays


def _take_relu(rest: list[Any]) -> int:
    """ncnn's number for the activation that comes next: 1 for a ReLU, or 0."""
    if rest and rest[0].type == "ReLU":
        rest.pop(0)
        return 1
    return 0
