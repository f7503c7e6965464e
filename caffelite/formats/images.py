"""Reading, encoding and resizing images, with OpenCV's results."""

from __future__ import annotations

import io
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffelite.errors import DataError, ShapeError, UsageError, located
from caffelite.formats.files import StrPath, read_bytes
from caffelite.formats.image_decoding import FORMATS, check_pixel_count, decode_rgb

__all__ = [
    "decode_image",
    "decode_planes",
    "encode_image",
    "read_image",
    "resize",
    "resize_nearest",
]

_JPEG_QUALITY = 95  # OpenCV's default.
_FIXED_POINT_ONE = 2**11  # OpenCV resizes 8-bit images with weights of 11 bits.


def read_image(path: StrPath, color: bool | None = True) -> NDArray[np.uint8]:
    """`decode_image` of a file."""
    data = read_bytes(path, "image")
    with located(file=os.fspath(path)):
        return decode_image(data, color, os.fspath(path))


def decode_image(
    data: bytes, color: bool | None = True, name: str = "an image"
) -> NDArray[np.uint8]:
    """8-bit pixels, height x width x channels, in BGR order and without alpha.

    `color` true gives three channels and false one, both upright. None is OpenCV's
    IMREAD_UNCHANGED: as many channels as the file has, and no heed to its EXIF orientation.
    """
    pixels = _bgr_view(data, color, name)
    image = np.empty(pixels.shape, np.uint8)
    for channel in range(pixels.shape[2]):  # All at once, numpy's inner loop would be this short.
        image[:, :, channel] = pixels[:, :, channel]
    return image


def decode_planes(data: bytes, color: bool | None, name: str) -> NDArray[np.uint8]:
    """`decode_image`, as a contiguous array of channels x height x width."""
    return np.ascontiguousarray(_bgr_view(data, color, name).transpose(2, 0, 1))


def _bgr_view(data: bytes, color: bool | None, name: str) -> NDArray[np.uint8]:
    pixels = decode_rgb(data, name, grey=color is False, upright=color is not None)
    if pixels.dtype == np.uint16:
        pixels = (pixels >> 8).astype(np.uint8)
    elif pixels.dtype != np.uint8:
        raise DataError("the image has 32-bit pixels; convert it to 8 or 16 bits")
    if color and pixels.shape[2] == 1:
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    return pixels[:, :, ::-1]


def encode_image(pixels: NDArray[np.uint8], extension: str) -> bytes:
    """The content of an image file, such as "png" or "jpg", for grey or BGR pixels."""
    from PIL import Image

    image_format = Image.registered_extensions().get("." + extension.lower().lstrip("."))
    if image_format not in FORMATS or image_format not in Image.SAVE:
        raise UsageError(f"cannot encode images as {extension!r}; use png or jpg")
    pixels = np.atleast_3d(pixels)
    image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels[:, :, ::-1])
    content = io.BytesIO()
    image.save(
        content, image_format, **{"quality": _JPEG_QUALITY} if image_format == "JPEG" else {}
    )
    return content.getvalue()


def resize(
    image: NDArray[Any], height: int, width: int, factor: float | None = None
) -> NDArray[Any]:
    """Bilinear resizing without antialiasing, like `cv2.resize`, into a new array of equal dtype.

    The image is height x width, with or without a last axis of channels. A `factor` is OpenCV's
    `fx` and `fy`: it spaces the samples, in place of the ratios of the rounded sizes.
    """
    check_resize(image, height, width)
    if image.shape[:2] == (height, width):
        return image.copy()

    rows, down = _taps(image.shape[0], height, factor)
    columns, across = _taps(image.shape[1], width, factor)
    across[columns[0] == columns[1]] = 0  # OpenCV does so for columns only; it shows in rounding.
    # With the channels folded into the columns, numpy's inner loops run along whole rows.
    channels = image.size // (image.shape[0] * image.shape[1])
    columns = (columns[:, :, None] * channels + np.arange(channels)).reshape(2, -1)
    used_rows, rows = np.unique(rows.ravel(), return_inverse=True)
    lines = image[used_rows].reshape(len(used_rows), -1)

    blend = _blend_fixed_point if image.dtype == np.uint8 else _blend_floats
    sides = lines.take(columns[0], axis=1), lines.take(columns[1], axis=1)
    result = blend(*sides, np.repeat(across, channels), rows.reshape(2, -1), down[:, None])
    return result.astype(image.dtype, copy=False).reshape(height, width, *image.shape[2:])


def resize_nearest(image: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Like `cv2.resize` with INTER_NEAREST: it only picks pixels, so it suits a map of labels."""
    check_resize(image, height, width)
    for axis, new in enumerate((height, width)):
        image = image.take((np.arange(new) * (1 / (new / image.shape[axis]))).astype(np.intp), axis)
    return image


def check_resize(image: NDArray[Any], height: int, width: int) -> None:
    if image.ndim not in (2, 3) or image.size == 0 or height < 1 or width < 1:
        raise ShapeError(f"cannot resize an image of shape {image.shape} to {height} x {width}")
    check_pixel_count(height, width, "resized image")


def _taps(old: int, new: int, factor: float | None) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The two source indices of each new pixel, and the weight of the second."""
    position = ((np.arange(new) + 0.5) * (1 / (factor or new / old)) - 0.5).astype(np.float32)
    first = np.floor(position)
    indices = first.astype(np.intp) + np.array([[0], [1]])
    return indices.clip(0, old - 1), position - first


def _blend_floats(
    left: NDArray[Any],
    right: NDArray[Any],
    across: NDArray[np.float32],
    rows: NDArray[np.intp],
    down: NDArray[np.float32],
) -> NDArray[Any]:
    work = np.result_type(left.dtype, np.float32)
    across, down = across.astype(work), down.astype(work)
    lines = left * (1 - across) + right * across
    result: NDArray[Any] = lines[rows[0]] * (1 - down) + lines[rows[1]] * down
    return result if left.dtype.kind == "f" else np.rint(result)


def _blend_fixed_point(
    left: NDArray[Any],
    right: NDArray[Any],
    across: NDArray[np.float32],
    rows: NDArray[np.intp],
    down: NDArray[np.float32],
) -> NDArray[Any]:
    """The shifts drop the two weights' 22 bits at the points where OpenCV drops them."""
    lines = left * _fixed(1 - across)
    lines += right * _fixed(across)
    lines >>= 4
    result: NDArray[Any] = lines[rows[0]] * _fixed(1 - down) >> 16
    result += lines[rows[1]] * _fixed(down) >> 16
    result += 2
    result >>= 2
    return result


def _fixed(weights: NDArray[Any]) -> NDArray[np.int32]:
    return np.asarray(np.rint(weights * _FIXED_POINT_ONE), np.int32)
