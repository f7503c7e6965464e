from typing import Any

from numpy.typing import NDArray

class TopK:
    def __init__(
        self, x: NDArray[Any], found: NDArray[Any], *, indices: bool, values: bool
    ) -> None: ...
    def __call__(self) -> None: ...
