"""Non-maximum suppression of a detector's boxes, which are (x, y, width, height)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite._kernels.boxes import suppress
from caffelite.core.storage import Array
from caffelite.dnn.mats import as_numbers
from caffelite.dnn.opencv import raises_cv2_error
from caffelite.errors import ShapeError


@raises_cv2_error
def NMSBoxes(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> NDArray[np.int32] | tuple[()]:
    """The indices, best first, of the (x, y, width, height) boxes that survive suppression.

    As in OpenCV, the result is an empty tuple if there are none.
    """
    values = as_numbers(scores, "scores")
    corners = _boxes(bboxes, values, "scores")
    corners[:, 2:] += corners[:, :2]
    _, kept = suppress(
        values.reshape(-1, 1),
        corners.reshape(-1, 1, 4),
        min_score=float(np.float32(score_threshold)),
        max_overlap=nms_threshold,
        top_k=top_k or -1,
        eta=min(eta, 1),
    )
    return kept.astype(np.int32) if kept.size else ()


@raises_cv2_error
def NMSBoxesBatched(
    bboxes: ArrayLike,
    scores: ArrayLike,
    class_ids: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> NDArray[np.int32] | tuple[()]:
    """`NMSBoxes`, in which a box suppresses only those of its own class."""
    classes = as_numbers(class_ids, "class_ids", np.float64).ravel()
    boxes = _boxes(bboxes, classes, "class_ids")
    # The classes move apart, into one run, since `eta` and `top_k` count across them.
    reach = np.abs(boxes[np.isfinite(boxes)]).max(initial=0)
    boxes[:, 0] += classes * (4 * reach + 1)
    return NMSBoxes(boxes, scores, score_threshold, nms_threshold, eta, top_k)


def _boxes(bboxes: ArrayLike, companions: Array, name: str) -> Array:
    boxes = as_numbers(bboxes, "bboxes", np.float64)
    if boxes.size != 4 * companions.size:
        raise ShapeError(f"there are {companions.size} {name} for bboxes of shape {boxes.shape}")
    return boxes.reshape(-1, 4)
