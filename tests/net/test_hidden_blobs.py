"""Which blobs a region hides, and that a hidden blob has the values of its own pass."""

import gc
import threading

import numpy as np
import pytest

import caffelite
from caffelite.compile import replay
from caffelite.net import region, visits
from caffelite.solvers.scores import Evaluation
from tests.conftest import unoptimized
from tests.net.interrupts import interrupted_everywhere
from tests.net.patterns import (
    BOTTLENECK,
    CONCAT,
    FROM_INPUT,
    IN_PLACE,
    OUT_OF_PLACE,
    RESIDUAL,
    SEPARABLE_FROM_INPUT,
    STEM,
    reference,
)
from tests.net.plans import hidden
from tests.net.prototxt import assert_same_values, conv, inputs, layer, make_net


@pytest.mark.parametrize("text", [FROM_INPUT, SEPARABLE_FROM_INPUT], ids=["affine", "series"])
@pytest.mark.parametrize("held", [False, True], ids=["new view", "old view"])
def test_writing_an_input_neither_computes_nor_changes_a_hidden_blob(text, held):
    net = make_net(text)
    view = net.blobs["data"].data if held else None
    for _ in range(3):
        assert "x" in hidden(net)
    (view if held else net.blobs["data"].data)[...] = 0
    assert net.blobs["x"].data_storage.allocated_bytes == 0
    assert_same_values(net.blobs["x"].data, reference(text)["x"])


def test_looking_at_shapes_before_the_first_pass_costs_no_fusion():
    net = make_net(RESIDUAL)
    assert all(blob.data.shape for blob in net.blobs.values())
    assert hidden(net) == ["x", "c"]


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
def test_a_hidden_blob_has_the_values_of_its_own_pass(disturb):
    net = make_net(OUT_OF_PLACE)
    net.forward()
    disturb(net)
    assert_same_values(net.blobs["bn"].data, reference(OUT_OF_PLACE)["bn"])


def test_a_hidden_blob_outlives_its_net():
    net = make_net(OUT_OF_PLACE)
    net.forward()
    blob = net.blobs["bn"]
    del net
    gc.collect()
    assert_same_values(blob.data, reference(OUT_OF_PLACE)["bn"])


def test_a_hidden_blob_keeps_its_values_when_a_parameter_is_reshaped():
    net, plain = make_net(OUT_OF_PLACE), make_net(OUT_OF_PLACE)
    assert "bn" in hidden(net)
    with unoptimized():
        plain.forward()
    net.params["bn"][0].reshape(4, 15)
    assert_same_values(net.blobs["bn"].data, plain.blobs["bn"].data)


def test_a_long_run_of_hidden_blobs_can_be_read():
    text = STEM + conv("s0", "x", 8)
    text += "".join(layer(f"s{i + 1}", "Bias", f"s{i}") for i in range(400))
    net = make_net(text)
    net.forward()
    assert_same_values(net.blobs["s399"].data, reference(text)["s399"])


def counting(monkeypatch, module):
    """A list that grows whenever the module compiles."""
    calls, compile_graph = [], module.compile_graph

    def counted(*arguments, **options):
        calls.append(None)
        return compile_graph(*arguments, **options)

    monkeypatch.setattr(module, "compile_graph", counted)
    return calls


def test_a_blob_that_a_script_has_read_is_stored_for_some_passes_and_then_gives_up_its_memory():
    net = make_net(RESIDUAL)
    assert hidden(net) == ["x", "c"]
    net.blobs["c"].data.sum()
    assert [hidden(net) for _ in range(visits.PASSES_KEPT)] == [["x"]] * visits.PASSES_KEPT
    assert hidden(net) == ["x", "c"]
    assert net.blobs["c"].data_storage.allocated_bytes == 0


@pytest.mark.parametrize("way", ["by name", "by data", "by an old view"])
def test_a_blob_that_is_read_after_every_pass_is_replayed_once_at_most(way, monkeypatch):
    replays, net, expected = counting(monkeypatch, replay), make_net(RESIDUAL), reference(RESIDUAL)
    view = net.blobs["c"].data if way == "by an old view" else None
    for _ in range(3 * visits.PASSES_KEPT):
        net.forward(blobs=["c"] if way == "by name" else None)
        assert_same_values(net.blobs["c"].data if view is None else view, expected["c"])
    assert len(replays) == (way == "by data")


