import logging
import math

import numpy as np
import pytest

import caffelite
from caffelite.layer_types import gradient_scaler
from tests.layer_types.alone import Alone

SETTINGS = "{ lower_bound: 0.25 upper_bound: 2 alpha: 3 max_iter: 8 }"


def scheduled(iteration, lower=0.25, upper=2, alpha=3, max_iter=8):
    return lower + (upper - lower) * (2 / (1 + math.exp(-alpha * min(1, iteration / max_iter))) - 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_outside_a_solver_it_only_reverses_the_gradient(dtype):
    run = Alone(f'type: "GradientScaler" gradient_scaler_param {SETTINGS}', [1, -2], dtype=dtype)
    assert run.layer.coefficient == 1
    assert run.forward().tolist() == [1, -2]
    assert run.backward([3, 4]).tolist() == [-3, -4]


@pytest.mark.parametrize("iteration", [0, 3, 8, 1000])
@pytest.mark.parametrize(
    "spelling",
    [
        'type: "GradientScaler" gradient_scaler_param',
        'type: "GSL" gradient_scale_param',
        'type: "gsl" gradient_scale_param',
    ],
)
def test_the_coefficient_follows_the_iteration(spelling, iteration):
    run = Alone(f"{spelling} {SETTINGS}", [1])
    run.layer.progress.iteration = iteration
    run.forward()
    assert run.layer.coefficient == pytest.approx(scheduled(iteration))
    assert run.backward(2) == pytest.approx(-2 * scheduled(iteration))


def test_defaults():
    layer = Alone('type: "GradientScaler"', [1]).layer
    layer.progress.iteration = 1
    assert layer.coefficient == pytest.approx(scheduled(1, 0, 1, 10, 1))


def test_it_logs_at_most_once_a_second(caplog, monkeypatch):
    run = Alone('type: "GradientScaler"', [1])
    run.layer.progress.iteration = 0
    run.forward()
    with caplog.at_level(logging.INFO, "caffelite"):
        for now in (5.0, 5.5, 5.9, 6.0, 6.5):
            monkeypatch.setattr(gradient_scaler.time, "monotonic", lambda now=now: now)
            run.backward(1)
    assert caplog.messages == ["GradientScaler layer: coefficient = 0"] * 2


def test_only_a_solvers_training_net_is_scheduled_also_after_a_resume(tmp_path):
    definition = f"""
        base_lr: 1 lr_policy: "fixed" test_iter: 1 test_interval: 100
        snapshot_prefix: "{tmp_path.as_posix()}/run"
        net_param {{
          layer {{ name: "w" type: "Parameter" top: "w" parameter_param {{ shape {{ dim: 1 }} }} }}
          layer {{ name: "reverse" type: "GradientScaler" bottom: "w" top: "y" loss_weight: 1
                   gradient_scaler_param {SETTINGS} }}
        }}"""
    first = caffelite.SGDSolver(definition)
    first.step(3)
    first.snapshot()
    resumed = caffelite.SGDSolver(definition)
    resumed.restore(tmp_path / "run_iter_3.solverstate")
    resumed.step(2)
    assert resumed.net.params["w"][0].data == pytest.approx(sum(map(scheduled, range(5))))
    assert resumed.test_nets[0].layer_dict["reverse"].coefficient == 1
