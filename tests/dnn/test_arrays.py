"""blobFromImage and NMSBoxes against OpenCV's."""

import cv2
import numpy as np
import pytest

from caffelite import dnn
from caffelite.errors import ShapeError, UsageError


def image(shape, dtype=np.uint8):
    return np.random.default_rng(shape).uniform(0, 255, shape).astype(dtype)


def assert_same(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    # Resizing floats may round in another order: a few units in the last place of 255.
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    "shape", [(23, 37, 3), (40, 28, 3), (23, 37), (9, 5, 1), (23, 37, 4)], ids=str
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": (0, 0), "mean": 127.5},
        {"scalefactor": 1 / 255, "size": (14, 20), "mean": (104, 117, 123)},
        {"size": (50, 31), "mean": (1, 2, 3, 4), "swapRB": True},
        {"size": (16, 16), "crop": True},
        {"size": (45, 70), "crop": True, "mean": [5, 6], "scalefactor": 2},
    ],
    ids=str,
)
def test_blob_from_image(shape, dtype, options):
    pixels = image(shape, dtype)
    assert_same(dnn.blobFromImage(pixels, **options), cv2.dnn.blobFromImage(pixels, **options))
    np.testing.assert_array_equal(pixels, image(shape, dtype))


@pytest.mark.parametrize("arguments", [(), (0.5, (8, 6), (1, 2, 3), True, True)], ids=str)
def test_blob_from_images_of_several_sizes(arguments):
    images = [image((12, 10, 3)), image((7, 19, 3))]
    assert_same(dnn.blobFromImages(images, *arguments), cv2.dnn.blobFromImages(images, *arguments))


def test_resized_bytes_are_opencvs_exactly():
    generator = np.random.default_rng(0)
    for height, width, *size in generator.integers(1, 90, (60, 4)).tolist():
        pixels = image((height, width, 3))
        for crop in (False, True):
            ours, theirs = (m.blobFromImage(pixels, 1, size, crop=crop) for m in (dnn, cv2.dnn))
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("convert", [cv2.UMat, np.float64, lambda a: a[2:9, 1:5], np.flip])
def test_other_kinds_of_image(convert):
    pixels = convert(image((12, 10, 3)))
    assert_same(dnn.blobFromImage(pixels), cv2.dnn.blobFromImage(pixels))


@pytest.mark.parametrize("channels", [1, 3])
def test_images_from_blob(channels):
    blob = image((2, channels, 4, 5), np.float32)
    for ours, theirs in zip(dnn.imagesFromBlob(blob), cv2.dnn.imagesFromBlob(blob), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_bytes_stay_bytes_on_request():
    pixels, options = image((6, 7, 3)), {"size": (4, 3), "ddepth": cv2.CV_8U}
    assert_same(dnn.blobFromImage(pixels, **options), cv2.dnn.blobFromImage(pixels, **options))


@pytest.mark.parametrize(
    ("pixels", "options", "error", "message"),
    [
        (None, {}, UsageError, "cv2.imread"),
        ("photo.jpg", {}, UsageError, "real numbers"),
        (np.zeros((0, 4, 3)), {}, ShapeError, r"\(0, 4, 3\)"),
        (np.zeros((1, 3, 4, 4)), {}, ShapeError, r"\(1, 3, 4, 4\)"),
        (np.zeros((4, 4)), {"size": (3, -1)}, UsageError, "width, height"),
        (np.zeros((4, 4)), {"mean": np.ones((4, 4))}, ShapeError, "up to 4 numbers"),
        (np.zeros((4, 4)), {"ddepth": 6}, UsageError, "ddepth"),
        (np.zeros((4, 4), np.uint8), {"ddepth": 0, "mean": 1}, UsageError, "CV_8U"),
    ],
    ids=range(8),
)
def test_bad_images_and_settings(pixels, options, error, message):
    with pytest.raises(error, match=message):
        dnn.blobFromImage(pixels, **options)


@pytest.mark.parametrize(
    "settings", [(0.2, 0.3), (0, 0.8, 0.9), (0.1, 0.5, 1, 7), (2, 0.5)], ids=str
)
def test_nms_boxes(settings):
    generator = np.random.default_rng(0)
    boxes, scores = generator.uniform(5, 40, (60, 4)).tolist(), generator.random(60).tolist()
    ours, theirs = (module.NMSBoxes(boxes, scores, *settings) for module in (dnn, cv2.dnn))
    assert type(ours) is type(theirs)
    np.testing.assert_array_equal(ours, theirs, strict=True)
    assert dnn.NMSBoxes([], [], *settings) == ()

    classes = generator.integers(0, 3, 60).tolist()
    ours, theirs = (m.NMSBoxesBatched(boxes, scores, classes, *settings) for m in (dnn, cv2.dnn))
    np.testing.assert_array_equal(ours, theirs, strict=True)
    assert dnn.NMSBoxesBatched([], [], [], *settings) == ()


def test_constants_are_opencvs():
    for name in dnn.__all__:
        assert not name.startswith("DNN_") or getattr(dnn, name) == getattr(cv2.dnn, name)
