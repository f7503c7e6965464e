from typing import Any

from numpy.typing import NDArray

class ImageToPlanes:
    def __init__(
        self,
        picture: NDArray[Any],
        planes: NDArray[Any],
        mean: tuple[float, ...],
        scale: tuple[float, ...],
        swap: bool,
        crop: bool,
    ) -> None: ...
    def __call__(self) -> None: ...
