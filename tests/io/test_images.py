import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from caffelite.errors import DataError, FileError, LimitError, ShapeError
from caffelite.formats import images
from caffelite.io import load_image

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = RGB[:, :, 0]


def saved(image, image_format="PNG", **options):
    content = io.BytesIO()
    image.save(content, image_format, **options)
    return content.getvalue()


def palette_image():
    image = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6))
    image.putpalette(RGB.tobytes())
    return saved(image, transparency=bytes(range(24)))


def sideways_image():
    exif = Image.Exif()
    exif[0x0112] = 6  # "Turn it clockwise to view it."
    return saved(Image.fromarray(np.rot90(RGB)), exif=exif)


FORMS = {
    "RGB": (saved(Image.fromarray(RGB)), RGB),
    "RGBA": (saved(Image.fromarray(np.dstack([RGB, GREY]))), RGB),
    "palette": (palette_image(), RGB),
    "CMYK": (saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    "EXIF": (sideways_image(), RGB),
    "grey": (saved(Image.fromarray(GREY)), GREY),
    "grey with alpha": (saved(Image.fromarray(RGB[:, :, :2].copy())), GREY),
    "16-bit": (saved(Image.fromarray(GREY.astype(np.uint16) * 257)), GREY),
    "1-bit": (saved(Image.fromarray(GREY > 99)), (GREY > 99) * 255),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels_in_both_readers(form):
    content, expected = FORMS[form]
    rgb = np.broadcast_to(np.atleast_3d(expected), RGB.shape)
    np.testing.assert_array_equal(images.decode_image(content), rgb[:, :, ::-1])
    assert images.decode_image(content, color=None).shape[2] == np.atleast_3d(expected).shape[2]
    loaded = load_image(io.BytesIO(content))
    assert loaded.dtype == np.float32
    np.testing.assert_allclose(loaded, rgb / 255, rtol=1e-6)


def test_load_image_takes_a_buffer_that_was_just_written_or_one_that_stands_at_an_image():
    content, expected = FORMS["RGB"][0], RGB / np.float32(255)
    for before, position in (b"", len(content)), (b"", 20), (b"a header", 8):
        buffer = io.BytesIO(before + content)
        buffer.seek(position)
        np.testing.assert_array_equal(load_image(buffer), expected)


def test_load_image_keeps_the_labels_of_a_pgm_but_gives_a_deep_one_the_full_range():
    assert (load_image(io.BytesIO(b"P5 2 1 20 \3\x14"), False).ravel() * 255).tolist() == [3, 20]
    assert load_image(io.BytesIO(b"P5 2 1 4095 \0\0\x0f\xff"), False).ravel().tolist() == [0, 1]


def test_load_image_weighs_colours_as_pycaffe_does():
    content = saved(Image.new("RGB", (1, 1), (3, 7, 50)))
    np.testing.assert_allclose(load_image(io.BytesIO(content), False) * 255, [[[9.25]]], atol=1e-3)


@pytest.mark.parametrize("seed", range(30))
def test_resizing_agrees_with_opencv(seed):
    rng = np.random.default_rng(seed)
    old_height, old_width, height, width = map(int, rng.integers(1, 70, 4))
    if seed < 3:  # OpenCV takes another route when halving.
        old_height, old_width = 2 * height, 2 * width
    image = rng.integers(0, 256, (old_height, old_width, *[(), (3,), (4,)][seed % 3]), np.uint8)
    resized = images.resize(image, height, width)
    assert resized.dtype == np.uint8
    np.testing.assert_array_equal(resized, cv2.resize(image, (width, height)))
    floats = image.astype(np.float32)
    # Positions are float32, so each is off by up to 70 * 2**-24, in steps of up to 255.
    expected = cv2.resize(floats, (width, height))
    np.testing.assert_allclose(images.resize(floats, height, width), expected, atol=3e-3)


def test_bad_images(in_tmp_path):
    with pytest.raises(FileError, match=r"^a\.png: .*no such file"):
        images.read_image("a.png")
    for content, cause in [(FORMS["RGB"][0][:60], "cut short"), (b"<html>", "web page")]:
        (in_tmp_path / "a.png").write_bytes(content)
        with pytest.raises(DataError, match=rf"^a\.png: .*{cause}"):
            images.read_image("a.png")
    with pytest.raises(ShapeError, match="0 x 3"):
        images.resize(RGB, 0, 3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    content = FORMS["RGB"][0]
    with pytest.raises(LimitError, match="134,217,728"):
        images.decode_image(
            content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
        )
    with pytest.raises(LimitError, match="134,217,728"):
        images.resize(RGB, side, side)


@pytest.mark.parametrize("factor", [0.37, 1.004, 2.3])
def test_resizing_by_a_factor_agrees_with_opencv(factor):
    image = np.random.default_rng(0).integers(0, 256, (41, 59, 3), np.uint8)
    expected = cv2.resize(image, None, fx=factor, fy=factor)
    np.testing.assert_array_equal(images.resize(image, *expected.shape[:2], factor), expected)
