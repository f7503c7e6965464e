"""A definition's layers as OpenCV lists them: no Input, no inserted Split, and unique names."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from caffelite.net.graph import build_graph
from caffelite.proto.caffe_pb2 import TEST
from caffelite.proto.definitions import LoadedNet


@dataclass(frozen=True)
class Entry:
    name: str
    type: str
    node_index: int
    is_output: bool  # No layer reads any of its tops.


class Outline:
    """It needs no shapes, which some definitions leave to `setInput`. It uses up `loaded`."""

    def __init__(self, loaded: LoadedNet) -> None:
        loaded.param.state.phase = TEST
        written = {layer.name for layer in loaded.param.layer}
        layers = [vertex.param for vertex in build_graph(loaded)]
        inputs = [layer for layer in layers if layer.type == "Input"]
        self.input_names = [name for layer in inputs for name in layer.top]
        self.has_shapes = all(layer.input_param.shape for layer in inputs)

        producers: dict[str, int] = {}
        read: set[int] = set()
        for index, layer in enumerate(layers):
            read.update(producers[name] for name in layer.bottom)
            producers.update(dict.fromkeys(layer.top, index))

        self.entries: list[Entry] = []
        repeats: Counter[str] = Counter()
        for index, layer in enumerate(layers):
            if layer.type != "Input" and layer.name in written:
                suffix = f"_{repeats[layer.name]}" if layer.name in repeats else ""
                repeats[layer.name] += 1
                self.entries.append(
                    Entry(layer.name + suffix, layer.type, index, index not in read)
                )
