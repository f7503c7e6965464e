"""Decoders, mostly Pillow's, set up to give the pixels that OpenCV gives."""

from __future__ import annotations

import io
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from caffelite._kernels.png_filters import unfilter
from caffelite.errors import CaffeliteError, DataError, LimitError
from caffelite.formats import image_metadata
from caffelite.formats.file_kinds import mismatch
from caffelite.limits import MAX_IMAGE_PIXELS
from caffelite.logs import logger

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

# Not all that Pillow knows: for EPS it would start Ghostscript on an untrusted file.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "SUN", "TGA")

_GREY_MODES = ("1", "L", "LA")
# The shares of red, green and blue in grey, of 2^15. Each of OpenCV's readers rounds them its way.
_LUMA, _LIBPNG_LUMA = (9798, 19234, 3736), (9797, 19234, 3737)
_OTHER_LUMAS = dict.fromkeys(("WEBP", "JPEG2000", "GIF"), (9798, 19235, 3735))
_INSIGNIFICANT_GAMMA = 0.05  # libpng takes a gamma this near to 1 for 1.
# By EXIF's orientation: whether to swap rows and columns, then the step along each.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def decode_rgb(
    data: bytes,
    name: str = "an image",
    *,
    grey: bool = False,
    upright: bool = True,
    full_range: bool = False,
) -> NDArray[Any]:
    """Pixels without alpha, as stored: grey or RGB; uint8, uint16 or float32; with any strides.

    `name` is for a warning. `full_range` scales a PGM or PPM of 9 to 15 bits to its dtype's range.
    """
    parts = image_metadata.split(data)
    try:
        if parts.rows:
            pixels, image_format, exif = _png_pixels(parts.rows), "PNG", b""
        else:
            pixels, image_format, exif = _open_and_decode(parts.bare, grey, full_range)
    except CaffeliteError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds of exception on damaged files.
        raise _unreadable(data, error) from error
    if parts.ends_early:
        logger.warning("Premature end of JPEG file: %s. Any rows that it lacks are grey.", name)
    if grey and pixels.shape[2] == 3:
        pixels = _grey(pixels, image_format, parts.gamma)
    exif = parts.exif or exif
    return _turned(pixels, _orientation(exif)) if upright and exif else pixels


def check_pixel_count(height: int, width: int, what: str) -> None:
    if height * width > MAX_IMAGE_PIXELS:
        raise LimitError(
            f"the {what} has {height} x {width} pixels; the limit is {MAX_IMAGE_PIXELS:,}"
        )


def _unreadable(data: bytes, error: Exception) -> CaffeliteError:
    from PIL import Image, UnidentifiedImageError

    if isinstance(error, Image.DecompressionBombError):
        return LimitError(f"the image is past the limit of {MAX_IMAGE_PIXELS:,} pixels")
    reason = "" if isinstance(error, UnidentifiedImageError) else error
    return DataError(mismatch(data, "image", "in a format that is read", reason))


def _open_and_decode(data: bytes, grey: bool, full_range: bool) -> tuple[NDArray[Any], str, bytes]:
    """The pixels, the name of the format, and any EXIF block."""
    from PIL import Image

    with Image.open(io.BytesIO(data), formats=FORMATS) as image:
        check_pixel_count(image.height, image.width, "image")
        if grey:
            image.draft("L", None)  # A JPEG then gives its own luma, as it does in OpenCV.
        pixels = _netpbm_pixels(image, full_range) if image.format == "PPM" else _pixels(image)
        return pixels, image.format or "", image.info.get("exif", b"")


def _png_pixels(png: image_metadata.PngRows) -> NDArray[Any]:
    """For a small image, Pillow would take several times as long, most of it to open the file."""
    check_pixel_count(png.height, png.width, "image")
    size = png.height * (1 + png.width * png.channels)
    rows = np.frombuffer(zlib.decompressobj().decompress(png.compressed, size), np.uint8)
    if rows.size < size:
        raise ValueError("image file is truncated")
    planes = np.empty((3 if png.channels > 2 else 1, png.height, png.width), np.uint8)
    unfilter(rows.reshape(png.height, -1), png.channels, planes)
    return planes.transpose(1, 2, 0)


