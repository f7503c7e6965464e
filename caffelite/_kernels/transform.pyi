from typing import Any

import numpy as np
from numpy.typing import NDArray

def transform(
    images: list[bytes | memoryview | NDArray[Any]],
    windows: NDArray[np.int64],
    mean: NDArray[Any],
    scale: float,
    out: NDArray[Any],
) -> None: ...