def test_reading_every_blob_of_a_wide_net_takes_two_replays_and_so_linear_time(monkeypatch):
    branches = "".join(conv(f"c{i}", "x", 2, 1) for i in range(50))
    net = make_net(STEM + branches + layer("all", "Concat", " ".join(f"c{i}" for i in range(50))))
    net.forward()
    replays = counting(monkeypatch, replay)
    assert all(blob.data.any() for blob in net.blobs.values())
    assert len(replays) == 2


def test_a_replay_computes_only_so_much_that_was_not_asked_for(monkeypatch):
    net = make_net(
        STEM + "".join(layer(f"x{'x' * (i + 1)}", "TanH", f"x{'x' * i}") for i in range(8))
    )
    monkeypatch.setattr(replay, "MOST_UNASKED_BYTES", 2 * net.blobs["x"].data_storage.nbytes)
    net.forward()
    assert net.blobs["x"].data.any() and net.blobs["xx"].data.any()
    assert [len(name) for name, blob in net.blobs.items() if blob.data_storage.compute] == [
        5,
        6,
        7,
        8,
    ]


def test_a_replay_leaves_what_a_script_has_written():
    net = make_net(OUT_OF_PLACE)
    net.forward()["relu"][...] = 7
    net.blobs["x"].data[...] = 7
    assert_same_values(net.blobs["bn"].data, reference(OUT_OF_PLACE)["bn"])
    assert (net.blobs["relu"].data == 7).all() and (net.blobs["x"].data == 7).all()


def test_a_layer_runs_eagerly_while_its_weights_are_leased():
    net = make_net(RESIDUAL)
    assert hidden(net) == ["x", "c"]
    weights = net.params["c"][0].data
    assert "c" not in hidden(net)
    del weights
    assert hidden(net) == ["x", "c"]


def test_changing_weights_computes_nothing_and_the_next_pass_drops_the_old_ones(monkeypatch):
    net, replays = make_net(OUT_OF_PLACE), counting(monkeypatch, replay)
    net.forward()
    weights = net.params["c"][0]
    old = weights.data_storage._retained
    weights.data[...] = 0
    assert old().storage is not weights.data_storage
    net.forward()
    assert old() is None and not replays


def test_sizes_that_come_round_again_are_neither_compiled_nor_reshaped(monkeypatch):
    net, plain = make_net(BOTTLENECK), make_net(BOTTLENECK)
    batches = [np.random.default_rng(0).normal(size=(1, 3, side, 9)) for side in (4, 11, 7, 5)]

    def run(each, data):
        each.blobs["data"].reshape(data.shape)
        return each.forward(data=data)["sum"].copy(), [blob.shape for blob in each.blobs.values()]

    with unoptimized():
        expected = [run(plain, data) for data in batches]
    for data in batches * 3:
        run(net, data)
    compilations = counting(monkeypatch, region)
    monkeypatch.setattr(type(net.layer_dict["wide"]), "shape_tops", None)
    for data, (values, shapes) in zip(batches, expected, strict=True):
        got, got_shapes = run(net, data)
        assert_same_values(got, values)
        assert got_shapes == shapes
    assert not compilations


def test_reshaping_one_input_leaves_the_blobs_of_the_other():
    text = STEM + inputs("other", 2, 3, 1, 9) + conv("a", "x", 4) + conv("b", "other", 4, 1)
    for name in "ab":
        text += layer(f"{name}2", "Pooling", name, rest="pooling_param { global_pooling: true }")
    net = make_net(text + layer("both", "Concat", "a2 b2"))
    net.forward()
    net.blobs["other"].reshape(2, 3, 1, 5)
    net.reshape()
    partly = net.forward(start="b")["both"].copy()
    assert_same_values(partly, net.forward()["both"])


def test_an_interrupted_replay_can_be_made_again():
    net, expected = make_net(OUT_OF_PLACE), reference(OUT_OF_PLACE)["bn"]

    def hide_again():
        for _ in range(visits.PASSES_KEPT + 1):
            net.forward()

    for _ in interrupted_everywhere(lambda: net.blobs["bn"].data, hide_again, trials=60):
        assert_same_values(net.blobs["bn"].data, expected)


@pytest.mark.parametrize("training", [False, True])
def test_an_interrupted_change_of_size_leaves_the_net_right(training):
    text = "force_backward: true\n" * training + BOTTLENECK
    net, plain, rng = make_net(text), make_net(text), np.random.default_rng(0)
    data = np.zeros(0)

    def draw():
        nonlocal data
        data = rng.normal(size=(1, 3, *rng.integers(3, 40, size=2)))

    def run(each):
        each.blobs["data"].reshape(data.shape)
        return each.forward(data=data)["sum"]

    for _ in interrupted_everywhere(lambda: run(net), draw, trials=100):
        assert_same_values(run(net), run(plain))


