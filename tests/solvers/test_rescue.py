"""An exception that ends `solve` leaves a snapshot, from which the run goes on bit for bit."""

import os
import random
import shutil
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import caffelite
from caffelite.data.image_sources import DatumSource
from caffelite.errors import DataError, DivergenceError
from caffelite.solvers import snapshots, update
from tests.full_disk import files_limited_to
from tests.solvers.helpers import (
    RESTLESS,
    RESTLESS_SETTINGS,
    command,
    definition,
    files_here,
    make_solver,
    run,
    weights_in,
    write_database,
    write_solver,
)

SEEDS = int(os.environ.get("CAFFELITE_TEST_SEEDS", "6"))
SETTINGS = f"{RESTLESS_SETTINGS} max_iter: 24 snapshot: 7 display: 4"
NET = f"""{RESTLESS.replace("batch_size: 5", "batch_size: 5 prefetch: 0")}
layer {{ name: "drift" type: "Python" bottom: "fit" top: "drift" loss_weight: 0.1
  python_param {{ module: "{__name__}" layer: "Drift" }} }}"""


class Trouble(Exception):
    pass


class Fuse:
    """Raises at the chosen visit of the chosen place."""

    def __init__(self, place=None, visit=0):
        self.place, self.left, self.visits, self.error = place, visit, 0, Trouble()

    def visit(self, place):
        if place == self.place:
            self.visits += 1
            if self.visits == self.left:
                raise self.error


fuse = Fuse()


class Drift(caffelite.Layer):
    """Pulls its bottom to a centre, which it moves itself, by a count that it edits in place."""

    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.passes = np.zeros(1, int)

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        self.passes += 1
        self.blobs[0].data[...] += 0.01 * np.sin(self.passes)
        fuse.visit("Python layer" if self.phase == caffelite.TRAIN else "test")
        top[0].data[0] = np.square(bottom[0].data - self.blobs[0].data).mean()

    def backward(self, top, propagate_down, bottom):
        fuse.visit("Python layer")
        bottom[0].diff[...] = 0.01 * (bottom[0].data - self.blobs[0].data)

    def snapshot_state(self):
        fuse.visit("snapshot_state")
        return {"passes": self.passes}

    def restore_state(self, state):
        self.passes = state["passes"]


def visit_before(monkeypatch, owner, name, place):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a: (fuse.visit(place), original(*a))[1])


def last_snapshot():
    """Weights, history, loss window, rate policy and the state of every layer of both nets."""
    return [Path(f"m_iter_24.{kind}").read_bytes() for kind in ("caffemodel", "solverstate")]


def remove_snapshots():
    for path in Path().glob("m_iter_*"):
        path.unlink()


def assert_resumes_exactly(broken, expected):
    state = snapshots.newest("m")
    assert state == (f"m_iter_{broken.iter}.solverstate" if broken.iter else None)
    make_solver(SETTINGS, NET).solve(state)
    assert last_snapshot() == expected


@pytest.mark.parametrize(
    "place", ["data layer", "Python layer", "test", "callback", "snapshot", "snapshot_state"]
)
def test_an_exception_at_a_random_point_changes_no_bit(place, monkeypatch, caplog):
    def solver_with(new_fuse):
        solver = make_solver(SETTINGS, NET)
        solver.add_callback(lambda: fuse.visit("callback"), lambda: fuse.visit("callback"))
        monkeypatch.setitem(globals(), "fuse", new_fuse)
        return solver

    write_database()
    visit_before(monkeypatch, DatumSource, "batch", "data layer")
    visit_before(monkeypatch, os, "fsync", "snapshot")
    solver_with(Fuse(place)).solve()
    expected, visits = last_snapshot(), fuse.visits
    for visit in random.Random(place).choices(range(1, visits + 1), k=SEEDS):
        remove_snapshots()
        caplog.clear()
        solver = solver_with(Fuse(place, visit))
        with pytest.raises(Trouble) as raised:
            solver.solve()
        assert raised.value is fuse.error
        assert not solver.iter or f"resume from m_iter_{solver.iter}.solverstate" in caplog.text
        assert_resumes_exactly(solver, expected)


def test_a_signal_handler_that_raises_at_any_line_changes_no_bit():
    """As `sys.exit` in a script's handler of SIGTERM. Half of the lines are within an update."""

    def solve_with_signal(line, in_update):
        def trace(frame, event, _):
            nonlocal lines
            if solver.iter == 10 and in_update == (frame.f_code.co_filename == update.__file__):
                lines += 1
                if lines == line:
                    signal.raise_signal(signal.SIGTERM)
            return trace if solver.iter == 10 else None

        solver, lines, tracer = make_solver(SETTINGS, NET), 0, sys.gettrace()
        remove_snapshots()
        sys.settrace(trace)
        try:
            solver.solve()
        except SystemExit:
            assert lines >= line > 0
        finally:
            sys.settrace(tracer)
        return solver, lines

    write_database()
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        for in_update in False, True:
            lines = solve_with_signal(0, in_update)[1]
            expected = last_snapshot()
            for line in random.Random(0).choices(range(1, lines + 1), k=SEEDS):
                solver = solve_with_signal(line, in_update)[0]
                assert solver.iter in (10, 11)
                assert_resumes_exactly(solver, expected)
    finally:
        signal.signal(signal.SIGTERM, previous)


