import multiprocessing
import os
import re
import signal
import sys
import threading
import time

import numpy as np
import pytest

from caffelite.cli.commands import train
from caffelite.solvers import signals, snapshots
from caffelite.solvers.signals import Effect
from tests.solvers.helpers import (
    TRAIN,
    command,
    finish,
    make_solver,
    read_until,
    run,
    started,
    weights_of,
    write_solver,
)

ENDLESS = "max_iter: 2000000000 display: 1000000"


@pytest.fixture(autouse=True)
def _default_ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def signal_in_iteration(solver, iteration, number):
    solver.net.after_forward(
        lambda layer: solver.iter == iteration and layer == 1 and signal.raise_signal(number)
    )


def test_ctrl_c_lands_between_iterations_and_training_can_go_on():
    unbroken = make_solver("momentum: 0.9")
    unbroken.step(6)
    solver = make_solver("momentum: 0.9")
    signal_in_iteration(solver, 2, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        solver.step(6)
    assert solver.iter == 3
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    solver.step(3)
    np.testing.assert_array_equal(weights_of(solver.net), weights_of(unbroken.net))


def test_ctrl_c_in_solve_leaves_a_snapshot():
    solver = make_solver("max_iter: 9")
    signal_in_iteration(solver, 2, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        solver.solve()
    assert snapshots.newest("m") == "m_iter_3.solverstate"


def test_a_second_ctrl_c_does_not_wait():
    def stuck():
        signal.raise_signal(signal.SIGINT)
        time.sleep(0.6)
        signal.raise_signal(signal.SIGINT)

    solver = make_solver()
    solver.add_callback(stuck, lambda: None)
    with pytest.raises(KeyboardInterrupt):
        solver.step(1)
    assert solver.iter == 0


def test_a_scripts_own_handler_is_left_alone():
    seen, solver = [], make_solver()
    signal.signal(signal.SIGINT, lambda *_: seen.append(solver.iter))
    signal_in_iteration(solver, 1, signal.SIGINT)
    solver.step(4)
    assert (seen, solver.iter) == ([1], 4)


def in_forked_child(function):
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(function()))
    child.start()
    child.join()
    return answers.get()


@pytest.mark.posix("fork")
def test_a_forked_child_gets_the_handlers_that_the_script_had():
    def handlers_and_mask():
        numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1
        names = [getattr(each, "__name__", each) for each in map(signal.getsignal, numbers)]
        return names, signal.pthread_sigmask(signal.SIG_BLOCK, [])

    def own_handler(*_):
        pass

    solver, seen = make_solver("max_iter: 1"), []
    solver.add_callback(lambda: seen.append(in_forked_child(handlers_and_mask)), int)
    previous = signal.signal(signal.SIGUSR1, own_handler)
    try:
        expected = handlers_and_mask()
        with signals.watching({signal.SIGHUP: Effect.SNAPSHOT, signal.SIGTERM: Effect.STOP}):
            solver.solve()
        assert seen == [expected] == [handlers_and_mask()]
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("in_thread", [False, True], ids=["main thread", "a pool's thread"])
@pytest.mark.posix("fork")
def test_a_worker_ends_however_soon_after_the_fork_it_is_terminated(in_thread):
    def start_and_terminate():
        if (child := os.fork()) == 0:
            time.sleep(2)
            os._exit(0)
        os.kill(child, signal.SIGTERM)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

    def in_a_thread():
        thread = threading.Thread(target=start_and_terminate)
        thread.start()
        thread.join()

    solver, statuses = make_solver("max_iter: 10"), []
    solver.add_callback(in_a_thread if in_thread else start_and_terminate, int)
    solver.solve()
    assert statuses == [-signal.SIGTERM] * 10


def test_a_handler_that_the_script_sets_meanwhile_stays():
    solver = make_solver("max_iter: 1")
    solver.add_callback(lambda: signal.signal(signal.SIGINT, signal.SIG_IGN), int)
    solver.solve()
    assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN


def test_a_solver_runs_in_any_thread():
    solver = make_solver()
    thread = threading.Thread(target=solver.step, args=(3,))
    thread.start()
    thread.join()
    assert solver.iter == 3


def test_a_test_that_is_interrupted_is_repeated_in_full(log):
    settings = "test_iter: 3 test_interval: 2 test_initialization: false"
    make_solver(settings).step(3)
    solver, passes = make_solver(settings), []

    def interrupt_second_pass(layer):
        if layer == 0:
            passes.append(layer)
            if len(passes) == 2:
                signal.raise_signal(signal.SIGINT)

    solver.test_nets[0].after_forward(interrupt_second_pass)
    with signals.watching({signal.SIGINT: Effect.STOP}):
        solver.step(3)
        assert (solver.iter, len(passes)) == (2, 2)
        solver.step(1)
    unbroken, repeated = re.findall("Test net output.*", log.text)
    assert repeated == unbroken


@pytest.mark.parametrize(
    ("number", "settings"), [(signal.SIGINT, ""), (signal.SIGTERM, "snapshot_after_train: false")]
)
@pytest.mark.posix("kill")
def test_the_command_snapshots_and_stops(number, settings):
    write_solver(f"{ENDLESS} {settings}")
    with started(TRAIN) as child:
        read_until(child, "Iteration 0, lr")
        child.send_signal(signal.SIGHUP)
        read_until(child, "Snapshotting solver state")
        time.sleep(0.05)
        child.send_signal(number)
        output = finish(child)
    assert "Optimization stopped early." in output
    make_solver().restore(snapshots.newest("m"))


@pytest.mark.posix("kill")
def test_signal_effects_can_be_swapped():
    write_solver(ENDLESS)
    with started([*TRAIN, "-sigint_effect", "snapshot", "-sighup_effect=stop"]) as child:
        read_until(child, "Iteration 0, lr")
        child.send_signal(signal.SIGINT)
        assert "stopped" not in read_until(child, "Snapshotting solver state")
        child.send_signal(signal.SIGHUP)
        assert "Optimization stopped early." in finish(child)


def test_sigterm_ends_a_script_after_a_snapshot():
    write_solver()
    script = """if True:
        import signal, caffelite
        solver = caffelite.get_solver("solver.prototxt")
        solver.add_callback(lambda: solver.iter == 4 and signal.raise_signal(signal.SIGTERM), int)
        solver.step(9)
    """
    # What the signal's default action leaves: Windows' C library exits with 3.
    run([sys.executable, "-c", script], 3 if sys.platform == "win32" else -signal.SIGTERM)
    assert snapshots.newest("m") == "m_iter_5.solverstate"


def test_the_command_snapshots_at_a_hang_up_or_ctrl_break_and_stops_at_ctrl_c(monkeypatch):
    def solve_with_signals(solver):
        signal_in_iteration(solver, 2, signal.SIGBREAK if os.name == "nt" else signal.SIGHUP)
        signal_in_iteration(solver, 5, signal.SIGINT)
        solver.solve()

    write_solver("max_iter: 20")
    monkeypatch.setattr(train, "solve_with_progress", solve_with_signals)
    assert command("train -solver solver.prototxt") == 0
    states = {name for name in os.listdir() if name.endswith(".solverstate")}
    assert states == {"m_iter_3.solverstate", "m_iter_6.solverstate"}
