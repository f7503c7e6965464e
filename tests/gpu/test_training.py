"""Solvers in GPU mode: the same weights as on the CPU, and nothing on the bus but the batch."""

import logging

import numpy as np
import pytest

from caffelite.errors import DataError, DivergenceError
from caffelite.gpu.solver import LossJournal
from tests.gpu.helpers import assert_same, both_dtypes, on_cpu
from tests.net.prototxt import layer
from tests.solvers.helpers import (
    REGRESSION,
    RESTLESS_SETTINGS,
    files_here,
    make_solver,
    weights_of,
)

FILLED = 'weight_filler { type: "xavier" }'
BATCH = 4


def feed(channels, side):
    shape = f"channels: {channels} height: {side} width: {side}"
    return layer(
        "feed",
        "MemoryData",
        "",
        "data label",
        f"memory_data_param {{ batch_size: {BATCH} {shape} }}",
    )


def conv(name, bottom, outputs, kernel, more=""):
    settings = f"num_output: {outputs} kernel_size: {kernel} {FILLED} {more}"
    return layer(name, "Convolution", bottom, rest=f"convolution_param {{ {settings} }}")


def dense(name, bottom, outputs):
    settings = f"inner_product_param {{ num_output: {outputs} {FILLED} }}"
    return layer(name, "InnerProduct", bottom, rest=settings)


def pool(name, bottom, settings="kernel_size: 2 stride: 2"):
    return layer(name, "Pooling", bottom, rest=f"pooling_param {{ {settings} }}")


def in_place(blob, *kinds):
    settings = {"Scale": "scale_param { bias_term: true }"}
    return "".join(layer(f"{blob}/{k}", k, blob, blob, settings.get(k, "")) for k in kinds)


def judged(bottom):
    loss = layer("loss", "SoftmaxWithLoss", "fit label", rest="loss_weight: 0.5")
    return dense("fit", bottom, 10) + loss + layer("accuracy", "Accuracy", "fit label")


LENET = "".join(
    [
        *(feed(1, 28), conv("c1", "data", 20, 5), pool("p1", "c1")),
        *(conv("c2", "p1", 50, 5), pool("p2", "c2")),
        *(dense("hidden", "p2", 500), in_place("hidden", "ReLU"), judged("hidden")),
    ]
)
RESIDUAL = "".join(
    [
        *(feed(3, 8), conv("a", "data", 8, 3, "pad: 1"), in_place("a", "Bias", "ReLU")),
        *(conv("b", "a", 8, 3, "pad: 1 group: 2"), in_place("b", "BatchNorm", "Scale", "ReLU")),
        *(conv("c", "b", 8, 1, "bias_term: false"), in_place("c", "BatchNorm", "Scale")),
        *(layer("sum", "Eltwise", "a c"), in_place("sum", "ReLU"), layer("lrn", "LRN", "sum")),
        layer("both", "Concat", "lrn sum"),
        pool("mean", "both", "pool: AVE global_pooling: true"),
        *(in_place("mean", "Dropout", "GradientScaler"), judged("mean")),
    ]
)
FROZEN_STATISTICS = RESIDUAL.replace(
    'type: "BatchNorm"', 'type: "BatchNorm" batch_norm_param { use_global_stats: true eps: 1 }'
)
NETS = {"lenet": LENET, "residual": RESIDUAL, "frozen statistics": FROZEN_STATISTICS}
SETTINGS = 'base_lr: 0.01 momentum: 0.9 weight_decay: 0.001 lr_policy: "exp" gamma: 0.9'


def fed_solver(net, settings=SETTINGS, label=None, **options):
    solver, rng = make_solver(settings, net, **options), np.random.default_rng(0)
    data = rng.normal(size=(3 * BATCH, *solver.net.blobs["data"].shape[1:]))
    labels = rng.integers(10, size=len(data))
    labels[-1] = labels[-1] if label is None else label
    for each in (solver.net, *solver.test_nets):
        each.set_input_arrays(data, labels)
    return solver


def assert_trains_as_on_the_cpu(make, steps):
    def state():
        solver = make()
        before = weights_of(solver.net)
        solver.step(steps)
        assert (weights_of(solver.net) != before).any()
        blobs = [blob for each in solver.net.params.values() for blob in each]
        return [array for blob in blobs for array in (blob.data, blob.diff)]

    ours = state()
    with on_cpu():
        assert_same(ours, state())


@pytest.mark.parametrize("name", NETS)
@both_dtypes
def test_a_net_trains_to_the_same_weights(name, dtype):
    assert_trains_as_on_the_cpu(lambda: fed_solver(NETS[name], dtype=dtype), steps=5)


@pytest.mark.parametrize("name", NETS)
def test_a_steady_step_moves_only_the_batch_and_allocates_nothing(emulator, name):
    solver = fed_solver(NETS[name], f"{SETTINGS} clip_gradients: 0.5 iter_size: 2")
    solver.step(1)
    emulator.counts.clear()
    emulator.calls.clear()
    solver.step(3)
    batch_bytes = 4 * (solver.net.blobs["data"].count + BATCH)
    counts = emulator.counts
    assert (counts["uploads"], counts["uploaded_bytes"]) == (2 * 6, batch_bytes * 6)
    assert counts["downloads"] == counts["allocations"] == counts["frees"] == 0
    assert emulator.calls["cuMemHostAlloc"] == emulator.calls["cuStreamSynchronize"] == 0


