"""The net copies its input, so a prediction shows exactly what the net was given."""

import numpy as np
import pytest
from PIL import Image

from caffelite import Classifier, Detector
from caffelite.errors import ShapeError, UsageError
from caffelite.proto.caffe_pb2 import NetParameter

NET = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [3, 3, 8, 8] } } }
layer { name: "copy" type: "ReLU" bottom: "data" top: "copy" relu_param { negative_slope: 1 } }
"""
WEIGHTS = NetParameter(layer=[{"name": "copy"}]).SerializeToString()
IMAGE = np.dstack([*np.mgrid[:20, :30], np.full((20, 30), 50)]).astype(np.float32)
SETTINGS = {"mean": np.array([100, 200, 300]), "raw_scale": 2, "channel_swap": (2, 1, 0)}


def test_the_centre_crop_is_preprocessed():
    net = Classifier(NET, WEIGHTS, image_dims=(11, 13), input_scale=0.5, **SETTINGS)
    images = [IMAGE[i : i + 11, :13] for i in range(4)]
    expected = [(2 * image[1:9, 2:10, ::-1] - [100, 200, 300]) / 2 for image in images]
    predictions = net.predict(images, oversample=False)
    np.testing.assert_array_equal(predictions, np.transpose(expected, (0, 3, 1, 2)))


def test_oversampling_averages_ten_crops():
    predictions = Classifier(NET, WEIGHTS, (11, 13)).predict([IMAGE[:11, :13]] * 2)
    assert predictions.shape == (2, 192)
    rows, columns, _ = predictions[1].reshape(3, 8, 8)
    np.testing.assert_allclose(rows[:, 0], np.arange(8) + np.mean([0, 0, 3, 3, 1]), rtol=1e-6)
    np.testing.assert_allclose(columns, 3.5 + np.mean([0, 5, 0, 5, 2]), rtol=1e-6)


def test_classifier_mistakes():
    net = Classifier(NET, WEIGHTS)
    with pytest.raises(ShapeError, match="color=True"):
        net.predict([IMAGE[:, :, :1]])
    with pytest.raises(UsageError, match="no images"):
        net.predict([])
    with pytest.raises(ShapeError, match="one input of four axes"):
        Classifier(NET.replace("3, 3, 8, 8", "3, 8"), WEIGHTS)


def test_detect_windows(tmp_path):
    path, windows = tmp_path / "a.png", [(1, 2, 9, 10), (12, 20, 20, 28)]
    Image.fromarray(IMAGE.astype(np.uint8)).save(path)
    net = Detector(NET, WEIGHTS, raw_scale=255)
    for found, (top, left, bottom, right) in zip(
        net.detect_windows([(path, windows)]), windows, strict=True
    ):
        assert (found["filename"], found["window"]) == (path, (top, left, bottom, right))
        expected = IMAGE[top:bottom, left:right].transpose(2, 0, 1)
        np.testing.assert_allclose(found["prediction"], expected, rtol=1e-6)
    with pytest.raises(ShapeError, match="holds no pixel"):
        net.crop(IMAGE, (25, 0, 30, 5))


@pytest.mark.parametrize(
    ("window", "rows", "columns"),
    [
        ((5, 10, 12, 19), [1.607, 3.5, 13.5, 15.393], [5.898, 8.25, 20.75, 23.102]),
        ((0, 0, 7, 7), [150, 150, 8.5, 10.393], [100, 100, 8.5, 10.393]),
        ((8, 20, 19, 29), [3.127, 6, 150, 150], [15.898, 18.25, 100, 100]),
    ],
)
def test_context_is_pycaffes_and_the_mean_fills_what_is_outside(window, rows, columns):
    crop = Detector(NET, WEIGHTS, context_pad=2, **SETTINGS).crop(IMAGE, window)
    np.testing.assert_allclose(crop[[0, 1, 6, 7], 4, 0], rows, atol=1e-3)
    np.testing.assert_allclose(crop[4, [0, 1, 6, 7], 1], columns, atol=1e-3)
