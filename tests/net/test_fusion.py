"""Each rule of the planner: what it groups, and that the blobs it hides can still be read."""

import gc
import itertools

import numpy as np
import pytest

import caffelite
from caffelite.net.net import engine_of
from caffelite.simd import convolution as binder
from tests.conftest import unoptimized
from tests.net.prototxt import assert_same_values, conv, inputs, layer, make_net

STEM = inputs("data", 2, 3, 6, 7) + conv("x", "data", 8)
SCALE = "scale_param { bias_term: true }"
IN_PLACE = (
    STEM
    + conv("c", "x", 20)
    + layer("bn", "BatchNorm", "c", "c")
    + layer("scale", "Scale", "c", "c", SCALE)
    + layer("relu", "ReLU", "c", "c")
)
OUT_OF_PLACE = (
    STEM
    + conv("c", "x", 20)
    + layer("bn", "BatchNorm", "c")
    + layer("scale", "Scale", "bn", "bn", SCALE)
    + layer("relu", "PReLU", "bn")
)
RESIDUAL = (
    STEM + conv("c", "x", 8) + layer("sum", "Eltwise", "x c") + layer("relu", "ReLU", "sum", "sum")
)
CONCAT = (
    STEM
    + conv("a", "x", 5)
    + layer("relu", "ReLU", "a", "a")
    + conv("b", "x", 18, 1)
    + layer("all", "Concat", "a x b")
)
WIDE = STEM + layer("pool", "Pooling", "x", rest="pooling_param { kernel_size: 1 }")
EXPAND = conv("wide", "pool", 20, 1) + layer("relu", "ReLU", "wide", "wide")
DEPTHWISE = conv("each", "wide", 20, 3, "group: 20") + layer("bn", "BatchNorm", "each")
PROJECT = conv("narrow", "bn", 8, 1)
SEPARABLE = WIDE + EXPAND + DEPTHWISE + PROJECT
BOTTLENECK = SEPARABLE + layer("sum", "Eltwise", "pool narrow")
FROM_INPUT = STEM + layer("bn", "BatchNorm", "x")
SEPARABLE_FROM_INPUT = STEM + conv("each", "x", 8, 5, "group: 8") + conv("narrow", "each", 3, 1)


@pytest.fixture(autouse=True)
def two_threads():
    """Whether a series gains depends on the number."""
    before = caffelite.get_num_threads()
    caffelite.set_num_threads(2)
    yield
    caffelite.set_num_threads(before)


def fused(net):
    net.forward()
    groups = [group for segment in engine_of(net).plan.segments for group in segment.groups]
    return [" ".join(node.name for node in g.nodes) for g in groups if len(g.nodes) > 1]


def deferred(net):
    net.forward()
    storages = [s for segment in engine_of(net).plan.segments for s in segment.deferred]
    return [name for name, blob in net.blobs.items() if blob.data_storage in storages]


def reference(text):
    with unoptimized():
        net = make_net(text)
        net.forward()
        return {name: blob.data.copy() for name, blob in net.blobs.items()}


@pytest.mark.parametrize(
    ("text", "groups", "hidden"),
    [
        (IN_PLACE, ["c bn scale relu"], []),
        (OUT_OF_PLACE, ["c bn scale relu"], ["c", "bn"]),
        (RESIDUAL, ["c sum relu"], ["c"]),
        (CONCAT, ["a relu"], ["a", "b"]),
        (SEPARABLE, ["wide relu each bn narrow"], ["wide", "each", "bn"]),
        (BOTTLENECK, ["wide relu each bn narrow sum"], ["wide", "each", "bn", "narrow"]),
        (FROM_INPUT, ["x bn"], ["x"]),
        (SEPARABLE_FROM_INPUT, ["x each narrow"], ["x", "each"]),
    ],
    ids=["in place", "out of place", "residual", "concat", "series", "sum", "input", "stem"],
)
def test_rule_fuses_and_every_blob_is_still_right(text, groups, hidden):
    net = make_net(text)
    assert (fused(net), deferred(net)) == (groups, hidden)
    for name, want in reference(text).items():
        assert_same_values(net.blobs[name].data, want, name)


def test_nothing_fuses_when_optimization_is_off():
    with unoptimized():
        assert fused(make_net(IN_PLACE)) == []


def test_layers_that_need_backward_hide_nothing():
    assert deferred(make_net("force_backward: true\n" + OUT_OF_PLACE)) == []


def test_training_fuses_batch_norm_scale_and_relu():
    assert fused(make_net("force_backward: true\n" + IN_PLACE, caffelite.TRAIN)) == [
        "bn scale relu"
    ]


@pytest.mark.parametrize("text", [FROM_INPUT, SEPARABLE_FROM_INPUT], ids=["affine", "series"])
@pytest.mark.parametrize("held", [False, True], ids=["new view", "old view"])
def test_writing_an_input_neither_computes_nor_changes_a_deferred_blob(text, held):
    net = make_net(text)
    view = net.blobs["data"].data if held else None
    for _ in range(3):
        assert "x" in deferred(net)
    (view if held else net.blobs["data"].data)[...] = 0
    assert net.blobs["x"].data_storage.allocated_bytes == 0
    assert_same_values(net.blobs["x"].data, reference(text)["x"])


