"""Each rule of fusion: which layers become one kernel, and that every blob is still right."""

import itertools

import numpy as np
import pytest

import caffelite
from tests.conftest import unoptimized
from tests.net.patterns import (
    BOTTLENECK,
    CONCAT,
    DEPTHWISE,
    EXPAND,
    FROM_INPUT,
    IN_PLACE,
    OUT_OF_PLACE,
    PROJECT,
    RESIDUAL,
    SEPARABLE,
    SEPARABLE_FROM_INPUT,
    STEM,
    WIDE,
    reference,
)
from tests.net.plans import count_packings, fused, hidden, listing
from tests.net.prototxt import assert_same_values, conv, inputs, layer, make_net


@pytest.fixture(autouse=True)
def two_threads():
    """Whether a separable block gains depends on the number."""
    before = caffelite.get_num_threads()
    caffelite.set_num_threads(2)
    yield
    caffelite.set_num_threads(before)


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        (IN_PLACE, ["c bn scale relu"]),
        (OUT_OF_PLACE, ["c bn scale relu"]),
        (RESIDUAL, ["c sum relu"]),
        (CONCAT, ["a relu"]),
        (SEPARABLE, ["wide relu each bn narrow"]),
        (BOTTLENECK, ["wide relu each bn narrow sum"]),
        (FROM_INPUT, ["x bn"]),
        (SEPARABLE_FROM_INPUT, ["x each narrow"]),
    ],
    ids=["in place", "out of place", "residual", "concat", "separable", "sum", "input", "stem"],
)
def test_rule_fuses_and_every_blob_is_still_right(text, groups):
    net = make_net(text)
    assert fused(net) == groups
    assert {*hidden(net), "data", *net.outputs} == {n for n in net.blobs if "_split" not in n}
    for name, want in reference(text).items():
        assert_same_values(net.blobs[name].data, want, name)


def test_a_program_says_what_runs_where_and_why():
    text = CONCAT + layer("y", "ReLU", "all") + layer("z", "MVN", "y")
    assert listing(make_net(text)) == [
        "copy in: -> data (2x3x6x7 float32 channels-last, kept)",
        "direct [x]: data -> x (2x8x6x7 float32 channels-last, at 10,432)",
        "direct [a, relu]: x -> all (2x31x6x7 float32 channels-last, at 0)",
        "direct [b]: x -> all (2x31x6x7 float32 channels-last, at 0)",
        "concat [all]: x -> all (2x31x6x7 float32 channels-last, at 0)",
        '  not fused: "x" has other readers',
        "pointwise [y]: all -> y (2x31x6x7 float32 channels-last, at 10,432)",
        '  not fused: no kernel of "all" takes it on',
        "convert: y -> y (2x31x6x7 float32, at 0)",
        "general [z]: y -> z (2x31x6x7 float32, kept)",
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (layer("y", "ReLU", "x") + layer("z", "TanH", "x"), '"x" has other readers'),
        (layer("f", "Flatten", "x") + layer("y", "ReLU", "f"), '"x" is reshaped'),
        (layer("r", "ReLU", "x") + layer("y", "Bias", "r"), 'no kernel of "x" takes it on'),
    ],
    ids=["readers", "reshaped", "order"],
)
def test_a_refused_fusion_says_why(body, reason):
    assert f"  not fused: {reason}" in listing(make_net(STEM + body))


def test_a_residual_may_be_computed_after_the_convolution_that_adds_it():
    text = STEM + conv("c", "x", 8) + layer("t", "TanH", "x") + layer("sum", "Eltwise", "c t")
    net = make_net(text)
    assert fused(net) == ["c sum"]
    assert_same_values(net.blobs["sum"].data, reference(text)["sum"])


def test_nothing_fuses_when_optimization_is_off():
    with unoptimized():
        assert fused(make_net(IN_PLACE)) == []


def test_layers_that_need_backward_hide_nothing():
    assert hidden(make_net("force_backward: true\n" + OUT_OF_PLACE)) == []


def test_training_fuses_batch_norm_scale_and_relu():
    assert fused(make_net("force_backward: true\n" + IN_PLACE, caffelite.TRAIN)) == [
        "bn scale relu"
    ]


def test_a_separable_block_takes_no_memory_for_the_blobs_inside_it():
    net = make_net(BOTTLENECK)
    assert sum(net.blobs[name].data_storage.allocated_bytes for name in hidden(net)) == 0


@pytest.mark.parametrize("name", ["wide", "bn"])
def test_a_separable_block_comes_apart_once_a_script_has_read_inside_it(name):
    net, expected = make_net(SEPARABLE), reference(SEPARABLE)
    net.forward()
    net.blobs[name].data.sum()
    assert fused(net)[0] == "wide relu"
    assert_same_values(net.blobs["narrow"].data, expected["narrow"])


@pytest.mark.parametrize("name", ["wide", "each", "bn", "narrow"])
def test_a_separable_block_follows_a_change_to_any_of_its_weights(name):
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
def test_a_separable_block_takes_every_size_that_its_layers_take(side, pad, stride):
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


def test_a_separable_block_comes_apart_if_the_threads_would_repeat_most_of_its_work():
    net = make_net(SEPARABLE)
    together = net.forward()["narrow"].copy()
    caffelite.set_num_threads(16)
    assert fused(net)[0] == "wide relu"
    np.testing.assert_array_equal(net.blobs["narrow"].data, together)


def test_no_filters_are_packed_twice_however_the_size_changes(monkeypatch):
    packed = count_packings(monkeypatch)
    net = make_net(SEPARABLE + conv("more", "narrow", 64) + conv("last", "more", 48))
    for batch, side in [(1, 40), (1, 1), (3, 5), (1, 23), (2, 2), (1, 64)] * 2:
        net.blobs["data"].reshape(batch, 3, side, side + 1)
        net.forward()
    assert len(packed) == len(set(packed))
    assert len({shape for shape, _ in packed}) == 6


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
