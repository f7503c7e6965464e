"""Making a calibration, its file, and the nets that it fits."""

import json
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite.errors import DataError, FileError, ShapeError, UsageError
from caffelite.narrow.statistics import Statistics
from tests.narrow.nets import CLASSIC, batches_for, error, kernels, output, relu, unit
from tests.net.prototxt import conv, dense, inputs, layer, make_net

pytestmark = pytest.mark.usefixtures("always_narrow", "in_tmp_path")

# Written by the first release that had the format. Every later one must read it.
FIRST_FORMAT = Path(__file__).with_name("format-1.calibration")
TINY = inputs("x", 1, 2, 4, 4) + conv("a", "x", 3, 1) + relu("a") + conv("y", "a", 2, 1)


def tiny_net():
    net = caffelite.Net(TINY, caffelite.TEST)
    for blob in (blob for blobs in net.params.values() for blob in blobs):
        blob.data.flat = (np.arange(blob.count) * 5 % 7 - 2) / 8
    return net


@pytest.fixture
def net(in_tmp_path):
    """With its calibration in the file "c"."""
    net = make_net(CLASSIC)
    net.calibrate(batches_for(net, 2)).save("c")
    return net


def test_a_file_gives_the_same_results_also_as_an_editor_saves_it():
    net = make_net(CLASSIC)
    batches = batches_for(net)
    calibration = net.calibrate(iter(batches))
    net.set_precision("int8", calibration)
    expected = output(net, batches[0])
    calibration.save("c")
    text = json.dumps(json.loads(Path("c").read_text()), indent=4, sort_keys=True)
    Path("edited").write_text(text, "utf-8-sig", newline="\r\n")
    for source in ("c", Path("edited"), caffelite.Calibration.load("c")):
        other = make_net(CLASSIC)
        other.set_precision("int8", source)
        np.testing.assert_array_equal(output(other, batches[0]), expected)


def test_the_first_format_is_still_read():
    net, batch = tiny_net(), {"x": np.linspace(-1, 1, 32).reshape(1, 2, 4, 4)}
    exact = output(net, batch)
    net.set_precision("int8", FIRST_FORMAT)
    assert 0 < error(output(net, batch), exact) < 0.01


def test_calibrating_leaves_the_net_as_it_was():
    net = make_net(CLASSIC)
    before = net.forward()["y"].copy()
    net.calibrate([{"x": np.ones((5, 3, 19, 17))}])
    np.testing.assert_array_equal(net.forward()["y"], before)


def test_a_data_layer_gives_a_count_of_batches_and_the_deploy_net_shares_the_result():
    body = unit("a", "x", 8) + dense("y", "a", 4)
    settings = "memory_data_param { batch_size: 2 channels: 3 height: 5 width: 5 }"
    scores = layer("loss", "SoftmaxWithLoss", "y label") + layer("hits", "Accuracy", "y label")
    net = make_net(layer("data", "MemoryData", "", "x label", settings) + body + scores)
    images = np.random.default_rng(0).normal(size=(8, 3, 5, 5)).astype(np.float32)
    net.set_input_arrays(images, np.arange(8, dtype=np.float32) % 4)
    calibration = net.calibrate(3)
    net.set_precision("int8", calibration)
    found = net.forward(["x", "y"])
    np.testing.assert_array_equal(found["x"], images[6:])  # It has read three batches, no more.
    deploy = make_net(inputs("x", 2, 3, 5, 5) + body)
    deploy.share_with(net)
    exact = output(deploy, {"x": images[6:]})
    deploy.set_precision("int8", calibration)
    np.testing.assert_array_equal(output(deploy, {"x": images[6:]}), found["y"])
    assert 0 < error(found["y"], exact) < 0.05
    with pytest.raises(UsageError, match="takes a number of batches"):
        net.calibrate([{}])


def test_a_cheap_layer_that_does_the_damage_stays_in_float32():
    """It takes the difference of two inputs that are nearly the same."""
    text = inputs("x", 1, 2, 16, 16) + conv("contrast", "x", 2, 1, "bias_term: false")
    net = make_net(text + unit("a", "contrast", 32) + unit("b", "a", 64) + conv("y", "b", 64))
    net.params["contrast"][0].data[..., 0, 0] = [[100, -100], [-50, 50]]
    rng = np.random.default_rng(0)
    batches = [
        {"x": rng.normal(size=(1, 1, 16, 16)) + rng.normal(0, 0.01, (1, 2, 16, 16))}
        for _ in range(3)
    ]
    exact, calibration = output(net, batches[0]), net.calibrate(batches)
    assert calibration.float32_layers == ["contrast"]
    net.set_precision("int8", calibration)
    assert error(output(net, batches[0]), exact) < 0.05
    assert [kernels(net)[name] for name in ("contrast", "a")] == ["direct", "int8 direct"]


def test_a_rare_outlier_is_clipped_and_a_quiet_channel_gets_finer_steps():
    values = np.abs(np.random.default_rng(0).normal(size=(1, 2, 1_000_000))).astype(np.float32)
    values[0, 1] /= 100
    values[0, 0, 0] = 12
    statistics = Statistics(2)
    assert statistics.add(values)
    low, high, mean = statistics.range(independence=0.5)
    assert not low.any()
    assert 4 < high[0] < 11.9
    assert 0.05 < high[1] < 1
    np.testing.assert_allclose(mean, [0.798, 0.00798], rtol=0.01)


