"""Odd but ordinary image files give the very pixels that OpenCV reads from them."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile

import caffelite
from caffelite.errors import DataError
from caffelite.formats.images import decode_image, read_image
from caffelite.proto.caffe_pb2 import Datum
from tests.data.helpers import make_net, take, write_database
from tests.io.test_images import saved

RNG = np.random.default_rng(0)
PICTURE = Image.fromarray(RNG.integers(0, 256, (24, 40, 3), np.uint8))
JPEG, PNG = saved(PICTURE, "JPEG"), saved(PICTURE)
PROGRESSIVE = saved(PICTURE, "JPEG", progressive=True)


def with_segment(number, content):
    return JPEG[:2] + struct.pack(">BBH", 255, 0xE0 + number, len(content) + 2) + content + JPEG[2:]


def exif(*tags):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(tags)) + entries + bytes(4)


def orientation(value, tag_type=3):
    return 0x112, tag_type, 1, bytes([value])


def with_chunk(name, content, at, checksum_error=0):
    checksum = struct.pack(">I", zlib.crc32(name + content) ^ checksum_error)
    return PNG[:at] + struct.pack(">I", len(content)) + name + content + checksum + PNG[at:]


def netpbm(kind, maxval):
    values = RNG.integers(0, maxval + 1, 6 * 5 * (3 if kind in "36" else 1))
    binary = values.astype("u1" if maxval < 256 else ">u2").tobytes()
    text = " ".join(map(str, values)).encode() + b"\n"
    return f"P{kind}\n# A comment\n6 5\n{maxval}\n".encode() + (binary if kind in "56" else text)


HUGE = zlib.compress(b"a" * 2**21)
CHUNKS = {
    "a huge text": (b"zTXt", b"a\0\0" + HUGE),
    "a huge international text": (b"iTXt", b"a\0\1\0\0\0" + HUGE),
    "a huge profile": (b"iCCP", b"a\0\0" + HUGE),
    "a text of unknown packing": (b"zTXt", b"a\0\7xx"),
    "a text that poses as EXIF": (b"tEXt", b"exif\0zz"),
    "a short resolution": (b"pHYs", b"1"),
    "bad EXIF": (b"eXIf", b"junk"),
    "EXIF": (b"eXIf", exif(orientation(6))[6:]),
    "a gamma": (b"gAMA", struct.pack(">I", 55_000)),
    "sRGB": (b"sRGB", b"\0"),
}
FILES = {
    **{kind: saved(PICTURE, kind) for kind in ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")},
    "CMYK JPEG": saved(Image.frombytes("CMYK", (40, 24), RNG.bytes(3840)), "JPEG"),
    "JPEG without its end": JPEG[:-2],
    "JPEG with half its end": JPEG[:-1],
    "JPEG cut short": JPEG[:-300],
    "progressive JPEG without its end": PROGRESSIVE[:-2],
    "JPEG with stray bytes": JPEG[:20] + b"\0\1\2" + JPEG[20:] + b"more",
    "JPEG with a short profile": with_segment(2, b"ICC_PROFILE\0"),
    "JPEG with a short Adobe segment": with_segment(14, b"Adobe"),
    "JPEG with bad EXIF": with_segment(1, b"Exif\0\0garbage!!!"),
    "JPEG with a mistyped tag": with_segment(1, exif(orientation(6), (0x11A, 2, 3, b"72"))),
    "JPEG with XMP": with_segment(1, b'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="6"/>'),
    **{f"JPEG turned by {n}": with_segment(1, exif(orientation(n))) for n in range(10)},
    **{f"JPEG turned by type {n}": with_segment(1, exif(orientation(6, n))) for n in (1, 2, 4, 7)},
    "PNG with a text's checksum wrong": with_chunk(b"tEXt", b"a\0b", 33, checksum_error=1),
    **{f"PNG with {name}": with_chunk(*chunk, 33) for name, chunk in CHUNKS.items()},
    **{f"PNG that ends in {name}": with_chunk(*chunk, -12) for name, chunk in CHUNKS.items()},
    **{f"P{k} up to {top}": netpbm(k, top) for k in "2356" for top in (1, 20, 254, 255)},
    **{f"P{k} up to {top}": netpbm(k, top) for k in "256" for top in (1000, 65535)},
    "PGM past its maxval": b"P5 4 1 20\n\0\1\x14\xff",
}


@pytest.mark.parametrize("name", FILES)
def test_the_pixels_are_opencvs(name, in_tmp_path):
    Path("image").write_bytes(FILES[name])
    for color in True, False:
        expected = np.atleast_3d(cv2.imread("image", int(color)))
        np.testing.assert_array_equal(read_image("image", color), expected, strict=True)
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


def test_a_jpeg_that_ends_early_is_named_in_a_warning(in_tmp_path, caplog):
    for name, content in ("whole.jpg", JPEG + b"more"), ("short.jpg", JPEG[:-300]):
        Path(name).write_bytes(content)
        read_image(name)
    (message,) = caplog.messages
    assert "Premature end of JPEG file: short.jpg" in message


@pytest.mark.parametrize("content", [JPEG[:300], PNG[:900], FILES["P5 up to 20"][:-1]], ids=len)
def test_what_opencv_refuses_is_refused(content):
    assert cv2.imdecode(np.frombuffer(content, np.uint8), 1) is None
    with pytest.raises(DataError, match="cut short"):
        decode_image(content)


@pytest.mark.parametrize(
    ("transform", "flag"), [("", -1), ("force_color: true", 1), ("force_gray: true", 0)]
)
def test_an_encoded_datum_is_turned_only_if_its_colours_are_forced(transform, flag, in_tmp_path):
    datum = Datum(data=FILES["JPEG turned by 6"], encoded=True)
    write_database([datum.SerializeToString()])
    expected = np.atleast_3d(cv2.imdecode(np.frombuffer(datum.data, np.uint8), flag))
    found = take(make_net("lmdb", 1, transform=transform))[0][0]
    np.testing.assert_array_equal(found, expected.transpose(2, 0, 1))
    assert caffelite.io.datum_to_array(datum).shape == (3, 24, 40)


def png_of(rows, width, colour_type, pieces=1):
    """A file whose rows, each with the number of its filter first, are stored as given."""
    header = struct.pack(">2I5B", width, len(rows), 8, colour_type, 0, 0, 0)
    packed = np.array_split(np.frombuffer(zlib.compress(rows), np.uint8), pieces)
    chunks = [b"IHDR" + header, *(b"IDAT" + piece.tobytes() for piece in packed), b"IEND"]
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return PNG[:8] + b"".join(framed)


@pytest.mark.parametrize("width", [1, 37])
@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_every_filter_of_png_is_undone_as_libpng_does(colour_type, channels, width):
    # Few values, so that Paeth's predictor meets ties.
    rows = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 255]), (40, 1 + width * channels))
    for first in range(5):
        rows[:, 0] = np.arange(first, first + 40) % 5
        content = png_of(rows, width, colour_type, pieces=3)
        expected = cv2.imdecode(np.frombuffer(content, np.uint8), 1)
        np.testing.assert_array_equal(decode_image(content), expected, strict=True)


@pytest.mark.parametrize(("fill", "width", "reason"), [(5, 3, "filter 5"), (0, 4, "truncated")])
def test_a_png_with_damaged_rows_is_refused(fill, width, reason):
    with pytest.raises(DataError, match=reason):
        decode_image(png_of(np.full((2, 4), fill, np.uint8), width, 0))
