from collections.abc import Callable, Sequence
from typing import Any, Literal

from numpy.typing import NDArray

_Array = NDArray[Any]
_Slides = Sequence[tuple[int, int, int, int]]

MAX_REACH: int
TILES: dict[str, int]

class PackedFilters:
    method: str
    shape: tuple[int, ...]
    def __init__(
        self, shape: Sequence[int], method: str, allocate: Callable[[int], _Array] | None = None
    ) -> None: ...
    def pack(self, weights: _Array) -> None: ...
    def unpack(self, weights: _Array) -> None: ...

class Convolve:
    def __init__(
        self,
        input: _Array,
        filters: PackedFilters,
        output: _Array,
        slides: _Slides,
        *,
        affine: _Array | None = None,
        residual: _Array | None = None,
        activation: Literal["relu"] | tuple[_Array, float] | list[Any] | None = None,
    ) -> None: ...
    def __call__(self) -> None: ...

class Separable:
    def __init__(self, input: _Array, stages: Sequence[dict[str, Any]], output: _Array) -> None: ...
    def __call__(self) -> None: ...

class WeightGradient:
    def __init__(
        self, input: _Array, gradient: _Array, weights: _Array, slides: _Slides, method: str
    ) -> None: ...
    def __call__(self) -> None: ...

class ChannelSum:
    def __init__(self, image: _Array, sums: _Array) -> None: ...
    def __call__(self) -> None: ...

class MatrixProduct:
    def __init__(
        self,
        left: _Array,
        weights: _Array,
        result: _Array,
        *,
        transposed: bool,
        bias: _Array | None = None,
    ) -> None: ...
    def __call__(self) -> None: ...