RULES = [
    'type: "SGD" momentum: 0.9',
    'type: "Nesterov" momentum: 0.9',
    'type: "AdaGrad"',
    'type: "RMSProp" rms_decay: 0.9',
    'type: "AdaDelta" momentum: 0.9',
    'type: "Adam" momentum: 0.9',
]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("more", ["", 'regularization_type: "L1" iter_size: 3 clip_gradients: 4'])
@both_dtypes
def test_each_rule_matches_the_cpu(rule, more, dtype):
    settings = f"{rule} {more} weight_decay: 0.1"
    assert_trains_as_on_the_cpu(lambda: make_solver(settings, dtype=dtype), steps=6)


def test_clipping_measures_all_pieces_and_frozen_weights_stay():
    net = LENET.replace('top: "c1"', 'top: "c1" param { lr_mult: 0 }')
    assert_trains_as_on_the_cpu(lambda: fed_solver(net, "clip_gradients: 0.1"), steps=2)


def shown_losses(caplog, settings):
    caplog.clear()
    caplog.set_level(logging.INFO, "caffelite")
    make_solver(f"{settings} snapshot_after_train: false").solve()
    lines = [line for line in caplog.messages if line.startswith("Iteration") and "loss" in line]
    return np.float32([line.rpartition("= ")[2] for line in lines])


def test_shown_losses_are_the_cpus_even_when_the_journal_fills(caplog, monkeypatch):
    monkeypatch.setattr(LossJournal, "CAPACITY", 4)
    settings = "display: 10 max_iter: 20 average_loss: 7 iter_size: 2"
    ours = shown_losses(caplog, settings)
    with on_cpu():
        np.testing.assert_allclose(ours, shown_losses(caplog, settings), rtol=2e-5)  # Six digits.
    assert len(ours) == 3


OCCASIONS = [
    "display: 5",
    "snapshot: 5",
    "test_interval: 5 test_iter: 1 test_initialization: false",
]


@pytest.mark.parametrize("occasion", OCCASIONS)
def test_a_nan_loss_ends_training_at_the_next_occasion(occasion):
    solver = make_solver(occasion)
    solver.step(2)
    solver.net.params["fit"][0].data[0, 0] = np.nan
    with pytest.raises(DivergenceError, match=r'"fit".*at iteration 2.*gone on to iteration 5'):
        solver.step(20)
    assert solver.iter == 5
    assert not files_here()


@pytest.mark.parametrize("rule", RULES)
def test_a_script_that_reads_a_result_learns_of_a_nan_loss_and_has_the_cpus_weights(rule):
    def state():
        solver = make_solver(rule)
        solver.step(2)
        weights = solver.net.params["fit"][0]
        weights.data[0, 0] = 1e30
        with pytest.raises(DivergenceError, match=r'"misfit".*at iteration 2: the loss is inf'):
            solver.step(5)
            weights.data.copy()
        weights.data[0, 0] = 0
        before = weights_of(solver.net)
        solver.step(1)
        assert (weights_of(solver.net) != before).all()
        return [before]

    ours = state()
    with on_cpu():
        assert_same(ours, state())


def test_one_bad_batch_is_reported_even_if_the_latest_is_good():
    solver = make_solver("display: 2", feed(3, 1) + judged("data"))
    data = np.ones((3 * BATCH, 3, 1, 1))
    data[BATCH] = np.nan
    solver.net.set_input_arrays(data, np.zeros(len(data)))
    with pytest.raises(DivergenceError, match=r"at iteration 1.*latest batch gives finite values"):
        solver.step(3)
    assert np.isfinite(weights_of(solver.net)).all()


def test_a_host_layer_does_not_make_the_losses_come_back():
    solver = fed_solver(feed(1, 4) + conv("a", "data", 2, 1) + layer("b", "MVN", "a") + judged("b"))
    solver.step(1)
    solver.step(1)
    assert len(solver._losses._waiting) == 2


def test_a_displayed_nan_loss_names_its_layer_before_the_update():
    solver = make_solver("base_lr: 1e6 display: 1")
    with pytest.raises(DivergenceError, match=r'"misfit".*the loss is inf'):
        solver.step(30)
    assert np.isfinite(weights_of(solver.net)).all()


@pytest.mark.parametrize("occasion", OCCASIONS)
def test_a_bad_label_ends_training_at_the_next_occasion(occasion):
    solver = fed_solver(RESIDUAL, occasion, label=10)
    with pytest.raises(DataError, match=r'"loss".*label 10 at position 3 is out of range'):
        solver.step(20)
    assert solver.iter == 5
    assert not files_here()


def test_a_resumed_run_is_the_same_bit_for_bit():
    whole = fed_solver(RESIDUAL, f"{RESTLESS_SETTINGS} snapshot: 11")
    whole.step(20)
    resumed = fed_solver(RESIDUAL, RESTLESS_SETTINGS)
    resumed.step(1)
    resumed.restore("m_iter_11.solverstate")
    resumed.step(9)
    np.testing.assert_array_equal(weights_of(resumed.net), weights_of(whole.net))


def test_the_mode_may_change_between_steps():
    settings = 'type: "Adam" momentum: 0.9 average_loss: 4'
    mixed = make_solver(settings, REGRESSION)
    mixed.step(2)
    with on_cpu():
        mixed.step(2)
    mixed.step(2)
    with on_cpu():
        plain = make_solver(settings, REGRESSION)
        plain.step(6)
        assert_same([weights_of(mixed.net)], [weights_of(plain.net)])
