from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class ApplyFormula:
    def __init__(
        self,
        formula: Sequence[tuple[str, tuple[int, ...], float]],
        y: NDArray[Any],
        x: NDArray[Any],
        other: NDArray[Any] | None = None,
    ) -> None: ...
    def __call__(self) -> None: ...