def _pixels(image: ImageFile) -> NDArray[Any]:
    if image.mode.startswith(("I", "F")):  # Pillow's convert() would clip these to 255.
        pixels = np.atleast_3d(np.asarray(image))
        fits = image.mode != "F" and pixels.min() >= 0 and pixels.max() < 2**16
        return pixels.astype(np.uint16 if fits else np.float32)
    if image.mode == "CMYK" and image.format == "JPEG":
        blank = 255 - np.asarray(image).astype(np.uint16)
        black = blank[:, :, 3:]
        return np.asarray(black - ((255 - blank[:, :, :3]) * black >> 8), np.uint8)
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    image.info.pop("transparency", None)  # Alpha is dropped on purpose; Pillow would warn.
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _netpbm_pixels(image: ImageFile, full_range: bool) -> NDArray[Any]:
    """Pillow stretches values so that maxval is white, which would change a map of labels.

    OpenCV stretches only text files of 8 bits, and rounds those down.
    """
    decoder, box, offset, settings = image.tile[0]
    if decoder == "raw" or image.mode == "1" or not isinstance(settings, tuple):
        return _pixels(image)
    mode, maxval = settings
    is_deep = maxval > 255
    if is_deep and full_range:
        return _pixels(image)
    if decoder == "ppm":
        layout = f"{'I' if mode == 'L' else mode};16B" if is_deep else mode
        _set_tile(image, "raw", box, offset, (layout, 0, 1))
        return _pixels(image)
    _set_tile(image, decoder, box, offset, (mode, 65535 if is_deep else 255))
    if is_deep:
        return _pixels(image)
    return np.asarray(_pixels(image).clip(max=maxval).astype(np.uint16) * 255 // maxval, np.uint8)


def _set_tile(image: ImageFile, *fields: Any) -> None:
    """A tile tells Pillow which of its decoders to run. It is a named tuple from Pillow 11 on."""
    make: Any = getattr(image.tile[0], "_make", tuple)
    image.tile = [make(fields)]


def _weighted(pixels: NDArray[Any], weights: tuple[int, int, int]) -> NDArray[Any]:
    red, green, blue = (pixels[:, :, [c]] * np.int32(weights[c]) for c in range(3))
    return np.asarray(red + green + blue, np.int32)


def _grey(pixels: NDArray[Any], image_format: str, gamma: float) -> NDArray[Any]:
    if image_format == "PNG":
        return _libpng_grey(pixels, gamma)
    weights = _OTHER_LUMAS.get(image_format, _LUMA)
    return np.asarray(_weighted(pixels, weights) + 2**14 >> 15, np.uint8)


def _libpng_grey(pixels: NDArray[Any], gamma: float) -> NDArray[Any]:
    """libpng mixes the colours in linear light if the file states its gamma."""
    if abs(gamma - 1) <= _INSIGNIFICANT_GAMMA:
        return np.asarray(_weighted(pixels, _LIBPNG_LUMA) >> 15, np.uint8)
    to_linear, from_linear = (
        np.rint(255 * np.linspace(0, 1, 256) ** power).astype(np.uint8)
        for power in (1 / gamma, gamma)
    )
    mixed = from_linear[_weighted(to_linear[pixels], _LIBPNG_LUMA) + 2**14 >> 15]
    return np.where(np.ptp(pixels, axis=2, keepdims=True) == 0, pixels[:, :, :1], mixed)


def _orientation(exif: bytes) -> int:
    """That one tag alone. ImageOps.exif_transpose writes all tags anew, and fails on a bad one."""
    from PIL import ExifTags, Image

    tags = Image.Exif()
    try:
        tags.load(exif)
        value = tags[ExifTags.Base.Orientation]
        return ord(value[:1]) if isinstance(value, bytes | str) else int(value)  # Of any type.
    except Exception:  # There is no such tag, or no way to it.
        return 1


def _turned(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    swaps, down, across = _TURNS.get(orientation, (False, 1, 1))
    return (pixels.swapaxes(0, 1) if swaps else pixels)[::down, ::across]
