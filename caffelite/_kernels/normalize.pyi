from typing import Any

from numpy.typing import NDArray

class NormalizePixels:
    def __init__(
        self, x: NDArray[Any], scale: NDArray[Any], y: NDArray[Any], eps: float
    ) -> None: ...
    def __call__(self) -> None: ...
