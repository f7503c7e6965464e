"""Images whose pixels are class numbers, or marks of edges, and not brightness."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from caffelite.errors import DataError
from caffelite.formats import image_metadata
from caffelite.formats.image_decoding import FORMATS, check_pixel_count, decode_rgb
from caffelite.formats.images import decode_image

_JPEG_START = b"\xff\xd8"
_FAINTEST_EDGE = 128
_BLACK_AND_WHITE = (0, 0, 0, 255, 255, 255)  # The palette of an image of one bit.


class LabelMap(NamedTuple):
    values: NDArray[Any]  # Height x width.
    doubt: str = ""  # Why they may not be what the file's author meant.


class _Paletted(NamedTuple):
    indices: NDArray[np.uint8]
    used: NDArray[np.intp]  # The indices that occur,
    greys: NDArray[np.uint8] | None  # and their brightness, unless any of them has a colour.


def decode_classes(data: bytes, name: str) -> LabelMap:
    """The numbers that the file stores: a palette's indices, or grey values of up to 32 bits."""
    if paletted := _paletted(data):
        greys = paletted.greys
        # Programs that shrink PNG files number a grey image's values anew, in a palette.
        if greys is not None and ((greys != paletted.used) & (greys % 255 != 0)).any():
            doubt = "has a grey palette. Its indices are taken for the classes, not its greys."
            return LabelMap(paletted.indices, doubt)
        return LabelMap(paletted.indices)
    pixels = decode_rgb(data, name)
    if pixels.shape[2] == 3:
        _require_grey(pixels)
    doubt = "is a JPEG, whose compression makes up classes at the borders. Save label maps as PNG."
    return LabelMap(pixels[:, :, 0], doubt if data.startswith(_JPEG_START) else "")


def decode_edges(data: bytes, name: str) -> LabelMap:
    """True where the image is bright; with a palette of colours, at every index but 0."""
    if (paletted := _paletted(data)) and paletted.greys is None:
        return LabelMap(paletted.indices != 0)
    grey = decode_image(data, False, name)[:, :, 0]
    doubt = f"has only 0 and 1, but an edge needs {_FAINTEST_EDGE} or more. Multiply it by 255."
    return LabelMap(grey >= _FAINTEST_EDGE, doubt if grey.max() == 1 else "")


def _paletted(data: bytes) -> _Paletted | None:
    """None for an image without a palette, and for a damaged one, whose fault others will word."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(image_metadata.split(data).bare), formats=FORMATS) as image:
            if image.mode not in ("P", "PA", "1"):
                return None
            check_pixel_count(image.height, image.width, "image")
            stored = np.atleast_3d(np.asarray(image))[:, :, 0]
            indices = np.where(stored, 1, 0).astype(np.uint8) if image.mode == "1" else stored
            palette = np.array(image.getpalette() or _BLACK_AND_WHITE, np.uint8).reshape(-1, 3)
    except Exception:  # Pillow's decoders raise many kinds of exception.
        return None
    used = np.flatnonzero(np.bincount(indices.ravel()))
    colours = palette.take(used, axis=0, mode="clip")
    return _Paletted(indices, used, colours[:, 0] if (colours == colours[:, :1]).all() else None)


def _require_grey(pixels: NDArray[Any]) -> None:
    red, green, blue = pixels.transpose(2, 0, 1)
    if (coloured := (red != green) | (red != blue)).any():
        row, column = np.unravel_index(coloured.argmax(), coloured.shape)
        raise DataError(
            f"the label map has colours, such as {tuple(pixels[row, column].tolist())} in row "
            f"{row}, column {column}. Save the class numbers as a grey PNG, or one with a palette."
        )
