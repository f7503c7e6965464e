"""Images whose pixels are class numbers, or marks of edges, and not brightness."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from caffelite.errors import DataError
from caffelite.formats import image_metadata
from caffelite.formats.image_decoding import FORMATS, check_pixel_count, decode_rgb

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_T = TypeVar("_T")
_JPEG_START = b"\xff\xd8"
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
    if paletted := _ask(data, _paletted):
        greys = paletted.greys
        # Programs that shrink PNG files number a grey image's values anew, in a palette.
        if greys is not None and ((greys != paletted.used) & (greys % 255 != 0)).any():
            doubt = "has a grey palette. Its indices are taken for the classes, not its greys."
            return LabelMap(paletted.indices, doubt)
        return LabelMap(paletted.indices)
    if _ask(data, _loses_low_bytes):
        raise DataError("the label map has several channels of 16 bits. Save it with one channel.")
    pixels = decode_rgb(data, name)
    if pixels.shape[2] == 3:
        _require_grey(pixels)
    if data.startswith(_JPEG_START):
        doubt = "is a JPEG, whose compression makes up classes at the borders. Save it as PNG."
        return LabelMap(pixels[:, :, 0], doubt)
    return LabelMap(pixels[:, :, 0], _doubt_about_alpha(data, pixels))


def decode_edges(data: bytes, name: str) -> LabelMap:
    """True where the image is bright; with a palette of colours, at every index but 0."""
    if (paletted := _ask(data, _paletted)) and paletted.greys is None:
        return LabelMap(paletted.indices != 0)
    grey = decode_rgb(data, name, grey=True)[:, :, 0]
    white = 2**16 - 1 if grey.dtype == np.uint16 else 255
    if (top := grey.max()) in (1, 255) and top < white:
        doubt = f"goes up to {top:g}, but an edge needs {white // 2 + 1} or more. Scale it up."
    else:
        doubt = _doubt_about_alpha(data, grey)
    return LabelMap(grey >= white // 2 + 1, doubt)


def _ask(data: bytes, question: Callable[[ImageFile], _T]) -> _T | None:
    """None for a damaged image, whose fault `decode_rgb` will word."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(image_metadata.split(data).bare), formats=FORMATS) as image:
            check_pixel_count(image.height, image.width, "image")
            return question(image)
    except Exception:  # Pillow's decoders raise many kinds of exception.
        return None


def _paletted(image: ImageFile) -> _Paletted | None:
    if image.mode not in ("P", "PA", "1"):
        return None
    stored = np.atleast_3d(np.asarray(image))[:, :, 0]
    indices = np.where(stored, 1, 0).astype(np.uint8) if image.mode == "1" else stored
    palette = np.array(image.getpalette() or _BLACK_AND_WHITE, np.uint8).reshape(-1, 3)
    used = np.flatnonzero(np.bincount(indices.ravel()))
    colours = palette.take(used, axis=0, mode="clip")
    return _Paletted(indices, used, colours[:, 0] if (colours == colours[:, :1]).all() else None)


def _loses_low_bytes(image: ImageFile) -> bool:
    """Of several channels, Pillow keeps only the high bytes, so every class would be 0."""
    return len(image.getbands()) > 1 and ";16" in str(image.tile[0][3])


def _doubt_about_alpha(data: bytes, pixels: NDArray[Any]) -> str:
    """Drawing programs save a mask as one colour that is partly transparent."""
    if not np.ptp(pixels) and _ask(data, lambda image: np.ptp(np.asarray(image.getchannel("A")))):
        return "has its marks only in the alpha channel, which is not read. Save it as a grey PNG."
    return ""


def _require_grey(pixels: NDArray[Any]) -> None:
    red, green, blue = pixels.transpose(2, 0, 1)
    if (coloured := (red != green) | (red != blue)).any():
        row, column = np.unravel_index(coloured.argmax(), coloured.shape)
        raise DataError(
            f"the label map has colours, such as {tuple(pixels[row, column].tolist())} in row "
            f"{row}, column {column}. Save the class numbers as a grey PNG, or one with a palette."
        )
