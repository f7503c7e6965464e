"""Which axes follow the batch size. The layers say so themselves, when given another batch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from caffelite.core.layer import describe
from caffelite.core.storage import Shape
from caffelite.errors import CaffeliteError, ShapeError
from caffelite.export.graph import Dims
from caffelite.export.selection import Selection, Top
from caffelite.layer_types._recurrence import RecurrentLayer
from caffelite.layer_types.forks._common import BoxLayer
from caffelite.layer_types.forks.sequences import CTCGreedyDecoderLayer
from caffelite.layer_types.recurrent import LSTMUnitLayer
from caffelite.layer_types.reshaping import ReshapeLayer
from caffelite.logs import logger
from caffelite.net.node import Node

Shapes = dict[Top, Shape]

_SOME_ROWS, _OTHER_ROWS = 2, 3  # For layers whose values decide how many rows they give.
_SEQUENTIAL = RecurrentLayer, LSTMUnitLayer, CTCGreedyDecoderLayer


@dataclass(frozen=True)
class FreeAxes:
    dims: dict[Top, Dims]
    stated: Shapes  # The inputs' shapes in the definition.
    other: Shapes  # The inputs' shapes for another batch, if the net takes one.


def find_free_axes(selection: Selection) -> FreeAxes:
    """It leaves the net's blobs in the stated shapes."""
    stated = {top: top.blob.shape for top in selection.inputs}
    for node in selection.nodes:
        _loosen_reshape(node)
    steps = _step_counts(selection)
    refusal = None
    for other in (*_other_batches(selection, stated), stated):
        try:
            probed = _shapes(selection, other, _OTHER_ROWS)
            for node, _ in _step_counts(selection).items() - steps.items():
                raise ShapeError(f"{describe(node.param)}, whose number of steps would change")
            break
        except CaffeliteError as error:
            refusal = error
    if refusal and other is stated:
        logger.warning("The batch size stays fixed in the ONNX model, because of %s", refusal)
    usual = _shapes(selection, stated, _SOME_ROWS)
    _warn_of_folded_batches(selection, usual, probed)

    names: dict[tuple[int, int], str] = {}
    for top, before in stated.items():
        for sizes in zip(before, other[top], strict=True):
            if sizes[0] != sizes[1] and sizes not in names:
                names[sizes] = f"{top.name}_batch" if names else "batch"
    dims = {
        top: tuple(
            a if a == b else names.get((a, b), f"{top.name}_{axis}")
            for axis, (a, b) in enumerate(zip(shape, probed[top], strict=True))
        )
        for top, shape in usual.items()
    }
    return FreeAxes(dims, stated, other)


def _step_counts(selection: Selection) -> dict[Node, int]:
    return {n: n.bottom[0].shape[0] for n in selection.nodes if isinstance(n.layer, _SEQUENTIAL)}


def _loosen_reshape(node: Node) -> None:
    """A Reshape that spells out the batch size refuses any other, so `dim: 0` loses nothing."""
    layer = node.layer
    if isinstance(layer, ReshapeLayer) and _restates_batch(node) and -1 not in layer.dims:
        layer.dims[0] = 0


def _restates_batch(node: Node) -> bool:
    settings = node.param.reshape_param
    first = tuple(settings.shape.dim[:1])
    return settings.axis == 0 and bool(first) and first == node.bottom[0].shape[:1]


def _warn_of_folded_batches(selection: Selection, usual: Shapes, probed: Shapes) -> None:
    for node in selection.nodes:
        if isinstance(node.layer, ReshapeLayer) and _restates_batch(node) and node.layer.dims[0]:
            source = selection.sources[node][0]
            if usual[source][0] != probed[source][0]:
                logger.warning(
                    "%s fixes the first dimension, so as in Caffe a larger batch goes into its "
                    "-1. To keep the images apart, make its first dim 0.",
                    describe(node.param),
                )
                return


def _other_batches(selection: Selection, stated: Shapes) -> Iterator[Shapes]:
    """Shapes to try, freest first: each input with its own batch; all with one; the first alone."""
    sequences = any(isinstance(node.layer, _SEQUENTIAL) for node in selection.nodes)
    shapes = list(stated.values())
    count = len(shapes)
    growths = [range(4, 4 + count), [4] * count, [4] + [0] * count]
    for axis in (1, 0) if sequences else (0,):  # Sequences are (steps, batch, ...).
        for growth in growths if count > 1 else growths[:1]:
            grown = [_grown(s, shapes[0], axis, by) for s, by in zip(shapes, growth, strict=False)]
            if grown != shapes:
                yield dict(zip(stated, grown, strict=True))


def _grown(shape: Shape, first: Shape, axis: int, by: int) -> Shape:
    """Along `axis` if the shape agrees with the first input's there, else along axis 0."""
    at = axis if shape[axis : axis + 1] == first[axis : axis + 1] else 0
    return tuple(size + by if index == at else size for index, size in enumerate(shape))


def _shapes(selection: Selection, inputs: Shapes, rows: int) -> Shapes:
    shapes = dict(inputs)
    for top, shape in inputs.items():
        top.blob.reshape(shape)
    for node in selection.nodes:
        if node.bottom:
            node.run(node.reshape)
        if isinstance(node.layer, BoxLayer):
            node.layer.size_tops(node.top, rows)
        elif node.type == "Filter":
            for blob in node.top:
                blob.reshape(rows, *blob.shape[1:])
        shapes.update((Top(node, i), blob.shape) for i, blob in enumerate(node.top))
    return shapes
