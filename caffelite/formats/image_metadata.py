"""Sets the metadata of a JPEG or PNG file aside, so that no fault in it costs the pixels.

libjpeg and libpng skip what they cannot parse, but Pillow refuses the file. Its one switch for
that, LOAD_TRUNCATED_IMAGES, is no help: it holds for all threads of the user's process, covers
only some faults, and makes a PNG that is cut short pass for whole.
"""

from __future__ import annotations

import struct
import zlib
from typing import NamedTuple

_PNG_START, _JPEG_START, _JPEG_END = b"\x89PNG\r\n\x1a\n", b"\xff\xd8", b"\xff\xd9"
_START_OF_SCAN, _APP0, _APP15 = 0xDA, 0xE0, 0xEF
_COLOUR_SEGMENTS = {b"JFIF\0": 14, b"Adobe": 12}  # They name the colour space, if this long.
_EXIF_START = b"Exif\0\0"
_SRGB_GAMMA = 0.45455
_PNG_HEADER = struct.Struct(">8x2I2B3sI")  # Width, height, bits, colour type, methods, checksum.
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # By colour type; 3 has a palette.


class PngRows(NamedTuple):
    """All that is needed to decode a PNG of 8 bits, with no palette and no interlacing."""

    channels: int  # With alpha, 2 or 4.
    width: int
    height: int
    compressed: bytes


class Parts(NamedTuple):
    bare: bytes  # A file of the same format, with only what the pixels need.
    exif: bytes = b""
    gamma: float = 1.0
    ends_early: bool = False  # A JPEG without its end marker, which `bare` has been given.
    rows: PngRows | None = None


def split(data: bytes) -> Parts:
    """A file of another format stays whole."""
    if data.startswith(_PNG_START):
        return _split_png(data)
    return _split_jpeg(data) if data.startswith(_JPEG_START) else Parts(data)


def _split_png(data: bytes) -> Parts:
    """A chunk is a size, a name, content and a checksum. A small first letter makes it optional."""
    kept, optional, start = [_PNG_START], {}, len(_PNG_START)
    has_pixels = False
    while start + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, start)
        chunk, start = data[start : start + size + 12], start + size + 12
        has_pixels = has_pixels or name == b"IDAT"
        if not name[:1].islower():
            kept.append(chunk)
        elif name == b"eXIf" or not has_pixels:
            optional[name] = chunk[8:-4]
        if name == b"IEND":
            break
    stated = int.from_bytes(optional.get(b"gAMA", b"")[:4], "big") / 100_000
    gamma = _SRGB_GAMMA if optional.get(b"sRGB") else stated or 1.0
    return Parts(b"".join(kept), optional.get(b"eXIf", b""), gamma, rows=_png_rows(kept[1:]))


def _png_rows(chunks: list[bytes]) -> PngRows | None:
    names = [chunk[4:8] for chunk in chunks]
    usual = [b"IHDR", *[b"IDAT"] * (len(chunks) - 2), b"IEND"]
    if names != usual or len(chunks[0]) != _PNG_HEADER.size:
        return None
    width, height, bits, colour, methods, checksum = _PNG_HEADER.unpack(chunks[0])
    is_sound = checksum == zlib.crc32(chunks[0][4:-4]) and width > 0 and height > 0
    if not (is_sound and bits == 8 and colour in _PNG_CHANNELS and not any(methods)):
        return None
    compressed = b"".join([chunk[8:-4] for chunk in chunks[1:-1]])
    return PngRows(_PNG_CHANNELS[colour], width, height, compressed)


def _split_jpeg(data: bytes) -> Parts:
    """Up to the first scan, a segment is 0xFF, a marker, a size that counts itself, and content."""
    kept, exif, start = [_JPEG_START], b"", len(_JPEG_START)
    while start + 4 <= len(data):
        lead, marker, size = struct.unpack_from(">BBH", data, start)
        if lead != 0xFF or marker in (0xFF, _START_OF_SCAN):
            break  # Padding and stray bytes are left to Pillow.
        segment, start = data[start : start + size + 2], start + size + 2
        content = segment[4:]
        if not _APP0 <= marker <= _APP15 or len(content) >= _COLOUR_SEGMENTS.get(content[:5], size):
            kept.append(segment)
        elif content.startswith(_EXIF_START):
            exif = exif or content
    # libjpeg does the same at the end of a file, and makes grey whatever rows are missing.
    ends_early = data.rfind(_JPEG_END, start) < 0
    return Parts(b"".join([*kept, data[start:], _JPEG_END * ends_early]), exif, 1.0, ends_early)