def test_a_thread_that_reads_blobs_during_passes_changes_no_result():
    text = inputs("data", 2, 3, 24, 24) + conv("x", "data", 16) + conv("c", "x", 16)
    text += conv("y", "c", 1) + layer("z", "TanH", "y")
    for definition in (text, f"force_backward: true {text}"):
        net, done = make_net(definition), threading.Event()
        data = net.blobs["data"].data.copy()
        expected = [net.forward(data=sign * data)["z"].copy() for sign in (1, -1)]

        def look(net=net, done=done):
            while not done.wait(1e-4):
                assert net.blobs["x"].data.shape == net.blobs["c"].data.shape

        viewer = threading.Thread(target=look)
        viewer.start()
        try:
            for index in range(300):
                got = net.forward(data=(-1) ** index * data)["z"]
                np.testing.assert_array_equal(got, expected[index % 2])
        finally:
            done.set()
            viewer.join()


@pytest.mark.parametrize("text", [IN_PLACE, OUT_OF_PLACE, RESIDUAL, CONCAT, BOTTLENECK])
def test_a_size_is_compiled_when_it_comes_back_and_gives_the_same_bits(text, monkeypatch):
    net, data = make_net(text), np.random.default_rng(0).normal(size=(1, 3, 9, 8))
    net.forward()
    compilations = counting(monkeypatch, region)
    net.blobs["data"].reshape(data.shape)
    (first,) = (array.copy() for array in net.forward(data=data).values())
    assert len(compilations) == (text in (OUT_OF_PLACE, BOTTLENECK))  # They fold a BatchNorm in.
    assert "x" in hidden(net) and len(compilations) == 1
    np.testing.assert_array_equal(net.blobs[net.outputs[0]].data, first)


def test_a_script_that_wants_another_blob_in_each_pass_soon_costs_no_compiling(monkeypatch):
    net = make_net(STEM + "".join(conv(f"x{'x' * (i + 1)}", f"x{'x' * i}", 4) for i in range(20)))
    compilations, replays = counting(monkeypatch, region), counting(monkeypatch, replay)
    for name in list(net.blobs)[1:-1] * 2:
        net.forward()
        assert net.blobs[name].data.any()
    assert len(compilations) <= 5 and len(replays) <= 4


def test_a_solvers_test_net_is_compiled_and_can_still_run_backward():
    text = STEM + layer("pool", "Pooling", "x", rest="pooling_param { kernel_size: 2 }")
    text += inputs("target", 2, 8, 5, 6) + layer("loss", "EuclideanLoss", "pool target")
    net, plain = make_net(text), make_net(text)
    Evaluation(net).run_batch()
    assert net.blobs["x"].data_storage.compute
    plain.forward()
    for each in (net, plain):
        each.backward()
    np.testing.assert_array_equal(net.params["x"][0].diff, plain.params["x"][0].diff)
    Evaluation(net).run_batch()
    assert hidden(net) == []  # A script's own pass may be followed by a backward one.


@pytest.mark.parametrize(
    "first",
    [
        layer("shift", "Power", "data", "data", rest="power_param { shift: 1 }"),
        layer("norm", "BatchNorm", "data", rest="batch_norm_param { use_global_stats: false }"),
    ],
    ids=["overwrites the data", "has a state"],
)
def test_backward_after_a_solvers_test_applies_no_layer_twice(first):
    text = inputs("data", 2, 3, 5, 6) + first + conv("x", "data", 4)
    text += layer("loss", "EuclideanLoss", "x x")
    net, plain = make_net(text), make_net(text)
    Evaluation(net).run_batch()
    plain.forward()
    for each in (net, plain):
        each.backward()
    assert_same_values(net.blobs["x"].data, plain.blobs["x"].data)
    for name, blobs in plain.params.items():
        assert_same_values(net.params[name][-1].data, blobs[-1].data)


class Doubling:
    """A user's names must not be taken for the declarations of a built-in layer."""

    kernels, is_pure = (3, 5), True

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = 2 * bottom[0].data


class Doubled(Doubling, caffelite.Layer):
    pass


@pytest.mark.parametrize("head", ["", "force_backward: true "])
def test_a_python_layer_may_have_attributes_called_kernels_and_is_pure(head):
    python = f'python_param {{ module: "{__name__}" layer: "Doubled" }}'
    net = make_net(
        head + STEM + layer("y", "Python", "x", rest=python) + layer("r", "ReLU", "y", "y")
    )
    assert_same_values(net.forward()["y"], np.maximum(2 * net.blobs["x"].data, 0))
    net.backward()
