"""Drawings of nets, made with pydot and Graphviz."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Any

from caffelite.errors import MissingExtraError, UsageError, import_extra
from caffelite.formats.files import StrPath, atomic_write
from caffelite.logs import printable
from caffelite.proto.caffe_pb2 import LayerParameter, PoolingParameter
from caffelite.proto.definitions import Definition, load_net

__all__ = ["draw_net", "draw_net_to_file", "get_pydot_graph"]

_DIRECTIONS = ("LR", "RL", "TB", "BT")
_SOURCE_FORMATS = ("dot", "gv", "raw")
_COLOURS = {
    "Convolution": "#f6b6a8",
    "Deconvolution": "#f6b6a8",
    "InnerProduct": "#d3bdf0",
    "Pooling": "#f9d48b",
}
_OTHER_COLOUR, _IN_PLACE_COLOUR, _BLOB_COLOUR = "#aecbfa", "#bfe6c0", "#eeeeee"


def get_pydot_graph(
    caffe_net: Definition,
    rankdir: str = "LR",
    label_edges: bool = True,
    phase: int | None = None,
    display_lrm: bool = False,
) -> Any:
    """A `pydot.Dot` of layers and blobs, for one phase or both.

    `label_edges` shows the numbers of outputs, and `display_lrm` the learning rate multipliers.
    """
    pydot = import_extra("pydot", "plot", "Drawing a net")
    if rankdir not in _DIRECTIONS:
        raise UsageError(f"rankdir must be one of {', '.join(_DIRECTIONS)}, not {rankdir!r}")
    net = load_net(caffe_net).param
    graph = pydot.Dot("net", rankdir=rankdir, label=_quoted(net.name), labelloc="t")
    blob_nodes: dict[str, str] = {}

    def add_node(node: str, lines: list[str], shape: str, colour: str) -> str:
        # Nodes are numbered, so that a user's names are never anything but quoted labels.
        style = {"shape": shape, "style": "filled", "fillcolor": f'"{colour}"'}
        graph.add_node(pydot.Node(node, label=_quoted(*lines), **style))
        return node

    def blob_node(name: str) -> str:
        if name not in blob_nodes:
            blob_nodes[name] = add_node(f"blob{len(blob_nodes)}", [name], "octagon", _BLOB_COLOUR)
        return blob_nodes[name]

    for index, layer in enumerate(net.layer):
        if phase is not None and not _runs_in(layer, phase):
            continue
        node = add_node(f"layer{index}", _label(layer, display_lrm), "box", _colour(layer))
        outputs = layer.convolution_param.num_output or layer.inner_product_param.num_output
        edge_style = {"label": str(outputs)} if label_edges and outputs else {}
        for bottom in layer.bottom:
            graph.add_edge(pydot.Edge(blob_node(bottom), node))
        for top in layer.top:
            graph.add_edge(pydot.Edge(node, blob_node(top), **edge_style))
    return graph


def draw_net(
    caffe_net: Definition,
    rankdir: str = "LR",
    ext: str = "png",
    phase: int | None = None,
    display_lrm: bool = False,
) -> bytes:
    """The drawing in any format of Graphviz. For "dot", "gv" or "raw", Graphviz is not needed."""
    graph = get_pydot_graph(caffe_net, rankdir, phase=phase, display_lrm=display_lrm)
    source: bytes = graph.to_string().encode()
    if ext in _SOURCE_FORMATS:
        return source
    if not ext.isalnum():
        raise UsageError(f"the drawing needs a format such as png, svg or pdf, not {ext!r}")
    try:
        done = subprocess.run(["dot", f"-T{ext}"], input=source, capture_output=True, check=False)
    except OSError as error:
        raise MissingExtraError(
            f"drawing a {ext} needs Graphviz's program dot ({error.strerror}). "
            "Install the system package graphviz, or write a .dot file."
        ) from error
    if done.returncode:
        raise UsageError(f"Graphviz cannot draw a {ext}: {done.stderr.decode(errors='replace')}")
    return done.stdout


def draw_net_to_file(
    caffe_net: Definition,
    filename: StrPath,
    rankdir: str = "LR",
    phase: int | None = None,
    display_lrm: bool = False,
) -> None:
    """Write the drawing in the format that the file's extension names."""
    drawing = draw_net(caffe_net, rankdir, Path(filename).suffix[1:].lower(), phase, display_lrm)
    with atomic_write(filename) as temporary:
        temporary.write_bytes(drawing)


def _runs_in(layer: LayerParameter, phase: int) -> bool:
    """Whether the layer is in this phase at some level and stage."""
    if layer.include:
        return any(not rule.HasField("phase") or rule.phase == phase for rule in layer.include)
    excluded = (
        [(field.name, value) for field, value in rule.ListFields()] for rule in layer.exclude
    )
    return [("phase", phase)] not in excluded


def _quoted(*lines: str) -> str:
    """A DOT string that shows the lines as they are. Graphviz decodes entities even in quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'


def _colour(layer: LayerParameter) -> str:
    in_place = layer.top and layer.top[:1] == layer.bottom[:1]
    return _IN_PLACE_COLOUR if in_place else _COLOURS.get(layer.type, _OTHER_COLOUR)


def _label(layer: LayerParameter, display_lrm: bool) -> list[str]:
    lines = [layer.name, f"({layer.type})"]
    if layer.type == "Pooling":
        pooling = layer.pooling_param
        lines[1] = f"({PoolingParameter.PoolMethod.Name(pooling.pool)} Pooling)"
        lines += ["global"] if pooling.global_pooling else _window(pooling)
    elif layer.HasField("convolution_param"):
        lines += _window(layer.convolution_param)
    if display_lrm and layer.param:
        lines.append("lr mult: " + ", ".join(f"{spec.lr_mult:g}" for spec in layer.param))
    return lines


def _window(settings: Any) -> list[str]:
    lines = []
    for name, default in (("kernel_size", 1), ("stride", 1), ("pad", 0)):
        sides = [name.removesuffix("_size") + suffix for suffix in ("_h", "_w")]
        if any(map(settings.HasField, sides)):
            sizes = [getattr(settings, side) for side in sides]
        else:
            value = getattr(settings, name)
            sizes = [value] if isinstance(value, int) else list(value) or [default]
        lines.append(f"{name.replace('_', ' ')}: {' x '.join(map(str, sizes))}")
    return lines