LISTED = """
layer { name: "feed" type: "%s" top: "x" top: "y" %s { source: "list.txt" batch_size: 1 } }
layer { name: "fit" type: "InnerProduct" bottom: "x" top: "fit"
  inner_product_param { num_output: 1 } }
layer { name: "loss" type: "EuclideanLoss" bottom: "fit" bottom: "y" top: "loss" }"""
IMAGES, ROWS = LISTED % ("ImageData", "image_data_param"), LISTED % ("HDF5Data", "hdf5_data_param")


def write_images():
    Image.new("RGB", (1, 1), (1, 0, 1)).save("a.png")
    Path("list.txt").write_text("a.png 1\n" * 5 + "gone.png 2\n")


def test_the_command_saves_the_run_that_a_missing_image_ends(caplog):
    write_images()
    write_solver("max_iter: 9 momentum: 0.5", IMAGES)
    assert command("train -solver solver.prototxt") == 1
    assert "resume from m_iter_5.solverstate" in caplog.messages[-2]
    assert "gone.png" in caplog.messages[-1]
    shutil.copy("a.png", "gone.png")
    assert command("train -solver solver.prototxt -resume") == 0
    resumed = weights_in("m_iter_9.caffemodel")
    assert command("train -solver solver.prototxt") == 0
    assert resumed.tobytes() == weights_in("m_iter_9.caffemodel").tobytes()


def test_the_same_solver_goes_on_after_the_faulty_batch():
    write_images()
    Path("gone.png").write_text("no image")
    solver = make_solver("max_iter: 9", IMAGES)
    with pytest.raises(DataError):
        solver.solve()
    solver.solve()
    assert solver.iter == 9


def test_a_nan_in_the_data_leaves_sound_weights_to_save():
    with h5py.File("a.h5", "w") as file:
        file["x"], file["y"] = [[1.0], [2.0], [np.nan]], [1.0, 2.0, 3.0]
    Path("list.txt").write_text("a.h5")
    with pytest.raises(DivergenceError, match=r'"feed".*iteration 2.*batch holds NaN'):
        make_solver("max_iter: 9", ROWS).solve()
    assert snapshots.newest("m") == "m_iter_2.solverstate"


def fail_at_iteration_3(solver):
    solver.add_callback(lambda: 1 / (solver.iter - 3), int)
    with pytest.raises(ZeroDivisionError):
        solver.solve()


@pytest.mark.parametrize(
    ("settings", "in_file", "saved"),
    [
        ('snapshot_prefix: "m" snapshot_after_train: false', False, "m"),
        ('snapshot_prefix: ""', True, "solver"),
        ('snapshot_prefix: "" snapshot: 100', False, "solver"),
        ('snapshot_prefix: "" snapshot_after_train: false', True, None),
        ('snapshot_prefix: ""', False, None),
    ],
)
def test_a_run_is_saved_if_it_has_a_place_for_snapshots(settings, in_file, saved):
    text = definition(f"max_iter: 9 {settings}")
    Path("solver.prototxt").write_text(text)
    fail_at_iteration_3(caffelite.get_solver("solver.prototxt" if in_file else text))
    states = [name for name in files_here() if name.endswith(".solverstate")]
    assert states == ([f"{saved}_iter_3.solverstate"] if saved else [])


@pytest.mark.posix("fork")
def test_a_forked_child_that_exits_through_solve_saves_nothing():
    write_solver("max_iter: 3 snapshot_after_train: false")
    script = """if True:
        import os, sys, caffelite
        solver = caffelite.get_solver("solver.prototxt")
        solver.add_callback(lambda: os.wait() if os.fork() else sys.exit(), int)
        solver.solve()
    """
    run([sys.executable, "-c", script])
    assert not snapshots.newest("m")


@pytest.mark.posix("resource limits")
def test_a_failure_to_save_does_not_hide_the_exception(caplog):
    solver = make_solver("max_iter: 1")
    solver.solve()
    solver.param.max_iter = 9
    with files_limited_to(10):
        fail_at_iteration_3(solver)
    assert "Iteration 3 could not be saved: m_iter_3.solverstate: cannot write" in caplog.text


def test_a_snapshot_that_the_script_has_removed_is_written_again():
    solver = make_solver("max_iter: 9")
    solver.step(3)
    solver.snapshot()
    expected = {path: path.read_bytes() for path in Path().glob("m_iter_3.*")}
    remove_snapshots()
    fail_at_iteration_3(solver)
    assert len(expected) == 2
    assert {path: path.read_bytes() for path in Path().glob("m_iter_*")} == expected


def test_weights_that_are_half_updated_are_not_saved(monkeypatch, caplog):
    solver = make_solver("max_iter: 9")
    solver.step(2)
    monkeypatch.setattr(update.Updater, "apply", lambda *_: 1 / 0)
    fail_at_iteration_3(solver)
    assert not files_here()
    assert "in the middle of an update" in caplog.text
