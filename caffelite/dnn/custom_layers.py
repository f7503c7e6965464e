"""Layers that a script writes in OpenCV's style: `getMemoryShapes` and `forward` on arrays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.protobuf.message import Message

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register_layer
from caffelite.core.storage import Array
from caffelite.dnn.mats import as_array, as_mat
from caffelite.dnn.opencv import raises_cv2_error
from caffelite.errors import ShapeError, UsageError
from caffelite.proto.arrays import array_to_blob, blob_to_array
from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.proto.flat_settings import flat_settings

# A type of its own keeps these classes out of `caffelite.Net`, whose layers need gradients.
_PREFIX = "dnn."

_registered: dict[str, list[Callable[..., Any]]] = defaultdict(list)


@raises_cv2_error
def registerLayer(type: str, layerClass: Callable[..., Any]) -> None:
    """`cv2.dnn_registerLayer`: nets that have not run yet use this class for layers of the type.

    It is called with a dict of the layer's settings and a tuple of its weights.
    """
    if not callable(layerClass):
        raise UsageError(f'the class for "{type}" must be callable, but is {layerClass!r}')
    _registered[type].append(layerClass)
    register_layer(_PREFIX + type, _ScriptLayer)


def unregisterLayer(type: str) -> None:
    """Undo the latest `registerLayer` of this type, if there was one."""
    del _registered[type][-1:]


def is_registered(type_name: str) -> bool:
    return bool(_registered.get(type_name))


def hand_to_script(param: LayerParameter, weights: Sequence[Array]) -> None:
    """Rewrite a layer's definition so that the script's class runs it, on these weights."""
    param.type = _PREFIX + param.type
    param.ClearField("param")  # Learning rates, perhaps for more blobs than it has.
    if weights:
        param.ClearField("blobs")
        param.blobs.extend(map(array_to_blob, weights))


class _ScriptLayer(Layer):
    """Runs the script's object, which gets copies of the bottoms."""

    is_loss = False  # Whatever its type is called: OpenCV's layers have no backward pass.

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        weights = [blob_to_array(proto) for proto in self.param.blobs]
        self.blobs.extend(Blob(array.shape) for array in weights)
        make = _registered[self.type.removeprefix(_PREFIX)][-1]
        self.script_object = make(_settings(self.param), tuple(map(as_mat, weights)))

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shapes = self.script_object.getMemoryShapes([tuple(blob.shape) for blob in bottom])

        for blob, shape in zip(top, _one_per_top(shapes, top, "getMemoryShapes"), strict=False):
            blob.reshape(shape)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        results = self.script_object.forward(tuple(as_mat(blob.read()) for blob in bottom))
        for blob, result in zip(top, _one_per_top(results, top, "forward"), strict=False):
            array = as_array(result, "the result of forward")
            if array.squeeze().shape != tuple(size for size in blob.shape if size != 1):
                raise ShapeError(
                    f"forward gave shape {array.shape}, but getMemoryShapes gave {blob.shape}"
                )
            blob.overwrite()[...] = array.reshape(blob.shape)


def _one_per_top(results: Any, top: Blobs, method: str) -> Sequence[Any]:
    count = len(results) if hasattr(results, "__len__") else 0
    if count < len(top):
        raise ShapeError(f"{method} must return a list of {len(top)} item(s), but gave {count}")
    return list(results)


def _settings(param: LayerParameter) -> dict[str, Any]:
    """The fields of all parameter blocks in one dict. Those that the schema lacks are text."""
    texts = {name: values[-1] for name, values in flat_settings(param).items()}
    blocks = (value for field, value in param.ListFields() if field.name.endswith("_param"))
    return texts | {name: value for block in blocks for name, value in _typed_fields(block)}


def _typed_fields(message: Message) -> Iterator[tuple[str, Any]]:
    for field, value in message.ListFields():
        is_single = isinstance(value, str | bytes | int | float | Message)
        values: list[Any] = [value] if is_single else list(value)
        if field.message_type:
            yield from _typed_fields(values[0])
            continue
        if field.enum_type:
            values = [field.enum_type.values_by_number[number].name for number in values]
        yield field.name, values[0] if len(values) == 1 else tuple(values)
