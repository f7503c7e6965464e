from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

class Update:
    def __init__(
        self,
        rule: str,
        parameters: Iterable[tuple[_Array, _Array, Sequence[_Array], float, float]],
        factors: _Array,
        l1: bool,
    ) -> None: ...
    def __call__(self) -> None: ...

class SumSquares:
    def __init__(self, arrays: Iterable[_Array], total: _Array) -> None: ...
    def __call__(self) -> None: ...
