import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Coding(enum.IntEnum):
    CORNER = 1
    CENTER_SIZE = 2
    CORNER_SIZE = 3

def decode(
    offsets: NDArray[Any], priors: NDArray[Any], variances: NDArray[Any] | None, coding: int
) -> NDArray[np.float64]: ...
def suppress(
    scores: NDArray[Any],
    boxes: NDArray[np.float64],
    *,
    min_score: float,
    max_overlap: float,
    top_k: int = ...,
    limit: int = ...,
    eta: float = ...,
    pixel: float = ...,
    skipped_class: int = ...,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