def test_a_blob_of_zeros_can_be_calibrated():
    net, batch = tiny_net(), {"x": np.zeros((1, 2, 4, 4))}
    exact = output(net, batch)
    net.set_precision("int8", net.calibrate(batch))
    np.testing.assert_allclose(output(net, batch), exact, atol=0.01)


@pytest.mark.parametrize(
    ("third", "kind", "message"),
    [
        ({"x": np.full((1, 2, 4, 4), np.nan)}, DataError, '"x" has a NaN'),
        ({"x": np.full((1, 2, 4, 4), -np.inf)}, DataError, '"x" has an infinity'),
        ({"x": np.ones((2, 4, 4))}, ShapeError, r"has shape \(2, 4, 4\)"),
        ({"x": np.ones((1, 3, 4, 4))}, ShapeError, "with 2 channels"),
        ({"data": 1}, UsageError, r"each of \['x'\], but got \['data'\]"),
        (np.ones((1, 2, 4, 4)), UsageError, "but got ndarray"),
    ],
)
def test_a_bad_batch_is_named(third, kind, message):
    net = tiny_net()
    with pytest.raises(kind, match=rf"in batch 2 \(counting from 0\), .*{message}"):
        net.calibrate([*batches_for(net, 2), third])
    assert net.forward()["y"].shape == (1, 2, 4, 4)


@pytest.mark.parametrize(
    ("batches", "message"), [([], "got none"), (10, "takes batches such as"), (None, "NoneType")]
)
def test_batches_must_be_some(batches, message):
    with pytest.raises(UsageError, match=message):
        tiny_net().calibrate(batches)


@pytest.mark.usefixtures("net")
@pytest.mark.parametrize(
    ("text", "seed", "message"),
    [
        (CLASSIC, 1, 'c: the calibration is for other weights: those of layer "a"'),
        (CLASSIC.replace('name: "b"', 'name: "z"'), 0, 'another net: it has no layer "z"'),
        (CLASSIC.replace("MAX", "AVE"), 0, 'another net: layer "b", or a layer before it'),
    ],
    ids=["weights", "name", "structure"],
)
def test_another_model_is_refused(text, seed, message):
    other = make_net(text, seed=seed)
    exact = other.forward()["y"].copy()
    with pytest.raises(UsageError, match=message):
        other.set_precision("int8", "c")
    np.testing.assert_array_equal(other.forward()["y"], exact)


def test_weights_that_change_later_are_refused_until_they_are_back(net):
    net.set_precision("int8", "c")
    before, weights = net.forward()["y"].copy(), net.params["b_scale"][1].data.copy()
    net.params["b_scale"][1].data[0] += 1
    for _ in range(2):
        with pytest.raises(UsageError, match='other weights: those of layer "b_scale"'):
            net.forward()
    net.params["b_scale"][1].data[...] = weights
    np.testing.assert_array_equal(net.forward()["y"], before)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "has format 2, but this release reads only up to 1"),
        ('"version": 1', '"version": "1"', "version must be a whole number from 1 up, not '1'"),
        ('"version": 1', '"version": 0', "version must be a whole number"),
        ('"blobs": {', '"blobs": [], "old": {', '"blobs" an object'),
        ('"low":0.0', '"low":"n/a"', 'blob ".+" needs numbers for "low"'),
        ("\n }\n}", "", "cut short or damaged"),
        ('"weights"', '"wait"', "lacks a field 'weights'"),
        ("false", '"no"', 'layer "a" needs three texts, and true or false'),
        ('"low":0.0', '"low":NaN', "needs finite numbers"),
        ('"low":0.0', '"low":1', "with low <= 0 <= high"),
        ('"low":0.0', '"low":[0,0]', "differ in length"),
        ("caffelite", "other", "calibration file"),
    ],
)
def test_a_bad_file_is_refused(net, old, new, message):
    Path("c").write_text(Path("c").read_text().replace(old, new, 1))
    with pytest.raises(FileError, match=f"^c: .*{message}"):
        net.set_precision("int8", "c")


@pytest.mark.parametrize("blobs", [{}, {"x": {"low": [-1] * 5, "high": 1, "mean": 0}}])
def test_a_layer_without_a_fitting_range_stays_in_float32_and_says_so(blobs, caplog):
    Path("c").write_text(json.dumps(json.loads(FIRST_FORMAT.read_text()) | {"blobs": blobs}))
    net = tiny_net()
    net.set_precision("int8", "c")
    assert 'layer "a" stays in float32: the calibration has no range' in caplog.text
    assert kernels(net)["a"] == "direct"


@pytest.mark.parametrize("size", [1e-42, 1e38])
def test_extreme_values_give_a_file_that_can_be_used(size):
    net, batch = tiny_net(), {"x": np.full((1, 2, 4, 4), size)}
    exact = output(net, batch)
    net.calibrate(batch).save("c")
    net.set_precision("int8", "c")
    np.testing.assert_allclose(output(net, batch), exact, rtol=0.05)


def test_a_caffemodel_is_no_calibration(net):
    net.save("weights")
    with pytest.raises(FileError, match="caffemodel"):
        net.set_precision("int8", "weights")
