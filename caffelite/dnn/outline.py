"""A definition's layers as OpenCV lists them: no Input, no inserted Split, and unique names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from caffelite.core.storage import Shape
from caffelite.errors import DefinitionError, UsageError, located, suggestion
from caffelite.net.graph import build_graph
from caffelite.proto.caffe_pb2 import TEST, LayerParameter
from caffelite.proto.definitions import LoadedNet


class Entry(NamedTuple):
    name: str
    type: str
    node_index: int
    top_index: int
    is_output: bool  # No layer reads its tops.
    written_name: str  # In the prototxt, and so in the caffemodel.


INPUT_LAYER = Entry("_input", "", -1, 0, False, "")
"""OpenCV's layer 0, whose tops are the net's inputs."""


class Outline:
    """It needs no shapes, which some definitions leave to `setInput`. It uses up `loaded`."""

    def __init__(self, loaded: LoadedNet) -> None:
        loaded.param.state.phase = TEST
        written = {layer.name for layer in loaded.param.layer}
        layers = [vertex.param for vertex in build_graph(loaded, names_only=True)]
        self.layers = layers  # Those of the TEST phase.
        inputs = [layer for layer in layers if layer.type == "Input"]
        self.input_names = [name for layer in inputs for name in layer.top]
        self.stated_shapes = dict(pair for layer in inputs for pair in _stated_shapes(layer))

        self.entries: list[Entry] = []
        repeats: Counter[str] = Counter()
        for entry in _entries(layers):
            if entry.type != "Input" and entry.written_name in written:
                suffix = f"_{repeats[entry.name]}" if entry.name in repeats else ""
                repeats[entry.name] += 1
                self.entries.append(entry._replace(name=entry.name + suffix))

        if not self.entries:
            with located(file=loaded.file):
                raise DefinitionError("the net has no layers to run in the TEST phase")

        # The names in the prototxt work too, where OpenCV's do not hide them.
        numbered = list(enumerate(self.entries, 1))
        self.ids = {INPUT_LAYER.name: 0}
        self.ids |= {entry.written_name: id_ for id_, entry in reversed(numbered)}
        self.ids |= {entry.name: id_ for id_, entry in numbered}

    def entry(self, key: int | str) -> Entry:
        """The layer with this id or name."""
        if isinstance(key, str):
            if key not in self.ids:
                hint = suggestion(key, self.ids)
                raise UsageError(f'the net has no layer called "{key}".{hint}')
            key = self.ids[key]
        if key not in range(len(self.entries) + 1):
            raise UsageError(f"layer ids run from 1 to {len(self.entries)}, not {key!r}")
        return self.entries[int(key) - 1] if key else INPUT_LAYER


def _stated_shapes(layer: LayerParameter) -> Iterator[tuple[str, Shape]]:
    shapes = [tuple(shape.dim) for shape in layer.input_param.shape]
    return zip(layer.top, shapes * len(layer.top) if len(shapes) == 1 else shapes, strict=False)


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
                yield Entry(name, layer.type, index, position, unread[position], layer.name)
        else:
            yield Entry(layer.name, layer.type, index, 0, all(unread), layer.name)
