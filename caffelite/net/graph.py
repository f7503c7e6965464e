"""From a net's definition to Caffe's graph, name for name: state rules, forks, then splits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from caffelite.core.layer import describe
from caffelite.errors import DefinitionError, suggestion
from caffelite.net.forks import apply_forks
from caffelite.proto.caffe_pb2 import LayerParameter, NetState, NetStateRule
from caffelite.proto.definitions import LoadedNet

_Top = tuple[int, int]  # A layer's index, and the index of one of its tops.


@dataclass(frozen=True)
class Vertex:
    """A layer's definition, and where it stands for the sake of messages."""

    param: LayerParameter
    file: str | None

    def error(self, message: str) -> DefinitionError:
        error = DefinitionError(message)
        error.locate(file=self.file, layer=describe(self.param))
        return error


def build_graph(loaded: LoadedNet, *, names_only: bool = False) -> list[Vertex]:
    """The layers that the net's state selects, with a Split after each top read more than once.

    With `names_only` they are not for running, so no fork is chosen for them or warned of.
    """
    state = loaded.param.state
    vertices = []
    for index, param in enumerate(loaded.param.layer):
        vertex = Vertex(param, _place(loaded.file, loaded.line_of(index)))
        if _is_selected(vertex, state):
            if not param.HasField("phase"):
                param.phase = state.phase
            vertices.append(vertex)
    if not names_only:
        apply_forks(loaded.param, vertices)
    return list(_with_splits(vertices))


def _place(file: str | None, line: int | None) -> str | None:
    if line is None:
        return file
    return f"{file}:{line}" if file else f"line {line}"


def _is_selected(vertex: Vertex, state: NetState) -> bool:
    param = vertex.param
    if param.include and param.exclude:
        raise vertex.error("has both include and exclude rules; use one kind")
    if param.include:
        return any(_meets(state, rule) for rule in param.include)
    return not any(_meets(state, rule) for rule in param.exclude)


def _meets(state: NetState, rule: NetStateRule) -> bool:
    stages = set(state.stage)
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and stages.issuperset(rule.stage)
        and stages.isdisjoint(rule.not_stage)
    )


def _find_readers(vertices: list[Vertex]) -> dict[_Top, list[tuple[LayerParameter, int]]]:
    """For each top, the layers that read it, each with the index of that bottom."""
    readers = defaultdict(list)
    latest: dict[str, _Top] = {}
    for index, vertex in enumerate(vertices):
        for position, name in enumerate(vertex.param.bottom):
            if name not in latest:
                hint = suggestion(name, list(latest)[-1000:])
                raise vertex.error(f'no earlier layer of this phase has the top "{name}".{hint}')
            readers[latest[name]].append((vertex.param, position))
        latest.update((name, (index, position)) for position, name in enumerate(vertex.param.top))
    return readers


def _with_splits(vertices: list[Vertex]) -> Iterator[Vertex]:
    readers = _find_readers(vertices)
    for index, vertex in enumerate(vertices):
        yield vertex
        weights = vertex.param.loss_weight
        for position in range(len(vertex.param.top)):
            has_loss = position < len(weights) and weights[position] != 0
            if len(readers[index, position]) + has_loss > 1:
                split = _split(vertex.param, position, readers[index, position], has_loss)
                yield Vertex(split, vertex.file)


def _split(
    producer: LayerParameter,
    position: int,
    readers: list[tuple[LayerParameter, int]],
    has_loss: bool,
) -> LayerParameter:
    """Make the Split of one top and point its readers at it. A loss counts as the first reader."""
    blob = producer.top[position]
    name = f"{blob}_{producer.name}_{position}_split"
    tops = [f"{name}_{k}" for k in range(len(readers) + has_loss)]
    split = LayerParameter(name=name, type="Split", bottom=[blob], top=tops, phase=producer.phase)
    if has_loss:
        split.loss_weight.extend([producer.loss_weight[position]] + [0.0] * len(readers))
        producer.loss_weight[position] = 0
    for (reader, bottom_index), top in zip(readers, tops[has_loss:], strict=True):
        reader.bottom[bottom_index] = top
    return split
