"""From a Graph to the bytes of an ONNX file."""

from __future__ import annotations

from caffelite.errors import LimitError, import_extra
from caffelite.export.graph import FLOAT, INT64, OPSET, Graph
from caffelite.limits import MAX_FILE_BYTES

_IR_VERSION = 7  # The one that came with the opset.
_ROOM_FOR_THE_GRAPH = 2**26


def serialize(graph: Graph, name: str) -> bytes:
    helper = import_extra("onnx.helper", "onnx", "export to ONNX")
    size = sum(array.nbytes for array in graph.constants.values())
    if size > MAX_FILE_BYTES - _ROOM_FOR_THE_GRAPH:
        raise LimitError(f"the weights take {size:,} bytes, but an ONNX file holds less than 2 GiB")
    nodes = [
        helper.make_node(op.type, op.inputs, op.outputs, op.outputs[0], **op.attributes)
        for op in graph.operations
    ]
    inputs, outputs = (
        [helper.make_tensor_value_info(key, FLOAT, dims) for key, dims in ends.items()]
        for ends in (graph.inputs, graph.outputs)
    )
    model = helper.make_model(
        helper.make_graph(nodes, name or "net", inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="caffelite",
    )
    for key, array in graph.constants.items():  # Last, since each helper copies its arguments.
        model.graph.initializer.add(
            name=key,
            dims=array.shape,
            data_type=FLOAT if array.dtype.kind == "f" else INT64,
            raw_data=array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes(),
        )
    content: bytes = model.SerializeToString()
    return content
