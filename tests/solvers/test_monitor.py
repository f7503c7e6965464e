"""`Solver.test`, the best weights, and stopping early."""

import logging
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite.core import registry
from caffelite.errors import DefinitionError, UsageError
from tests.solvers.helpers import (
    REGRESSION,
    RESTLESS,
    RESTLESS_SETTINGS,
    files_here,
    make_solver,
    weights_in,
    weights_of,
    write_database,
)

NAN = float("nan")
EACH_ITERATION = "test_iter: 1 test_interval: 1"


class Scripted(caffelite.Layer):
    """Gives the next of the numbers in its block `script_param`."""

    def setup(self, bottom, top):
        self.scores, self.place = [float(word) for word in self.param_str.split()[1::2]], 0

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        top[0].data[0] = self.scores[self.place]
        self.place += 1

    def snapshot_state(self):
        return {"place": self.place}

    def restore_state(self, state):
        self.place = int(state["place"])


@pytest.fixture(autouse=True)
def _scripted_types(monkeypatch):
    for name in ("Score", "ScoreLoss"):
        monkeypatch.setitem(registry._from_users, name, Scripted)


def scripted(scores, settings, kind="Score", more=""):
    script = " ".join(f"next: {score}" for score in scores)
    score = f"""layer {{ name: "s" type: "{kind}" top: "score" include {{ phase: TEST }}
        script_param {{ {script} }} {more} }}"""
    return make_solver(f'{EACH_ITERATION} monitor: "score" {settings}', REGRESSION + score)


def weights_after(iterations):
    solver = make_solver()
    solver.step(iterations)
    return weights_of(solver.net)


def test_test_returns_the_mean_of_each_output_for_the_present_weights():
    net = """
        layer { name: "feed" type: "MemoryData" top: "x" top: "y"
                memory_data_param { batch_size: 2 channels: 1 height: 1 width: 1 } }
        layer { name: "fit" type: "InnerProduct" bottom: "x" top: "fit"
                inner_product_param { num_output: 1 } }
        layer { name: "loss" type: "EuclideanLoss" bottom: "fit" bottom: "y" top: "loss" }
        layer { name: "both" type: "Tile" bottom: "fit" top: "both" tile_param { tiles: 2 } }
    """
    solver = make_solver("test_iter: [1, 2]", net)
    solver.net.params["fit"][0].data[...] = 3
    for test_net in solver.test_nets:
        test_net.set_input_arrays(np.arange(4.0).reshape(4, 1, 1, 1), np.zeros(4))

    first, second = solver.test(), solver.test(1)

    assert type(first["loss"]) is float
    assert (first["loss"], second["loss"]) == (9 / 4, (9 + 36 + 81) / 8)
    assert second["both"].tolist() == [[3, 3], [6, 6]]
    assert solver.iter == 0
    for index in (2, -1):
        with pytest.raises(UsageError, match=f"no test net #{index}: the solver has 2"):
            solver.test(index)
    solver.param.test_iter[1] = 0
    with pytest.raises(UsageError, match="#1 has no batches to run: set its test_iter"):
        solver.test(1)


@pytest.mark.parametrize(
    ("scores", "kind", "more", "best", "last"),
    [
        ([1, 3, 2, 4, 4, 0, 9], "Score", "", 3, 5),
        ([1, 0, 0, 9], "Score", "", 0, 2),
        ([NAN, 1, NAN, "inf", 9], "Score", "", 1, 3),
        ([5, 3, 4, 3, 0], "ScoreLoss", "", 1, 3),
        ([5, 3, 4, 3, 0], "ScoreLoss", "loss_weight: 0", 1, 3),
        ([5, 3, 4, 3, 0], "Score", "loss_weight: 2", 1, 3),
    ],
)
def test_solve_keeps_the_best_and_stops(scores, kind, more, best, last, caplog):
    caplog.set_level(logging.INFO, "caffelite")
    solver = scripted(scores, "patience: 2 max_iter: 100", kind, more)
    solver.solve()
    assert solver.iter == last
    assert f"in 2 test(s). The best was {scores[best]}, at iteration {best}." in caplog.text
    assert set(files_here()) == {
        *("m_best.caffemodel", f"m_iter_{last}.caffemodel", f"m_iter_{last}.solverstate")
    }
    np.testing.assert_array_equal(weights_in("m_best.caffemodel"), weights_after(best))


