"""Export to ONNX. docs/onnx.md says which layers it covers, and how."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from numpy.typing import ArrayLike

from caffelite.errors import UsageError, import_extra, located
from caffelite.export.check import compare_with_runtime
from caffelite.export.free_axes import find_free_axes
from caffelite.export.model import serialize
from caffelite.export.selection import Selection
from caffelite.export.translate import translate
from caffelite.formats.files import StrPath, atomic_write
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import BlobShape, NetParameter
from caffelite.proto.definitions import Definition, load_net

__all__ = ["export_onnx"]


def export_onnx(
    definition: Definition,
    weights: StrPath | bytes | None,
    path: StrPath,
    *,
    outputs: Iterable[str] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    check: bool = False,
    check_inputs: Mapping[str, ArrayLike] | None = None,
    fork: str | None = None,
) -> dict[str, float]:
    """Write a net's TEST phase as an ONNX model with a free batch axis.

    `outputs` names the blobs to compute; by default they are the net's outputs, with each loss
    replaced by the prediction that it scores. `input_shapes` replaces the shapes of Input blobs.
    `fork` is as for Net.

    With `check`, ONNX Runtime runs the model first, on random inputs or on `check_inputs`, and
    the result is each output's largest difference from caffelite's, as a fraction of its largest
    value. More than 1e-4 is an error. After any error, `path` is as it was.
    """
    import_extra("onnx", "onnx", "export to ONNX")
    loaded = load_net(definition)
    with atomic_write(path) as temporary, located(file=loaded.file):
        _set_input_shapes(loaded.param, input_shapes or {})
        engine = engine_of(Net(loaded, weights=weights, fork=fork))
        selection = Selection(engine, [outputs] if isinstance(outputs, str) else outputs)
        axes = find_free_axes(selection)
        temporary.write_bytes(serialize(translate(selection, axes), engine.param.name))
        if check or check_inputs is not None:
            return compare_with_runtime(selection, axes, check_inputs)
    return {}


def _set_input_shapes(net: NetParameter, shapes: Mapping[str, Sequence[int]]) -> None:
    layers = [layer for layer in net.layer if layer.type == "Input"]
    names = [name for layer in layers for name in layer.top]
    for name in shapes.keys() - names:
        raise UsageError(f'there is a shape for "{name}", but the inputs are {names}')
    for layer in layers:
        stated = [list(shape.dim) for shape in layer.input_param.shape] or [[]]
        stated *= len(layer.top) if len(stated) == 1 else 1
        if len(stated) == len(layer.top) and not shapes.keys().isdisjoint(layer.top):
            dims = [shapes.get(name, old) for name, old in zip(layer.top, stated, strict=True)]
            try:
                messages = [BlobShape(dim=shape) for shape in dims]
            except (TypeError, ValueError):
                raise UsageError(f"a shape is made of whole numbers, not {dims}") from None
            del layer.input_param.shape[:]
            layer.input_param.shape.extend(messages)
