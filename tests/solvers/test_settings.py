"""Rate policies, and settings that are refused or doubted."""

import math
from pathlib import Path

import pytest

import caffelite
from caffelite.errors import DefinitionError, DivergenceError
from caffelite.proto.caffe_pb2 import SolverParameter
from caffelite.solvers.rates import Schedule
from tests.solvers.helpers import REGRESSION, command, definition, make_solver, write_solver


@pytest.mark.parametrize(
    ("policy", "factors"),
    [
        ('"fixed"', [1, 1, 1, 1, 1]),
        ('"step" stepsize: 2 gamma: 0.5', [1, 1, 0.5, 0.5, 0.25]),
        ('"multistep" stepvalue: [1, 4] gamma: 0.5', [1, 0.5, 0.5, 0.5, 0.25]),
        ('"exp" gamma: 0.5', [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16]),
        ('"inv" gamma: 1 power: 2', [1, 1 / 4, 1 / 9, 1 / 16, 1 / 25]),
        ('"poly" max_iter: 2 power: 0.5', [1, 0.5**0.5, 0, 0, 0]),
        ('"sigmoid" gamma: -1 stepsize: 2', [1 / (1 + math.e**i) for i in range(-2, 3)]),
        ('"sigmoid" gamma: 1 stepsize: 100000', [0, 0, 0, 0, 0]),
        ('"multifixed" stagelr: [0.2, 0.05] stageiter: [1, 3]', [2, 2, 0.5, 0.5, 0.5]),
        ('"cosine" max_iter: 3', [1, 0.75, 0.25, 0, 0]),
        ('"cosine" max_iter: 3 min_lr: 0.02', [1, 0.8, 0.4, 0.2, 0.2]),
        ('"poly" max_iter: 2 power: 2 min_lr: 0.02', [1, 0.4, 0.2, 0.2]),
        ('"exp" gamma: 0.5 min_lr: 0.02', [1, 0.5, 0.25, 0.2, 0.2]),
        ('"fixed" rampup_interval: 4', [0, 0.25, 0.5, 0.75, 1, 1]),
        ('"step" stepsize: 3 gamma: 0.5 rampup_interval: 2 rampup_lr: 0.02', [0.2, 0.6, 1, 0.5]),
        ('"cosine" max_iter: 4 warmup_iter: 2 warmup_start_lr: 0.04', [0.4, 0.7, 0.5]),
        ('"multistep" stepvalue: 1 gamma: 0.5 warmup_iter: 2', [0, 0.5, 0.5, 0.5]),
        ('"multifixed" stagelr: 0.2 stageiter: 9 warmup_iter: 2', [0, 1, 2]),
    ],
)
def test_policy(policy, factors, caplog):
    solver, rates = make_solver(f"lr_policy: {policy}"), []
    bias = solver.net.params["fit"][1]
    solver.add_callback(lambda: None, lambda: bias.diff.fill(1))
    for _ in factors:
        rates.append(solver.lr)
        solver.step(1)
        assert bias.diff[0] == pytest.approx(2 * rates[-1])  # Its lr_mult is 2.
    assert rates == pytest.approx([0.1 * factor for factor in factors])
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_plateau_steps_down_when_the_loss_stops_falling():
    param = SolverParameter(lr_policy="plateau", base_lr=8, gamma=0.5, plateau_winsize=[2, 3])
    schedule = Schedule(param)
    losses = [5, 4, 4, 6, 4, 3, 3, 3, 3, 3, 3, 3, 3]
    rates = [schedule.advance(i, lambda loss=loss: loss) for i, loss in enumerate(losses)]
    assert rates == [8, 8, 8, 4, 4, 4, 4, 4, 2, 2, 2, 2, 2]


def test_a_rate_that_overflows_ends_as_divergence():
    solver = make_solver('lr_policy: "exp" gamma: 1e30 base_lr: 0')
    with pytest.raises(DivergenceError):
        solver.step(20)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('type: "adam"', 'Did you mean "Adam"'),
        ('lr_policy: "multi_step"', 'Did you mean "multistep"'),
        ('regularization_type: "L3"', "L1, L2"),
        ('lr_policy: "step" gamma: 0.1', "stepsize of 1 or more, not 0"),
        ('lr_policy: "poly" power: 1', "max_iter of 1 or more, not 0"),
        ('lr_policy: "cosine"', '"cosine" needs a max_iter of 1 or more, not 0'),
        ("min_lr: -0.1", "min_lr must be 0 or more, not -0.1"),
        ("rampup_lr: nan", "rampup_lr must be a finite number"),
        ("rampup_interval: 5 warmup_iter: 5", "two names for one warm-up"),
        ("patience: 3", "patience needs an output to watch"),
        ('monitor: "loss" test_iter: 1', "needs tests"),
        ('monitor: "loss" test_iter: 0 test_interval: 1', "needs tests"),
        ('monitor: "fit" test_iter: 1 test_interval: 1', "not an output of the first test net"),
        ('lr_policy: "poly" power: -1 max_iter: 5', "power is -1"),
        ('lr_policy: "inv" gamma: -0.5 power: 1', "gamma is -0.5"),
        ('lr_policy: "multifixed" stagelr: 1', "1 for 0"),
        ('type: "AdaGrad" momentum: 0.9', "momentum is 0.9"),
        ('type: "RMSProp" momentum: 0.9', "momentum is 0.9"),
        ('type: "RMSProp" rms_decay: 1', "rms_decay from 0 to below 1"),
        ('type: "Adam" momentum: 1', "momentum from 0 to below 1"),
        ('type: "Adam" momentum2: nan', "momentum2 from 0 to below 1"),
        ('type: "AdaDelta" delta: 0', "divide by zero"),
        ("iter_size: 0", "iter_size must be 1 or more"),
        ("average_loss: 0", "average_loss must be 1 or more"),
        ("snapshot: -5", "snapshot must be 0 or more, not -5"),
        ("test_iter: -1 test_interval: 1", "test_iter must be 0 or more"),
        ("base_lr: inf", "base_lr must be a finite number"),
        ("clip_gradients: nan", "clip_gradients"),
        ('train_net: "other.prototxt"', "train_net and net_param are"),
        ('test_net: "other.prototxt"', "0 for 1"),
        ("test_iter: [1, 1] test_interval: 1 test_state {}", "all 2 test nets or for none"),
    ],
)
def test_what_cannot_work_is_refused_with_its_file(settings, message):
    Path("s.prototxt").write_text(definition(settings))
    with pytest.raises(DefinitionError, match=rf"^s\.prototxt: .*{message}"):
        caffelite.get_solver("s.prototxt")


