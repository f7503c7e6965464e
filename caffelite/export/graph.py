"""An ONNX graph under construction, in plain Python objects."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from caffelite.core.storage import Array

Dims: TypeAlias = tuple[int | str, ...]  # A free axis has a name instead of a size.
Operand: TypeAlias = "Tensor | Array | float | Sequence[int] | None"

OPSET = 13  # From 2020, so that old runtimes load it; it has all that the layers need.
FLOAT, INT64, BOOL = 1, 7, 9  # The numbers of ONNX's element types.
END = 2**63 - 1


@dataclass(frozen=True)
class Operation:
    type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Tensor:
    """A value in the graph. In arithmetic, numbers and arrays become float32 constants."""

    graph: Graph = field(repr=False)
    name: str

    __array_ufunc__ = None  # So that `array * tensor` comes here.

    def op(self, type: str, *others: Operand, **attributes: Any) -> Tensor:
        """The result of an operator whose first input this is."""
        return self.graph.op(type, self, *others, **attributes)

    def _arithmetic(self, type: str, other: Tensor | Array | float, identity: int) -> Tensor:
        if isinstance(other, int | float) and other == identity:
            return self
        return self.op(type, other if isinstance(other, Tensor) else np.asarray(other, np.float32))

    def __add__(self, other: Tensor | Array | float) -> Tensor:
        return self._arithmetic("Add", other, 0)

    def __sub__(self, other: Tensor | Array | float) -> Tensor:
        return self._arithmetic("Sub", other, 0)

    def __mul__(self, other: Tensor | Array | float) -> Tensor:
        return self._arithmetic("Mul", other, 1)

    def __truediv__(self, other: Tensor | Array | float) -> Tensor:
        return self._arithmetic("Div", other, 1)

    def reshape(self, *dims: int) -> Tensor:
        """As in Caffe, 0 keeps a dimension and -1 takes what is left."""
        return self.op("Reshape", dims)

    def transpose(self, *axes: int) -> Tensor:
        return self.op("Transpose", perm=axes)

    def unsqueeze(self, axes: Iterable[int]) -> Tensor:
        axes = list(axes)
        return self.op("Unsqueeze", axes) if axes else self

    def slice(self, axis: int, start: int, stop: int = END) -> Tensor:
        return self.op("Slice", [start], [stop], [axis])

    def take(self, indices: Operand, axis: int = 0) -> Tensor:
        return self.op("Gather", indices, axis=axis)

    def cast(self, element_type: int) -> Tensor:
        return self.op("Cast", to=element_type)

    def size(self, axis: int) -> Tensor:
        """The length of an axis when the model runs, as a vector of one integer."""
        return self.op("Shape").take([axis])


class Graph:
    """Operations in the order of their making. Their names start with the current `scope`."""

    def __init__(self) -> None:
        self.scope = ""
        self.inputs: dict[str, Dims] = {}
        self.outputs: dict[str, Dims] = {}
        self.operations: list[Operation] = []
        self.constants: dict[str, Array] = {}
        self._repeats: dict[str, int] = {}

    def claim(self, wish: str) -> str:
        """A name that nothing else has, and the wished one if it is still free."""
        name = wish = wish or "unnamed"
        while name in self._repeats:
            self._repeats[wish] += 1
            name = f"{wish}_{self._repeats[wish]}"
        self._repeats[name] = 0
        return name

    def input(self, wish: str, dims: Dims) -> Tensor:
        name = self.claim(wish)
        self.inputs[name] = dims
        return Tensor(self, name)

    def output(self, claimed: str, value: Tensor, dims: Dims) -> None:
        if self.inputs and not self._follows_an_input(value):
            # OpenCV 4 folds constants away, and then lacks the output. Nothing exceeds infinity.
            first = Tensor(self, next(iter(self.inputs)))
            value += first.op("ReduceMax", keepdims=0).op("Greater", math.inf).cast(FLOAT)
        self.operations.append(Operation("Identity", [value.name], [claimed], {}))
        self.outputs[claimed] = dims

    def _follows_an_input(self, value: Tensor) -> bool:
        varying = set(self.inputs)
        for operation in self.operations:
            if not varying.isdisjoint(operation.inputs):
                varying.update(operation.outputs)
        return value.name in varying

    def constant(self, value: Array | float | Sequence[int]) -> Tensor:
        """Integers become int64, and all other numbers float32."""
        array = np.asarray(value)
        is_integer = array.dtype.kind in "iu" or (isinstance(value, Sequence) and not value)
        name = self.claim(f"{self.scope}/constant")
        self.constants[name] = array.astype(np.int64 if is_integer else np.float32, copy=False)
        return Tensor(self, name)

    def op(self, type: str, *inputs: Operand, **attributes: Any) -> Tensor:
        return self.ops(type, 1, *inputs, **attributes)[0]

    def ops(self, type: str, count: int, *inputs: Operand, **attributes: Any) -> list[Tensor]:
        """An operator with `count` outputs. None stands for an optional input that is left out."""
        names = [
            ""
            if value is None
            else (value if isinstance(value, Tensor) else self.constant(value)).name
            for value in inputs
        ]
        outputs = [self.claim(f"{self.scope}/{type}") for _ in range(count)]
        self.operations.append(Operation(type, names, outputs, attributes))
        return [Tensor(self, name) for name in outputs]

    def concat(self, parts: Iterable[Operand], axis: int = 0) -> Tensor:
        return self.op("Concat", *parts, axis=axis)

    def filled(self, shape: Tensor, value: float) -> Tensor:
        return self.op("Expand", float(value), shape)

    def prune(self) -> None:
        """Drop the operations and constants that no output needs."""
        needed, kept = set(self.outputs), []
        for operation in reversed(self.operations):
            if not needed.isdisjoint(operation.outputs):
                needed.update(operation.inputs)
                kept.append(operation)
        self.operations = kept[::-1]
        self.constants = {name: array for name, array in self.constants.items() if name in needed}
