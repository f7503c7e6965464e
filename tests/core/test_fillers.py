import math

import numpy as np
import pytest

import caffelite
from caffelite.core.fillers import fill, make_param
from caffelite.errors import DefinitionError
from caffelite.proto.caffe_pb2 import FillerParameter

SHAPE = (40, 20, 5, 5)  # Fan in 500, fan out 1000.


def filled(shape=SHAPE, dtype=np.float32, seed=1, **settings):
    caffelite.set_random_seed(seed)
    layer = caffelite.Layer()
    layer.dtype = np.dtype(dtype)
    blob = make_param(layer, shape, FillerParameter(**settings))
    assert (layer.blobs, blob.shape, blob.dtype) == ([blob], shape, dtype)
    return blob.data


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("settings", "mean", "std", "reach"),
    [
        ({"type": "uniform", "min": -1, "max": 5}, 2, math.sqrt(3), 3),
        ({"type": "gaussian", "mean": 3, "std": 0.5}, 3, 0.5, math.inf),
        ({"type": "xavier"}, 0, 500**-0.5, math.sqrt(3 / 500)),
        ({"type": "xavier", "variance_norm": "FAN_OUT"}, 0, 1000**-0.5, math.sqrt(3 / 1000)),
        ({"type": "msra"}, 0, 250**-0.5, math.inf),
        ({"type": "msra", "variance_norm": "AVERAGE"}, 0, 375**-0.5, math.inf),
    ],
    ids=str,
)
def test_distributions(settings, mean, std, reach, dtype):
    values = filled(dtype=dtype, **settings)
    # Four standard errors over 20,000 values.
    assert values.mean() == pytest.approx(mean, abs=0.03 * std)
    assert values.std() == pytest.approx(std, rel=0.02)
    assert abs(values - mean).max() <= np.float32(reach)


def test_sparse_keeps_that_many_weights_per_input():
    kept = np.count_nonzero(filled(type="gaussian", sparse=10), axis=0)
    assert kept.mean() == pytest.approx(10, abs=0.5)


def test_positive_unitball_rows_sum_to_one():
    values = filled(type="positive_unitball")
    assert values.min() > 0
    np.testing.assert_allclose(values.sum(axis=(1, 2, 3)), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "tent", [[1], [1 / 2, 1 / 2], [1 / 2, 1, 1 / 2], np.array([1, 3, 5, 5, 3, 1]) / 6], ids=len
)
def test_bilinear_is_centred_at_every_size(tent):
    values = filled((2, 1, len(tent), len(tent)), type="bilinear")
    np.testing.assert_allclose(values[1, 0], np.outer(tent, tent), rtol=1e-6)


@pytest.mark.parametrize("shape", [(), (3,), (0, 2), (2, 2, 2, 2, 2)], ids=str)
@pytest.mark.parametrize("kind", ["xavier", "msra", "positive_unitball", "gaussian"])
def test_any_rank(kind, shape):
    assert np.isfinite(filled(shape, type=kind)).all()


def test_the_seed_decides_the_values():
    assert (filled(type="gaussian") == filled(type="gaussian")).all()
    assert (filled(type="gaussian") != filled(type="gaussian", seed=2)).any()


def test_zeros_take_no_memory_but_do_replace_values():
    layer = caffelite.Layer()
    assert make_param(layer, (10**9,), None).data_storage.allocated_bytes == 0
    blob = make_param(layer, (2,), None, default=0.25)
    assert blob.data.tolist() == [0.25, 0.25]
    fill(blob, FillerParameter(), layer.random_stream)
    assert blob.data.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"type": "gausian"}, 'mean "gaussian"'),
        ({"type": "xavier", "sparse": 2}, "not for xavier"),
        ({"type": "gaussian", "sparse": 41}, "0 to 40"),
        ({"type": "gaussian", "std": -1}, "negative: -1"),
        ({"type": "uniform", "min": 2}, "min 2 is above its max 1"),
        ({"type": "bilinear", "shape": (1, 1, 2, 3)}, "square"),
    ],
)
def test_refused(settings, words):
    with pytest.raises(DefinitionError, match=words):
        filled(**settings)
