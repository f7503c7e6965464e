"""Write docs/layers.md from the docstrings of the built-in layers."""

import inspect
from collections import defaultdict
from pathlib import Path

import caffelite.layer_types
from caffelite.core.kernel import Target
from caffelite.core.registry import built_in_factories, built_in_variants
from caffelite.export.converters import converter_of
from caffelite.layer_types.forks.functions import FunctionLayer
from caffelite.proto.caffe_pb2 import LayerParameter

PAGE = Path(__file__).resolve().parent.parent / "docs" / "layers.md"

INTRODUCTION = """\
# Layers

<!-- Made by tools/layer_catalogue.py from the layers' docstrings. Edit those, and run it. -->

x is a layer's first bottom and y its first top; dx and dy are their diffs. N, C, H and W are batch
size, channels, height and width. Names in `code` are fields of the layer's parameter block, whose
defaults are in [caffe.proto](../caffelite/proto/caffe.proto). To add a type of your own, see
[Python layers](python-layers.md).

- A layer may run in place if its top has its bottom's shape. The net keeps a copy where a gradient
  would otherwise be lost.
- A label or index that is out of range, or NaN, is an error. A fraction is dropped, with a warning.
- A parameter block that the type does not read, such as `loss_param` on Accuracy, gets a warning.
- A loss's data is unweighted; its `loss_weight`, 1 by default, is in its diff."""

TABLE_INTRODUCTION = """\
## What each layer has

Every layer runs in every mode. This table shows which can be part of a
[compiled region](architecture.md#two-ways-to-run), have a [SIMD kernel](kernels.md), have a
[GPU kernel](gpu.md), and can be [exported](onnx.md). It is for the TEST phase and default settings.
Other settings, and the backward passes of some fork layers, use the general code, which runs on the
host. Inputs and data layers become the inputs of an exported model."""


def sections():
    """For each heading, the type names that each documented class or function stands for."""
    stock, forks = defaultdict(list), defaultdict(list)
    for name, factory in built_in_factories().items():
        is_fork = factory.__module__.startswith(f"{caffelite.layer_types.__name__}.forks.")
        (forks if is_fork else stock)[factory].append(name)
    for variant in built_in_variants():
        forks[variant.factory].append(f"{variant.type_name} of {variant.fork}")
    forks[FunctionLayer] = ["Functions"]  # Its docstring lists the types.
    return {"Caffe's layers, and GradientScaler": stock, "Layers from forks and OpenCV": forks}


def entry(factory, names):
    if not factory.__doc__:  # Not `getdoc`, which would fall back on a base class.
        raise SystemExit(f"the {names[0]} layer has no docstring")
    aliases = "".join(f"\n\nThe type `{name}` is the same layer." for name in names[1:])
    return f"### {names[0]}\n\n{inspect.cleandoc(factory.__doc__)}{aliases}"


def link(heading):
    return f"[{heading}](#{heading.lower().replace(' ', '-')})"


def abilities(name, factory):
    if name == "Python":
        return ["", "", "", ""]
    definition = LayerParameter(type=name, phase="TEST")
    layer = factory(definition)
    targets = {kernel.target for kernel in layer.kernels}
    only_shares = layer.shares_bottom_data and not targets
    marks = [
        layer.is_pure and not layer.shapes_depend_on_values,
        Target.CPU in targets,
        Target.GPU in targets,
        converter_of(layer) is not None,
    ]
    cells = ["yes" if mark else "" for mark in marks]
    return [cells[0], *(["no work"] * 2 if only_shares else cells[1:3]), cells[3]]


def table():
    rows = [["Layer", "Compiled", "SIMD", "GPU", "ONNX"], ["---"] * 5]
    for layers in sections().values():
        for factory, names in sorted(layers.items(), key=lambda item: item[1][0].lower()):
            rows.append([link(names[0]), *abilities(names[0], factory)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def render():
    parts = [INTRODUCTION, TABLE_INTRODUCTION, table()]
    for heading, layers in sections().items():
        ordered = sorted(layers.items(), key=lambda item: item[1][0].lower())
        index = " |\n".join(link(names[0]) for _, names in ordered)
        parts += [f"## {heading}", index, *(entry(*item) for item in ordered)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
