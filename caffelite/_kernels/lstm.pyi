from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

class Recurrence:
    def pack(self) -> None: ...
    def __call__(self) -> None: ...

class Forward(Recurrence):
    def __init__(
        self,
        weights: _Array,
        cont: _Array,
        z: _Array,
        states: _Array,
        constant: _Array | None = None,
    ) -> None: ...

class Backward(Recurrence):
    def __init__(
        self,
        weights: _Array,
        cont: _Array,
        z: _Array,
        states: _Array,
        *,
        dy: _Array,
        diff: _Array,
        dz: _Array,
        fed_back: _Array,
        limit: float,
    ) -> None: ...
