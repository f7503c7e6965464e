"""What comes before and after a net: images into blobs, and overlapping boxes out of a list."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite._kernels.boxes import suppress
from caffelite.core.blob import real_array
from caffelite.core.storage import Array
from caffelite.errors import ShapeError, UsageError
from caffelite.formats.images import resize

_CV_8U, _CV_32F = 0, 5


def blobFromImage(
    image: ArrayLike,
    scalefactor: float | None = 1.0,
    size: Sequence[int] | None = None,
    mean: ArrayLike | None = None,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = _CV_32F,
) -> Array:
    """A (1, C, H, W) blob; see `blobFromImages`."""
    return blobFromImages([image], scalefactor, size, mean, swapRB, crop, ddepth)


def blobFromImages(
    images: Iterable[ArrayLike],
    scalefactor: float | None = 1.0,
    size: Sequence[int] | None = None,
    mean: ArrayLike | None = None,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = _CV_32F,
) -> Array:
    """An (N, C, H, W) float32 blob of images that are each (H, W) or (H, W, C).

    In this order: resize to `size`, which is (width, height) and defaults to the first image's;
    with `crop`, keep the aspect ratio and cut out the centre; swap channels 0 and 2 if `swapRB`;
    subtract `mean`; multiply by `scalefactor`. As in OpenCV, a bare number as `mean` is
    subtracted from channel 0 only. `ddepth=cv2.CV_8U` gives uint8, and allows no arithmetic.
    """
    arrays = [_as_image(image) for image in images]
    if len({array.shape[2] for array in arrays}) != 1:
        shapes = [array.shape for array in arrays]
        raise ShapeError(f"a blob needs one or more images with equal channels, not {shapes}")
    height, width = _height_and_width(size) or arrays[0].shape[:2]
    fitted = [_fitted(array, height, width, crop) for array in arrays]
    channels = list(range(arrays[0].shape[2]))
    if swapRB and len(channels) >= 3:
        channels[:3] = 2, 1, 0
    blob: Array = np.empty((len(arrays), len(channels), height, width), _dtype(ddepth, arrays))
    for planes, image in zip(blob, fitted, strict=True):
        for plane, channel in zip(planes, channels, strict=True):
            plane[...] = image[:, :, channel]
    standardize(blob, scalefactor, mean)
    return blob


def standardize(blob: Array, scalefactor: float | None, mean: ArrayLike | None) -> None:
    """blob = (blob - mean[c]) * scalefactor, in place. Channels that `mean` lacks have mean 0."""
    means = () if mean is None else as_numbers(mean, "mean").ravel()
    scaled = scalefactor is not None and scalefactor != 1
    if not (scaled or any(means)):
        return
    if blob.dtype != np.float32:
        raise UsageError("a blob of depth CV_8U can have neither a scalefactor nor a mean")
    if len(means) > 4 or (any(means) and blob.ndim < 2):
        raise ShapeError(
            f"mean must be up to 4 numbers, one per channel, but has {len(means)} "
            f"for a blob of shape {blob.shape}"
        )
    if any(means):
        for values, value in zip(blob.swapaxes(0, 1), means, strict=False):
            values -= value
    if scaled:
        blob *= np.float32(scalefactor)


def as_numbers(values: ArrayLike, name: str, dtype: type = np.float32) -> Array:
    """A new contiguous array."""
    return real_array(values, name).astype(dtype, order="C")


def _as_image(image: ArrayLike) -> Array:
    if image is None:
        raise UsageError("the image is None, which is what cv2.imread gives for a bad path")
    is_usable = isinstance(image, np.ndarray) and image.dtype in (np.uint8, np.float32)
    array = np.asarray(image) if is_usable else as_numbers(image, "the image")
    if array.ndim not in (2, 3) or not array.size:
        raise ShapeError(f"an image must have shape (H, W) or (H, W, C), not {array.shape}")
    return np.atleast_3d(array)


def _height_and_width(size: Sequence[int] | None) -> tuple[int, int] | None:
    sides = [] if size is None else as_numbers(size, "size", np.float64).ravel().tolist()
    if not any(sides):
        return None
    if len(sides) != 2 or not all(side >= 1 and side.is_integer() for side in sides):
        raise UsageError(f"size must be (width, height) in whole pixels, not {size}")
    return int(sides[1]), int(sides[0])


def _fitted(image: Array, height: int, width: int, crop: bool) -> Array:
    if image.shape[:2] == (height, width):
        return image
    if not crop:
        return resize(image, height, width)
    factor = float(np.float32(max(height / image.shape[0], width / image.shape[1])))
    rows, columns = (round(side * factor) for side in image.shape[:2])
    top, left = (rows - height) // 2, (columns - width) // 2
    return resize(image, rows, columns, factor)[top : top + height, left : left + width]


def _dtype(ddepth: int, images: list[Array]) -> type:
    if ddepth == _CV_8U and all(image.dtype == np.uint8 for image in images):
        return np.uint8
    if ddepth != _CV_32F:
        raise UsageError(f"ddepth must be CV_32F (5), or CV_8U (0) for uint8 images, not {ddepth}")
    return np.float32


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
    corners, values = as_numbers(bboxes, "bboxes", np.float64), as_numbers(scores, "scores")
    if corners.size != 4 * values.size:
        raise ShapeError(f"there are {values.size} scores for bboxes of shape {corners.shape}")
    corners = corners.reshape(-1, 1, 4)
    corners[..., 2:] += corners[..., :2]
    _, kept = suppress(
        values.reshape(-1, 1),
        corners,
        min_score=float(np.float32(score_threshold)),
        max_overlap=nms_threshold,
        top_k=top_k or -1,
        eta=min(eta, 1),
    )
    return kept.astype(np.int32) if kept.size else ()
