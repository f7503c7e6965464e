from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Window: TypeAlias = tuple[tuple[int, int], tuple[int, int], tuple[int, int]]

class Forward:
    def __init__(
        self,
        x: _Array,
        y: _Array,
        window: _Window,
        *,
        average: bool = False,
        indices: _Array | None = None,
    ) -> None: ...
    def __call__(self) -> None: ...

class Backward:
    def __init__(
        self, dy: _Array, dx: _Array, window: _Window, *, indices: _Array | None = None
    ) -> None: ...
    def __call__(self) -> None: ...

class Scatter:
    def __init__(self, dy: _Array, dx: _Array, window: _Window, indices: _Array) -> None: ...
    def __call__(self) -> None: ...