def test_a_blob_that_an_input_is_added_to_is_not_deferred():
    text = STEM + conv("c", "x", 3) + layer("sum", "Eltwise", "c data") + layer("y", "ReLU", "sum")
    assert deferred(make_net(text)) == ["c"]


def test_a_series_takes_no_memory_for_the_blobs_inside_it():
    net = make_net(BOTTLENECK)
    assert sum(net.blobs[name].data_storage.allocated_bytes for name in deferred(net)) == 0


@pytest.mark.parametrize("name", ["wide", "bn"])
def test_a_series_comes_apart_once_a_script_has_read_inside_it(name):
    net, expected = make_net(SEPARABLE), reference(SEPARABLE)
    net.forward()
    net.blobs[name].data.sum()
    assert fused(net)[0] == "wide relu"
    assert_same_values(net.blobs["narrow"].data, expected["narrow"])


@pytest.mark.parametrize("name", ["wide", "each", "bn", "narrow"])
def test_a_series_follows_a_change_to_any_of_its_weights(name):
    net, plain = make_net(SEPARABLE), make_net(SEPARABLE)
    before = [net.forward()["narrow"].copy() for _ in range(3)][-1]
    for each in (net, plain):
        each.params[name][0].data[...] *= -2
    with unoptimized():
        expected = plain.forward()["narrow"]
    assert not np.allclose(before, expected)
    assert fused(net) == ["wide relu each bn narrow"]
    assert_same_values(net.blobs["narrow"].data, expected)


@pytest.mark.parametrize(
    "text",
    [
        SEPARABLE.replace("group: 20", "group: 20 dilation: 2"),
        SEPARABLE.replace("group: 20", "group: 20 stride: 3"),
        SEPARABLE.replace("group: 20", "group: 20 stride_h: 1 stride_w: 2"),
        SEPARABLE.replace("group: 20", "group: 10"),
        SEPARABLE.replace("pad: 1 group: 20", "pad: 3 group: 20"),
        WIDE + EXPAND + DEPTHWISE + conv("narrow", "bn", 8, 3),
        WIDE + EXPAND + DEPTHWISE + conv("narrow", "bn", 8, 1, "stride: 2"),
        WIDE + EXPAND + DEPTHWISE + conv("narrow", "bn", 8, 1, "group: 2"),
        WIDE + EXPAND + DEPTHWISE + PROJECT.replace("Convolution", "Deconvolution"),
        WIDE + EXPAND.replace("pad: 0", "group: 2") + DEPTHWISE + PROJECT,
        WIDE + EXPAND + DEPTHWISE + layer("other", "TanH", "bn") + PROJECT,
    ],
    ids=lambda _: "",
)
def test_layers_that_do_not_fit_the_separable_kernel_run_apart(text):
    net = make_net(text)
    assert fused(net)[0] == "wide relu"
    assert_same_values(net.blobs["narrow"].data, reference(text)["narrow"])


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("side", "pad"), [(3, 0), (3, 1), (3, 2), (5, 0), (5, 1), (5, 4)])
def test_a_series_takes_every_size_that_its_layers_take(side, pad, stride):
    settings = f"num_output: 4 group: 4 kernel_size: {side} pad: {pad} stride: {stride}"
    text = inputs("data", 2, 1, 9, 9) + conv("x", "data", 4, 1)
    text += layer("each", "Convolution", "x", rest=f"convolution_param {{ {settings} }}")
    text += conv("y", "each", 3, 1)
    net, plain = make_net(text), make_net(text)
    smallest = max(1, side - 2 * pad - (stride - 1))
    for size in itertools.product(range(smallest, smallest + 4), repeat=2):
        data = np.random.default_rng(0).normal(size=(2, 1, *size))
        for each in (net, plain):
            each.blobs["data"].reshape(data.shape)
        with unoptimized():
            expected = plain.forward(data=data)["y"]
        assert_same_values(net.forward(data=data)["y"], expected, str(size))
        assert fused(net) == ["x each y"]


def test_rows_too_long_to_keep_run_layer_by_layer():
    text = SEPARABLE_FROM_INPUT.replace(
        STEM, inputs("data", 2, 1, 2, 9000) + conv("x", "data", 8, 1)
    )
    assert fused(make_net(text)) == []
    assert fused(make_net(text.replace("9000", "900"))) == ["x each narrow"]


def test_an_input_is_copied_for_one_of_its_readers_only():
    branches = "".join(conv(name, "data", 4, 1) for name in "abc")
    text = inputs("data", 1, 3, 4, 5) + branches + layer("all", "Concat", "a b c")
    net = make_net(text)
    assert deferred(net) == ["a"]
    assert_same_values(net.blobs["all"].data, reference(text)["all"])


