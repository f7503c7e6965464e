import enum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

class Coding(enum.IntEnum):
    CORNER = 1
    CENTER_SIZE = 2
    CORNER_SIZE = 3

def decode(
    offsets: NDArray[Any], priors: NDArray[Any], variances: NDArray[Any] | None, coding: int
) -> NDArray[np.float64]: ...
def encode(boxes: ArrayLike, priors: ArrayLike, coding: int) -> NDArray[np.float64]: ...
def within(boxes: ArrayLike, window: ArrayLike) -> NDArray[np.float64]: ...
def areas(boxes: ArrayLike) -> NDArray[np.float64]: ...
def intersections(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]: ...
def overlaps(first: ArrayLike, second: ArrayLike, pixel: float = ...) -> NDArray[np.float64]: ...
def match(
    priors: ArrayLike, truths: ArrayLike, min_overlap: float
) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
def mine(losses: NDArray[Any], count: int) -> NDArray[np.int64]: ...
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
