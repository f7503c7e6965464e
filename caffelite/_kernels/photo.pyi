import numpy as np
from numpy.typing import NDArray

def blend(
    image: NDArray[np.uint8],
    rows: NDArray[np.int32],
    down: NDArray[np.float32],
    columns: NDArray[np.int32],
    across: NDArray[np.float32],
) -> NDArray[np.uint8]: ...
def to_hsv(image: NDArray[np.uint8]) -> NDArray[np.uint8]: ...
def recolour(image: NDArray[np.uint8], tables: NDArray[np.uint8]) -> NDArray[np.uint8]: ...