def test_a_net_is_needed_and_train_net_serves_no_tests():
    with pytest.raises(DefinitionError, match="none is"):
        caffelite.get_solver('base_lr: 1 lr_policy: "fixed"')
    with pytest.raises(DefinitionError, match="1 for 0"):
        caffelite.get_solver(definition("test_iter: 1").replace("net_param", "train_net_param"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('lr_policy: ""', '"fixed" is used'),
        ("base_lr: 0", "base_lr is 0"),
        ("stepsize: 5", 'stepsize has no effect with lr_policy "fixed"'),
        ('lr_policy: "step" stepsize: 5', "depends on gamma"),
        ('lr_policy: "multistep" gamma: 0.1 stepsize: 5', "depends on stepvalue"),
        ('lr_policy: "multistep" gamma: 0.1 stepvalue: [9, 3]', "not rising"),
        ('lr_policy: "exp" gamma: -0.1', "change its sign"),
        ("min_lr: 1", "min_lr is 1, above base_lr"),
        ("rampup_lr: 0.01 warmup_iter: 5", "rampup_lr has no effect without rampup_interval"),
        ("warmup_iter: 5 max_iter: 5", "the warm-up lasts 5 iterations"),
        ("stagelr: 0.1", "stagelr has no effect"),
        ("momentum2: 0.999", 'momentum2 has no effect with type "SGD"'),
        ('type: "Adam" rms_decay: 0.9', 'it is for type "RMSProp"'),
        ("weight_decay: -0.1", "makes the weights grow"),
        ("momentum: 9", "momentum is 9"),
        ("clip_gradients: 0", "-1 turns clipping off"),
        ("test_iter: 1", "test_interval is not"),
        ("test_interval: 1", "test_iter is not"),
        ('ap_version: "11point"', "no effect without eval_type"),
    ],
)
def test_what_cannot_be_meant_gets_a_warning_and_runs(settings, message, caplog):
    solver = make_solver(settings)
    solver.step(1)
    assert solver.iter == 1
    assert message in caplog.text


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (REGRESSION.rpartition("layer")[0], "has no loss"),
        (
            REGRESSION.replace("lr_mult: 1", "lr_mult: 0").replace("lr_mult: 2", "lr_mult: 0"),
            "no parameter",
        ),
        (REGRESSION.replace('top: "loss"', "propagate_down: [false, false]"), "no parameter"),
    ],
    ids=["no loss", "frozen", "cut off"],
)
def test_a_net_that_cannot_learn_gets_a_warning(net, message, caplog):
    make_solver()
    assert not caplog.text
    make_solver(net=net)
    assert message in caplog.text


def test_the_command_warns_of_inputs_that_nothing_fills(caplog):
    feed = 'layer { type: "Input" top: "x" top: "y" input_param { shape { dim: [4, 2] } } }'
    write_solver("max_iter: 1", feed + REGRESSION[REGRESSION.index('layer { name: "fit"') :])
    assert command("train -solver solver.prototxt") == 0
    assert "Nothing fills the inputs ['x', 'y']" in caplog.text


def test_a_test_net_whose_layer_is_never_trained_gets_a_warning(caplog):
    other = REGRESSION.replace('name: "fit"', 'name: "fitted"')
    make_solver(f"test_iter: 1 test_interval: 1 test_net_param {{ {other} }}")
    assert "the training net has none for ['fitted']" in caplog.text


def test_a_test_net_that_does_not_fit_is_refused_before_training():
    other = REGRESSION.replace("dim: 4 dim: 3", "dim: 4 dim: 9")
    solver = make_solver(
        f"max_iter: 5 test_iter: 1 test_interval: 5 test_initialization: false "
        f"test_net_param {{ {other} }}"
    )
    with pytest.raises(caffelite.errors.ShapeError, match='"fit"'):
        solver.solve()
    assert solver.iter == 0
