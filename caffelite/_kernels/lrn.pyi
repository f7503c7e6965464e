from typing import Any

from numpy.typing import NDArray

def supports(bias: float, weight: float) -> bool: ...

class Lrn:
    def __init__(
        self,
        x: NDArray[Any],
        output: NDArray[Any],
        *,
        radius: int,
        bias: float,
        weight: float,
        beta: float,
        within_channel: bool,
        dy: NDArray[Any] | None = None,
    ) -> None: ...
    def __call__(self) -> None: ...
