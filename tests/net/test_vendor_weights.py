"""Weights as NVCaffe, DIGITS, OpenCV and the video forks store them."""

import numpy as np
import pytest

import caffelite
from caffelite.errors import ShapeError
from caffelite.proto.arrays import array_to_blob
from caffelite.proto.caffe_pb2 import NetParameter
from tests.small_nets import inputs, layer

MEAN, VARIANCE, SCALE, BIAS = np.array([[1, -2], [4, 0.25], [3, -1], [0.5, 7]])
X = np.arange(12.0).reshape(3, 2, 1, 2)
NORMALIZED = (X - MEAN[:, None, None]) / np.sqrt(VARIANCE)[:, None, None]
SCALED = NORMALIZED * SCALE[:, None, None] + BIAS[:, None, None]


def run(type, settings, *arrays, encode=array_to_blob):
    blobs = [encode(np.array(array, float)) for array in arrays]
    weights = NetParameter(layer=[{"name": "y", "blobs": blobs}]).SerializeToString()
    net = caffelite.Net(inputs(x=X.shape) + layer(type, "x", "y", settings), weights=weights)
    return net.forward(x=X)["y"]


def half(array):
    raw = array.astype("<f2").tobytes()
    return {"shape": {"dim": array.shape}, "raw_data_type": "FLOAT16", "raw_data": raw}


@pytest.mark.parametrize("unused", [0, 1, 9])
def test_scale_bias_in_half_precision(unused):
    settings = "batch_norm_param { scale_bias: true eps: 0 engine: CUDNN }"
    y = run("BatchNorm", settings, MEAN, VARIANCE, [unused], SCALE, BIAS, encode=half)
    np.testing.assert_allclose(y, SCALED, atol=1e-6)


def test_digits_has_the_scale_first():
    arrays = [np.reshape(values, (1, -1, 1, 1)) for values in (SCALE, BIAS, MEAN, VARIANCE, 5)]
    y = run("BatchNorm", "batch_norm_param { scale_filler { value: 1 } eps: 0 }", *arrays)
    np.testing.assert_allclose(y, SCALED, atol=1e-6)


def test_a_third_blob_of_0_means_plain_statistics_unless_they_are_0_too():
    y = run("BatchNorm", "batch_norm_param { eps: 0 }", MEAN, VARIANCE, [0])
    np.testing.assert_allclose(y, NORMALIZED, atol=1e-6)
    untrained = run("BatchNorm", "batch_norm_param { eps: 0.25 }", [0, 0], [0, 0], [0])
    np.testing.assert_allclose(untrained, 2 * X)


def test_bn_takes_its_vectors_with_two_axes_but_no_other_size():
    rows = [values[None] for values in (SCALE, BIAS, MEAN, VARIANCE)]
    np.testing.assert_allclose(run("BN", "bn_param { eps: 0 }", *rows), SCALED, atol=1e-6)
    with pytest.raises(ShapeError, match=r"blob 3 has shape \(1, 3\)"):
        run("BN", "", *rows[:3], [[1, 2, 3]])


def test_flownets_mean_image_may_have_any_size():
    settings = "augmentation_param { recompute_mean: 1 mean_per_pixel: false }"
    arrays = [[[[9]]]], np.ones((1, 2, 5, 5)), MEAN.reshape(1, 2, 1, 1)
    np.testing.assert_array_equal(
        run("DataAugmentation", settings, *arrays), X - MEAN[:, None, None]
    )


def test_scale_bias_keeps_moving_averages_from_the_first_batch_on():
    settings = "batch_norm_param { scale_bias: true moving_average_fraction: 0.75 }"
    net = caffelite.Net(inputs(x=X.shape) + layer("BatchNorm", "x", "y", settings), caffelite.TRAIN)
    net.forward(x=X)
    net.forward(x=X + 4)
    mean, variance, _, scale, bias = (blob.data for blob in net.params["y"])
    np.testing.assert_allclose(mean, X.mean((0, 2, 3)) + 1)
    np.testing.assert_allclose(variance, X.var((0, 2, 3)), rtol=1e-6)
    assert (scale.tolist(), bias.tolist()) == ([1, 1], [0, 0])