def test_a_series_comes_apart_if_the_threads_would_repeat_most_of_its_work():
    net = make_net(SEPARABLE)
    together = net.forward()["narrow"].copy()
    caffelite.set_num_threads(16)
    assert "wide" not in deferred(net)
    np.testing.assert_array_equal(net.blobs["narrow"].data, together)


def test_no_filters_are_packed_twice_however_the_size_changes(monkeypatch):
    packed = []

    class Counted(binder.PackedFilters):
        def __call__(self):
            packed.append((self.shape, self.method))
            super().__call__()

    monkeypatch.setattr(binder, "PackedFilters", Counted)
    net = make_net(SEPARABLE + conv("more", "narrow", 64) + conv("last", "more", 48))
    for batch, side in [(1, 40), (1, 1), (3, 5), (1, 23), (2, 2), (1, 64)] * 2:
        net.blobs["data"].reshape(batch, 3, side, side + 1)
        net.forward()
    assert len(packed) == len(set(packed))
    assert len({shape for shape, _ in packed}) == 6


def test_a_blob_that_a_script_has_read_is_stored_from_then_on():
    net = make_net(RESIDUAL)
    assert deferred(net) == ["c"]
    net.blobs["c"].data.sum()
    assert deferred(net) == []


def test_looking_at_shapes_before_the_first_pass_costs_no_fusion():
    net = make_net(RESIDUAL)
    assert all(blob.data.shape for blob in net.blobs.values())
    assert deferred(net) == ["c"]


def test_deferral_pauses_while_weights_are_leased():
    net = make_net(RESIDUAL)
    assert deferred(net) == ["c"]
    weights = net.params["c"][0].data
    assert deferred(net) == []
    del weights
    assert deferred(net) == ["c"]


def change_weights(net):
    net.params["c"][0].data[...] = 0


def change_source(net):
    net.blobs["x"].data[...] = 0


def reshape_source(net):
    net.blobs["x"].reshape(5, 8, 9, 9)


def share_other_weights(net):
    net.share_with(make_net(OUT_OF_PLACE, seed=1))


def reshape_after_new_threads(net):
    caffelite.set_num_threads(caffelite.get_num_threads())
    net.reshape()


def reshape_there_and_back(net):
    shape = net.blobs["data"].shape
    net.blobs["data"].reshape(1, shape[1], 1, 1)
    net.blobs["data"].reshape(shape)
    net.reshape()


def run_the_stem_again(net):
    net.blobs["data"].data[...] = 1
    net.forward(end="x")


@pytest.mark.parametrize(
    "disturb",
    [
        change_weights,
        change_source,
        reshape_source,
        share_other_weights,
        reshape_after_new_threads,
        reshape_there_and_back,
        run_the_stem_again,
    ],
)
def test_a_deferred_blob_has_the_values_of_its_own_pass(disturb):
    net = make_net(OUT_OF_PLACE)
    net.forward()
    disturb(net)
    assert_same_values(net.blobs["bn"].data, reference(OUT_OF_PLACE)["bn"])


def test_a_deferred_blob_outlives_its_net():
    net = make_net(OUT_OF_PLACE)
    net.forward()
    blob = net.blobs["bn"]
    del net
    gc.collect()
    assert_same_values(blob.data, reference(OUT_OF_PLACE)["bn"])


def test_folded_weights_follow_a_view_taken_long_before():
    net = make_net(IN_PLACE)
    gamma, beta = (blob.data for blob in net.params["scale"])
    assert net.forward()["c"].std() > 0
    gamma[...], beta[...] = 0, 3
    np.testing.assert_array_equal(net.forward()["c"], 3)


def test_inference_allocates_no_diffs():
    net = make_net(OUT_OF_PLACE)
    net.forward()
    blobs = [*net.blobs.values(), *(blob for blobs in net.params.values() for blob in blobs)]
    assert sum(blob.diff_storage.allocated_bytes for blob in blobs) == 0


@pytest.mark.parametrize("text", [IN_PLACE, OUT_OF_PLACE, RESIDUAL, CONCAT, BOTTLENECK, FROM_INPUT])
def test_from_the_second_pass_on_the_kernels_run_as_one_step(text):
    net, expected = make_net(text), reference(text)
    data = net.blobs["data"].data.copy()
    net.forward(data=-data)
    net.forward(data=data)
    assert len(engine_of(net).plan.segments[0]._joined) == 1
    for name, want in expected.items():
        assert_same_values(net.blobs[name].data, want, name)


def test_a_hidden_blob_keeps_its_values_when_a_parameter_is_reshaped():
    net, plain = make_net(OUT_OF_PLACE), make_net(OUT_OF_PLACE)
    assert "bn" in deferred(net)
    with unoptimized():
        plain.forward()
    net.params["bn"][0].reshape(4, 15)
    assert_same_values(net.blobs["bn"].data, plain.blobs["bn"].data)


def test_a_long_run_of_deferred_blobs_can_be_read():
    text = STEM + conv("s0", "x", 8)
    text += "".join(layer(f"s{i + 1}", "Bias", f"s{i}") for i in range(400))
    net = make_net(text)
    net.forward()
    assert_same_values(net.blobs["s399"].data, reference(text)["s399"])
