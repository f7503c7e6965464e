"""Images as pycaffe has them: height x width x channels, RGB, float32 in [0, 1]."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from caffelite.errors import DataError, ShapeError, located
from caffelite.formats.files import StrPath, read_bytes
from caffelite.formats.image_decoding import decode_rgb

_LUMINANCE = np.array([0.2125, 0.7154, 0.0721], np.float32)  # Rec. 709, as in scikit-image.


def load_image(filename: StrPath | IO[bytes], color: bool = True) -> NDArray[np.float32]:
    """An upright image from a path or an open binary file, with three channels or one."""
    if hasattr(filename, "read"):
        pixels = _decode_stream(cast(IO[bytes], filename))
    else:
        content = read_bytes(filename, "image")
        with located(file=os.fspath(filename)):
            pixels = decode_rgb(content, os.fspath(filename), full_range=True)
    image = pixels.astype(np.float32, order="C")
    if pixels.dtype.kind == "u":
        image /= np.iinfo(pixels.dtype).max
    if image.shape[2] == 1:
        return np.repeat(image, 3 if color else 1, axis=2)
    return image if color else np.minimum(image @ _LUMINANCE, image.max())[:, :, None]


def _decode_stream(stream: IO[bytes]) -> NDArray[Any]:
    """From where it stands, or else from its start, since it may just have been written."""
    content = stream.read()
    try:
        return decode_rgb(content, full_range=True)
    except DataError:
        if not getattr(stream, "seekable", bool)() or stream.tell() == len(content):
            raise
    stream.seek(0)
    return decode_rgb(stream.read(), full_range=True)


def oversample(images: Iterable[NDArray[Any]], crop_dims: Sequence[int]) -> NDArray[np.float32]:
    """Ten crops of each image: the four corners and the centre, then their mirror images."""
    crops = []
    for image in images:
        spare_rows, spare_columns = _spare(image, crop_dims)
        corners = [
            _crop(image, top, left, crop_dims)
            for top in (0, spare_rows)
            for left in (0, spare_columns)
        ]
        five = [*corners, center_crop(image, crop_dims)]
        crops += five + [crop[:, ::-1] for crop in five]
    if len({crop.shape for crop in crops}) != 1:
        raise ShapeError("oversample needs one image or more, all with the same number of channels")
    return np.array(crops, np.float32)


def center_crop(image: NDArray[Any], crop_dims: Sequence[int]) -> NDArray[Any]:
    spare_rows, spare_columns = _spare(image, crop_dims)
    return _crop(image, spare_rows // 2, spare_columns // 2, crop_dims)


def _spare(image: NDArray[Any], crop_dims: Sequence[int]) -> tuple[int, int]:
    height, width = map(int, crop_dims)
    if image.ndim != 3 or image.shape[0] < height or image.shape[1] < width:
        raise ShapeError(
            f"cannot crop {height} x {width} from an image of shape {image.shape} "
            "(height x width x channels)"
        )
    return image.shape[0] - height, image.shape[1] - width


def _crop(image: NDArray[Any], top: int, left: int, crop_dims: Sequence[int]) -> NDArray[Any]:
    return image[top : top + int(crop_dims[0]), left : left + int(crop_dims[1])]
