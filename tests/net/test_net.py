"""pycaffe's Net, as scripts use it."""

import logging
import pickle
import threading

import numpy as np
import pytest

import caffelite
from caffelite.errors import DataError, ShapeError, UsageError
from tests.net.prototxt import assert_same_values, dense, inputs, layer, make_net

TEXT = (
    'name: "tiny" force_backward: true\n'
    + inputs("data", 2, 3)
    + dense("fc", "data", 4)
    + layer("relu", "ReLU", "fc", "fc")
    + dense("out", "fc", 2)
)


def predict(net, x):
    (w1, b1), (w2, b2) = ([blob.data for blob in blobs] for blobs in net.params.values())
    return np.maximum(x @ w1.T + b1, 0) @ w2.T + b2


def rows(count):
    return np.random.default_rng(3).normal(size=(count, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_forward_takes_any_real_array_and_keeps_the_nets_dtype(dtype):
    net, x = make_net(TEXT, dtype=dtype), np.arange(6).reshape(3, 2).T
    y = net.forward(data=x)["out"]
    assert y.dtype == net.params["fc"][0].data.dtype == dtype
    assert_same_values(y, predict(net, x))


def test_every_way_to_construct_a_net_loads_the_weights(tmp_path):
    original, definition, weights = make_net(TEXT), tmp_path / "a.prototxt", tmp_path / "a.model"
    definition.write_text(TEXT)
    original.save(weights)
    original.save_hdf5(tmp_path / "a.h5")
    for net in (
        caffelite.Net(definition, weights, caffelite.TEST),
        caffelite.Net(str(definition), str(weights)),
        caffelite.Net(definition, weights, phase=caffelite.TRAIN),
        caffelite.Net(definition, caffelite.TEST, 0, [], tmp_path / "a.h5"),
        caffelite.Net(TEXT, caffelite.TEST, weights=weights.read_bytes()),
        caffelite.Net(network_file=TEXT.encode(), phase=np.int32(1), weights=weights),
    ):
        np.testing.assert_array_equal(net.params["out"][0].data, original.params["out"][0].data)


def test_partial_passes_return_the_blobs_at_their_end():
    net = make_net(TEXT)
    net.params["fc"][1].data[0] = -9
    assert (net.forward(end="fc")["fc"] < 0).any()
    net.blobs["fc"].data[...] = 0
    out = net.forward(start="out", blobs=["data"])
    assert list(out) == ["out", "data"]
    assert_same_values(out["out"][0], net.params["out"][1].data)
    gradient = net.backward(end="out", out=np.ones((2, 2)))
    assert_same_values(gradient["fc"][0], net.params["out"][0].data.sum(axis=0))


def test_results_are_live_views():
    net = make_net(TEXT)
    first = net.forward()["out"]
    net.forward(data=rows(2))
    assert_same_values(first, predict(net, rows(2)))


def test_parameter_diffs_add_up_until_cleared():
    net = make_net(TEXT)
    diff = net.params["out"][1].diff
    net.forward()
    for expected in (2, 4):
        net.backward(out=np.ones((2, 2)))
        np.testing.assert_array_equal(diff, expected)
    net.clear_param_diffs()
    np.testing.assert_array_equal(diff, 0)


def test_forward_all_pads_and_trims():
    net = make_net(TEXT)
    out = net.forward_all(blobs=["fc"], data=rows(5))
    assert out["fc"].shape == (5, 4)
    assert_same_values(out["out"], predict(net, rows(5)))


def test_forward_backward_all():
    net = make_net(TEXT)
    values, diffs = net.forward_backward_all(data=rows(3), out=np.ones((3, 2)))
    numeric = (predict(net, rows(3) + np.array([1e-5, 0, 0])) - predict(net, rows(3))) / 1e-5
    assert_same_values(values["out"], predict(net, rows(3)))
    assert_same_values(diffs["data"][:, 0], numeric.sum(axis=1))


def test_share_with_aliases_weights():
    net, other = make_net(TEXT), make_net(TEXT, seed=1)
    net.forward()
    net.share_with(other)
    other.params["fc"][0].data[...] *= 2
    assert_same_values(net.forward(data=rows(2))["out"], predict(other, rows(2)))


def test_share_with_warns_once_if_no_name_matches(caplog):
    net, other = make_net(TEXT), make_net(inputs("data", 2, 3) + dense("other", "data", 4))
    for _ in range(2):
        net.share_with(other)
    assert caplog.text.count("shares nothing") == 1


def test_callbacks_see_each_layer_unfused():
    net, seen = make_net(TEXT), []
    net.params["fc"][1].data[0] = -9
    net.before_forward(lambda index: seen.append(f"<{index}"))
    net.after_forward(lambda index: seen.append(bool((net.blobs["fc"].data < 0).any())))
    net.before_backward(seen.append)
    net.after_backward(seen.append)
    net.forward()
    net.backward()
    assert seen == ["<0", False, "<1", True, "<2", False, "<3", False, 3, 3, 2, 2, 1, 1, 0, 0]


def test_debug_info_logs_mean_magnitudes(caplog):
    net = make_net("debug_info: true\n" + TEXT)
    with caplog.at_level(logging.INFO, "caffelite"):
        net.forward(data=np.full((2, 3), -0.5))
        net.backward(out=np.ones((2, 2)))
    assert "[Forward] Layer data, top blob data data: 0.5" in caplog.text
    assert "[Backward] Layer out, param blob 1 diff: 2" in caplog.text
    assert "All net params (data, diff): L1 norm" in caplog.text


def test_private_names_that_scripts_use():
    net = make_net(TEXT)
    assert net._layer_names == ["data", "fc", "relu", "out"]
    assert net._blob_names == ["data", "fc", "out"]
    assert (net._inputs, net._outputs, net._bottom_ids(2), net._top_ids(2)) == ([0], [2], [1], [1])
    assert net._blobs[1] is net.blobs["fc"]
    assert type(net.params["fc"]) is caffelite._caffe.BlobVec
    assert [each.type for each in net.layers] == ["Input", "InnerProduct", "ReLU", "InnerProduct"]


@pytest.mark.parametrize("forced", [True, False])
def test_a_backward_that_can_compute_nothing_warns_once(forced, caplog):
    net = make_net(TEXT if forced else TEXT.replace("force_backward: true", ""))
    for _ in range(2):
        net.forward(data=rows(2))
        assert net.backward(out=np.ones((2, 2)))["data"].any() == forced
    assert caplog.text.count("force_backward: true") == (not forced)


def test_images_with_their_channels_last_are_recognised():
    with pytest.raises(ShapeError, match="channels come last"):
        make_net(inputs("data", 1, 3, 4, 5)).forward(data=np.zeros((1, 4, 5, 3)))


def test_a_subclass_may_have_a_lock_of_its_own():
    class Served(caffelite.Net):
        def __init__(self):
            super().__init__(TEXT, caffelite.TEST)
            self._lock = threading.Lock()

    net = Served()
    with net._lock:
        assert_same_values(net.forward(data=rows(2))["out"], predict(net, rows(2)))


def test_repr_and_no_pickling():
    net = make_net(TEXT)
    assert repr(net) == "<Net 'tiny' (TEST): 4 layers, 26 parameters, ['data'] -> ['out']>"
    for thing in (net, net.blobs["fc"]):
        with pytest.raises(TypeError, match="cannot be pickled"):
            pickle.dumps(thing)


def wrong_width(net):
    net.blobs["data"].reshape(2, 59)
    net.forward()


def reshaped_weights(net):
    net.params["fc"][0].reshape(1, 1)
    try:
        net.forward()
    finally:
        net.params["fc"][0].reshape(4, 3)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda net: net.forward(dat=rows(2)), UsageError, r"\['dat'\].*\['data'\]"),
        (lambda net: net.forward(data=rows(3)), ShapeError, r"\(3, 3\).*\(2, 3\)"),
        (lambda net: net.forward(data=[["a"] * 3] * 2), DataError, "real numbers"),
        (lambda net: net.forward(data=[[1], [1, 2]]), ShapeError, '"data" .*unequal'),
        (lambda net: net.forward(data=rows(1)[0]), ShapeError, "lacks the batch axis"),
        (lambda net: net.forward(rows(2)), UsageError, "Arrays go by keyword"),
        (lambda net: net.forward(start="out", end="fc"), UsageError, "wrong way round"),
        (lambda net: net.backward(start="fc", end="out"), UsageError, "wrong way round"),
        (lambda net: net.forward(end="rellu"), UsageError, 'Did you mean "relu"'),
        (lambda net: caffelite.Net(TEXT, 1, "a.model"), UsageError, "definition, weights, phase"),
        (lambda net: caffelite.Net(TEXT, 1, phase=0), TypeError, "phase twice"),
        (lambda net: net.forward(end="nope"), UsageError, 'no layer called "nope"'),
        (lambda net: net.forward(blobs=["nope"]), UsageError, 'no blob called "nope"'),
        (lambda net: net.forward_all(data=rows(0)), ShapeError, "rows"),
        (lambda net: net._forward(0, 4), UsageError, "0 to 4"),
        (lambda net: net.set_input_arrays(rows(2), rows(2)), UsageError, "MemoryData"),
        (lambda net: net.share_with(make_net(TEXT.replace(": 4", ": 5"))), ShapeError, '"fc"'),
        (wrong_width, ShapeError, r'"fc".*59'),
        (reshaped_weights, ShapeError, r'"fc".*\(1, 1\).*\(4, 3\)'),
    ],
)
def test_misuse_is_explained_and_leaves_the_net_usable(misuse, error, message):
    net = make_net(TEXT)
    net.forward()
    with pytest.raises(error, match=message):
        misuse(net)
    net.blobs["data"].reshape(2, 3)
    assert_same_values(net.forward(data=rows(2))["out"], predict(net, rows(2)))
