from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class Patches:
    pixels: int
    taps: int
    positions: int
    def __init__(
        self,
        size: Sequence[int],
        positions: Sequence[int],
        kernel: Sequence[int],
        stride: Sequence[int],
        pad: Sequence[int],
        dilation: Sequence[int],
    ) -> None: ...
    def im2col(self, images: NDArray[Any], columns: NDArray[Any], first: int = 0) -> None: ...
    def col2im(self, columns: NDArray[Any], images: NDArray[Any], first: int = 0) -> None: ...