def test_the_last_test_counts_once_and_step_never_stops():
    solver = scripted([1, 0, 2, 2, 0, 0, 0, 0, 0, 0], "patience: 2 max_iter: 2")
    solver.solve()
    np.testing.assert_array_equal(weights_in("m_best.caffemodel"), weights_after(2))
    solver.param.max_iter = 100
    solver.solve()
    assert solver.iter == 4
    solver.step(3)
    assert solver.iter == 7


@pytest.mark.parametrize("ending", ["", ".h5"])
def test_a_resumed_run_remembers_the_best_and_the_wait(ending):
    scores = [1, 5, 2, 3, 4, 6, 0, 0, 0, 0]
    settings = f"max_iter: 100 snapshot: 1 snapshot_format: {0 if ending else 1}"
    scripted(scores, f"{settings} patience: 3").solve()
    best = Path(f"m_best.caffemodel{ending}").read_bytes()
    for start in (3, 4):
        resumed = scripted(scores, f"{settings} patience: 3")
        resumed.solve(f"m_iter_{start}.solverstate{ending}")
        assert resumed.iter == 4
        assert Path(f"m_best.caffemodel{ending}").read_bytes() == best

    patient = scripted(scores, f"{settings} patience: 4")
    patient.solve(f"m_iter_4.solverstate{ending}")
    assert patient.iter == 9
    patient.net.copy_from(f"m_best.caffemodel{ending}")
    np.testing.assert_array_equal(weights_of(patient.net), weights_after(5))


def test_a_run_that_stopped_early_goes_on_as_if_it_never_had():
    write_database()
    settings = f'{RESTLESS_SETTINGS} monitor: "loss" max_iter: 200'
    stopped = make_solver(f"{settings} patience: 1", RESTLESS)
    stopped.solve()
    assert stopped.iter < 200
    for prefix, state in ("a", f"m_iter_{stopped.iter}.solverstate"), ("b", None):
        make_solver(f'{settings} snapshot_prefix: "{prefix}"', RESTLESS).solve(state)
    files = files_here()
    assert files["a_iter_200.caffemodel"] == files["b_iter_200.caffemodel"]
    assert files["a_best.caffemodel"] == files["b_best.caffemodel"]


def test_a_failure_after_a_test_does_not_count_that_test_twice():
    scores, settings = [5, 1, 1, 1, 1], "max_iter: 100 patience: 3"
    solver = scripted(scores, settings)
    solver.add_callback(lambda: 1 / (2 - solver.iter), lambda: None)
    with pytest.raises(ZeroDivisionError):
        solver.solve()
    resumed = scripted(scores, settings)
    resumed.solve("m_iter_2.solverstate")
    assert resumed.iter == 3


def test_a_new_run_sets_the_best_of_an_earlier_one_aside(caplog):
    scripted([1, 2, 3], "max_iter: 2").solve()
    scripted([1, 2, 0], "max_iter: 2").solve()
    assert "m_best.caffemodel is from an earlier run" in caplog.text
    np.testing.assert_array_equal(weights_in("m_earlier_best.caffemodel"), weights_after(2))
    np.testing.assert_array_equal(weights_in("m_best.caffemodel"), weights_after(1))


def test_another_output_starts_a_new_record():
    solver = scripted([-5, -6, -7], "patience: 2")
    solver.step(2)
    solver.param.monitor = "loss"
    solver.step(1)
    np.testing.assert_array_equal(weights_in("m_best.caffemodel"), weights_after(2))
    solver.param.monitor = "lost"
    with pytest.raises(DefinitionError, match='Did you mean "loss"'):
        solver.step(1)
