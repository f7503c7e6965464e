"""Images into blobs, and back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from caffelite._kernels.image_blob import ImageToPlanes
from caffelite.core.storage import Array
from caffelite.dnn.mats import as_array, as_numbers, as_tuple
from caffelite.dnn.opencv import raises_cv2_error
from caffelite.errors import LimitError, ShapeError, UsageError
from caffelite.limits import MAX_IMAGE_PIXELS

_CV_8U, _CV_32F = 0, 5
_PIXEL_TYPES = (np.dtype(np.uint8), np.dtype(np.float32))


@raises_cv2_error
def blobFromImage(
    image: ArrayLike,
    scalefactor: ArrayLike | None = 1.0,
    size: Sequence[int] | None = None,
    mean: ArrayLike | None = None,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = _CV_32F,
) -> Array:
    """A (1, C, H, W) blob; see `blobFromImages`."""
    return _blob([as_image(image)], scalefactor, size, mean, swapRB, crop, ddepth)


@raises_cv2_error
def blobFromImages(
    images: Iterable[ArrayLike],
    scalefactor: ArrayLike | None = 1.0,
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
    arrays = [as_image(image) for image in images]
    if len({_channels(array) for array in arrays}) != 1:
        shapes = [array.shape for array in arrays]
        raise ShapeError(f"a blob needs one or more images with equal channels, not {shapes}")
    return _blob(arrays, scalefactor, size, mean, swapRB, crop, ddepth)


@raises_cv2_error
def imagesFromBlob(blob_: ArrayLike, images_: object = None) -> tuple[Array, ...]:
    """The float32 images of an (N, C, H, W) blob: (H, W, C), or (H, W) if C is 1."""
    blob = as_array(blob_, "the blob")
    if blob.ndim != 4:
        raise ShapeError(f"the blob must have shape (N, C, H, W), not {blob.shape}")
    images = blob[:, 0] if blob.shape[1] == 1 else blob.transpose(0, 2, 3, 1)
    return tuple(as_numbers(image, "the blob") for image in images)


def as_image(image: Any) -> Array:
    """A uint8 or float32 array, (H, W) or (H, W, C)."""
    if image is None:
        raise UsageError("the image is None, which is what cv2.imread gives for a bad path")
    array = image if type(image) is np.ndarray else as_array(image, "the image")
    if array.ndim not in (2, 3) or not array.size:
        raise ShapeError(f"an image must have shape (H, W) or (H, W, C), not {array.shape}")
    if array.dtype in _PIXEL_TYPES and array.flags.aligned:
        return array
    return as_numbers(array, "the image")


def channel_means(mean: ArrayLike | None) -> tuple[float, ...]:
    means = as_tuple(mean, "mean")
    if len(means) > 4 and any(means):
        raise ShapeError(f"mean must be up to 4 numbers, one per channel, but has {len(means)}")
    return means


def _blob(
    images: list[Array],
    scalefactor: ArrayLike | None,
    size: Sequence[int] | None,
    mean: ArrayLike | None,
    swap: bool,
    crop: bool,
    ddepth: int,
) -> Array:
    means, scales = channel_means(mean), as_tuple(scalefactor, "scalefactor") or (1,)
    sides = _height_and_width(size) or images[0].shape[:2]
    blob: Array = np.empty((len(images), _channels(images[0]), *sides), np.float32)
    for index, image in enumerate(images):
        ImageToPlanes(image, blob[index], means, scales, swap, crop)()
    if ddepth == _CV_32F:
        return blob
    if ddepth != _CV_8U or any(image.dtype != np.uint8 for image in images):
        raise UsageError(f"ddepth must be CV_32F (5), or CV_8U (0) for uint8 images, not {ddepth}")
    if any(means) or set(scales) != {1}:
        raise UsageError("a blob of depth CV_8U can have neither a scalefactor nor a mean")
    return blob.astype(np.uint8)


def _channels(image: Array) -> int:
    return int(image.shape[2]) if image.ndim == 3 else 1


def _height_and_width(size: Sequence[int] | None) -> tuple[int, int] | None:
    sides = as_tuple(size, "size")
    if not any(sides):
        return None
    if len(sides) != 2 or sides[0] < 1 or sides[1] < 1 or sides[0] % 1 or sides[1] % 1:
        raise UsageError(f"size must be (width, height) in whole pixels, not {size}")
    if sides[0] * sides[1] > MAX_IMAGE_PIXELS:
        raise LimitError(f"size {size} is past the limit of {MAX_IMAGE_PIXELS:,} pixels")
    return int(sides[1]), int(sides[0])
