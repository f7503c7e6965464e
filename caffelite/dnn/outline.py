"""A definition's layers as OpenCV lists them: no Input, no inserted Split, and unique names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from caffelite.net.graph import build_graph
from caffelite.proto.caffe_pb2 import TEST, LayerParameter
from caffelite.proto.definitions import LoadedNet


class Entry(NamedTuple):
    name: str
    type: str
    node_index: int
    top_index: int
    is_output: bool  # No layer reads its tops.


class Outline:
    """It needs no shapes, which some definitions leave to `setInput`. It uses up `loaded`."""

    def __init__(self, loaded: LoadedNet) -> None:
        loaded.param.state.phase = TEST
        written = {layer.name for layer in loaded.param.layer}
        layers = [vertex.param for vertex in build_graph(loaded)]
        inputs = [layer for layer in layers if layer.type == "Input"]
        self.input_names = [name for layer in inputs for name in layer.top]
        self.has_shapes = all(layer.input_param.shape for layer in inputs)

        self.entries: list[Entry] = []
        repeats: Counter[str] = Counter()
        for entry in _entries(layers):
            if entry.type != "Input" and layers[entry.node_index].name in written:
                suffix = f"_{repeats[entry.name]}" if entry.name in repeats else ""
                repeats[entry.name] += 1
                self.entries.append(entry._replace(name=entry.name + suffix))

        # The names in the prototxt work too, where OpenCV's do not hide them.
        numbered = list(enumerate(self.entries, 1))
        self.ids = {layers[entry.node_index].name: id_ for id_, entry in reversed(numbered)}
        self.ids |= {entry.name: id_ for id_, entry in numbered}


def _entries(layers: list[LayerParameter]) -> Iterator[Entry]:
    producers: dict[str, tuple[int, int]] = {}
    read: set[tuple[int, int]] = set()
    for index, layer in enumerate(layers):
        read.update(producers[name] for name in layer.bottom)
        producers.update((name, (index, position)) for position, name in enumerate(layer.top))

    for index, layer in enumerate(layers):
        unread = [(index, position) not in read for position in range(len(layer.top))]
        if layer.type == "Convolution":  # OpenCV makes one layer of each top, named after it.
            for position, name in enumerate(layer.top):
                yield Entry(name, layer.type, index, position, unread[position])
        else:
            yield Entry(layer.name, layer.type, index, 0, all(unread))
