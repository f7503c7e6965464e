"""What a converter is given, and how it is found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from caffelite.core.layer import Layer
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError
from caffelite.export.graph import Dims, Graph, Tensor
from caffelite.net.node import Node


@dataclass(frozen=True)
class Conversion:
    """A layer's place in the graph. A converter may build in no size that is a name in `Dims`."""

    graph: Graph
    node: Node
    inputs: list[Tensor]
    bottom_dims: list[Dims]
    top_dims: list[Dims]

    @property
    def x(self) -> Tensor:
        return self.inputs[0]

    @property
    def rank(self) -> int:
        return len(self.bottom_dims[0])

    @property
    def weights(self) -> list[Array]:
        return [blob.read() for blob in self.node.layer.blobs]

    def axis(self, index: int) -> int:
        """An axis of the first bottom, counted from the front."""
        return self.node.bottom[0].axis(index)

    def per_channel(self, values: Array) -> Array:
        """Shaped to broadcast along axis 1 of the first bottom."""
        return values.reshape(-1, *[1] * (self.rank - 2))

    def as_top(self, value: Tensor, index: int = 0) -> Tensor:
        """The same numbers in a top's shape."""
        dims = self.top_dims[index]
        if sum(isinstance(size, str) for size in dims) > 1:
            raise DefinitionError(f"export cannot follow two free axes at once, as in {dims}")
        return value.reshape(*(-1 if isinstance(size, str) else size for size in dims))


def fixed(dims: Dims) -> Shape:
    """Sizes that must be known now."""
    sizes = tuple(size for size in dims if isinstance(size, int))
    if len(sizes) != len(dims):
        raise DefinitionError(f"export needs the sizes {dims} to be the same for every batch")
    return sizes


Converter = Callable[[Any, Conversion], Tensor | Sequence[Tensor]]
_C = TypeVar("_C", bound=Converter)

_converters: dict[type[Layer], Converter] = {}


def converts(*classes: type[Layer]) -> Callable[[_C], _C]:
    """Decorate the converter of these classes and of their built-in subclasses."""

    def decorate(converter: _C) -> _C:
        _converters.update(dict.fromkeys(classes, converter))
        return converter

    return decorate


def converter_of(layer: Layer) -> Converter | None:
    """None for a user's class, which may compute anything, whatever it inherits from."""
    if not type(layer).__module__.startswith("caffelite."):
        return None
    return next((_converters[base] for base in type(layer).__mro__ if base in _converters), None)
