"""Two or three ranks on this host, started by the mpiexec of the mpich wheel."""

import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite import system
from caffelite.cli.demo import files as demo
from caffelite.core import cpu
from caffelite.errors import UsageError
from caffelite.solvers import cpu_shares, snapshots, stalls
from caffelite.solvers.world import launched_count, world
from tests.solvers.helpers import (
    RESTLESS,
    RESTLESS_SETTINGS,
    TRAIN,
    finish,
    make_solver,
    read_until,
    run,
    started,
    weights_in,
    weights_of,
    write_database,
    write_solver,
)


def mpiexec(ranks, command):
    return [str(Path(sys.executable).with_name("mpiexec")), "-n", str(ranks), *command]


def script(text):
    start = "import os, sys, caffelite, numpy as np\nrank = caffelite.solver_rank()\nif True:"
    return [sys.executable, "-c", start + text]


@pytest.mark.posix("MPICH")
def test_two_ranks_of_32_reach_the_weights_of_one_process_of_64():
    demo.write_all(demo.load_sample(), iterations=10)
    alone = caffelite.get_solver("solver.prototxt")
    start = weights_of(alone.net)
    alone.step(10)
    net = Path("train_test.prototxt")
    net.write_text(net.read_text().replace("batch_size: 64", "batch_size: 32"))

    output = run(mpiexec(2, TRAIN))

    assert output.count("Solving LeNet") == output.count("Snapshotting to") == 1
    assert np.abs(weights_of(alone.net) - start).max() > 1e-2
    together = weights_in("lenet_iter_10.caffemodel")
    np.testing.assert_allclose(together, weights_of(alone.net), rtol=0, atol=1e-4)


@pytest.mark.posix("MPICH")
def test_in_float64_only_rounding_tells_two_ranks_from_one_process():
    """With a shuffle, crops, clipping and iter_size; LeNet in float32 also flips some maxima."""
    write_database()
    plain = re.sub(r'layer { name: "(norm|drop)".*\n', "", RESTLESS)
    settings = f"{RESTLESS_SETTINGS} max_iter: 10 clip_gradients: 1 delta: 1e-3"
    write_solver(settings, plain)
    run(mpiexec(2, script(' caffelite.get_solver("solver.prototxt", np.float64).solve()')))
    alone = make_solver(
        settings, plain.replace("batch_size: 5", "batch_size: 10"), dtype=np.float64
    )
    alone.step(10)
    np.testing.assert_allclose(weights_in("m_iter_10.caffemodel"), weights_of(alone.net), 0, 1e-12)


@pytest.mark.posix("MPICH")
def test_all_ranks_get_a_tests_result_and_stop_early_together():
    write_database()
    settings = 'monitor: "loss" patience: 1 max_iter: 500 snapshot: 10'
    write_solver(f"{RESTLESS_SETTINGS} {settings}", RESTLESS)
    body = """
        solver = caffelite.get_solver("solver.prototxt")
        solver.solve()
        stopped = solver.iter
        solver.solve(f"m_iter_{stopped - 10}.solverstate")
        np.save(str(rank), [stopped, solver.iter, solver.test()["loss"]])
    """
    run(mpiexec(2, script(body)))
    stopped, again, loss = np.load("0.npy")
    assert 10 < stopped == again < 500
    assert np.load("1.npy").tolist() == [stopped, again, loss]
    best = weights_in("m_best.caffemodel")
    np.testing.assert_array_equal(best, weights_in(f"m_iter_{stopped - 10:.0f}.caffemodel"))


@pytest.mark.posix("MPICH")
def test_unseeded_ranks_in_a_script_deal_one_shuffle_and_stay_equal():
    write_database(count=30, classes=30)
    net = RESTLESS.replace("num_output: 3", "num_output: 30").replace("rand_skip: 9", "")
    write_solver(f"{RESTLESS_SETTINGS} random_seed: -1", net)
    body = """
        solver, labels = caffelite.get_solver("solver.prototxt"), []
        net = solver.net
        net.after_forward(lambda i: i or labels.extend(net.blobs["label"].data))
        try:
            solver.restore("absent")  # Only the root looks, but all must hear of it.
        except caffelite.errors.FileError as error:
            assert "absent" in str(error)
        if rank == 0:
            net.params["fit"][1].data[...] = 5
        solver.step(1)
        weights = np.concatenate([b.data.ravel() for blobs in net.params.values() for b in blobs])
        facts = caffelite.solver_count(), caffelite.get_num_threads()
        np.savez(str(rank), labels=labels, weights=weights, facts=facts)
    """
    run(mpiexec(3, script(body)), CAFFELITE_NUM_THREADS="", OMP_NUM_THREADS="")
    ranks = [dict(np.load(f"{rank}.npz")) for rank in range(3)]
    assert sorted(np.concatenate([each["labels"] for each in ranks])) == list(range(30))
    assert len({each["weights"].tobytes() for each in ranks}) == 1  # BatchNorm's too.
    assert ranks[2]["weights"][-1] > 4
    assert ranks[2]["facts"].tolist() == [3, max(1, cpu.usable_cpus() // 3)]


@pytest.mark.posix("MPICH")
def test_a_killed_rank_ends_the_job_and_the_resumed_one_is_exact():
    write_database()
    write_solver(f'{RESTLESS_SETTINGS} max_iter: 14 snapshot_prefix: "whole"', RESTLESS)
    run(mpiexec(2, TRAIN))
    write_solver(f"{RESTLESS_SETTINGS} max_iter: 14 snapshot: 4", RESTLESS)
    body = """
        solver = caffelite.get_solver("solver.prototxt")
        solver.add_callback(lambda: (rank, solver.iter) == (1, 9) and os.kill(os.getpid(), 9), int)
        solver.solve()
    """
    run(mpiexec(2, script(body)), status=None)
    assert "Resuming from m_iter_8.solverstate" in run(mpiexec(2, [*TRAIN, "-resume"]))
    assert weights_in("m_iter_14.caffemodel").tobytes() == (
        weights_in("whole_iter_14.caffemodel").tobytes()
    )


@pytest.mark.posix("MPICH")
def test_an_exception_on_any_rank_is_saved_by_all_and_resumed_exactly():
    write_database()
    write_solver(f"{RESTLESS_SETTINGS} max_iter: 14", RESTLESS)
    body = """
        def weights(solver):
            return [b.data.tobytes() for blobs in solver.net.params.values() for b in blobs]

        def fail(*_):
            if rank in culprits and solver.iter == iteration:
                raise KeyError("only here")

        unbroken = caffelite.get_solver("solver.prototxt")
        unbroken.solve()
        for culprits, iteration, attach in [
            ([1], 3, lambda: solver.net.after_backward(fail)),
            ([0], 4, lambda: solver.net.after_forward(fail)),
            ([0, 1], 5, lambda: solver.add_callback(fail, int)),
            ([1], 6, lambda: solver.add_callback(int, fail)),
            ([0], 10, lambda: solver.test_nets[0].after_forward(fail)),
        ]:
            solver = caffelite.get_solver("solver.prototxt")
            attach()
            try:
                solver.solve()
            except Exception as error:
                assert isinstance(error, KeyError) == (rank in culprits), error
                assert "only here" in str(error), error
            resumed = caffelite.get_solver("solver.prototxt")
            resumed.solve(f"m_iter_{iteration}.solverstate")
            assert weights(resumed) == weights(unbroken), iteration
    """
    assert run(mpiexec(2, script(body))).count("are saved") == 5


@pytest.mark.posix("MPICH")
def test_a_failed_rank_does_not_wait_for_good_for_one_that_is_stuck():
    write_solver("max_iter: 5")
    body = """
        import time, caffelite.solvers.mpi
        caffelite.solvers.mpi._PATIENCE_SECONDS = 0.1
        solver = caffelite.get_solver("solver.prototxt")
        solver.add_callback(lambda: solver.iter == 2 and time.sleep(999 / rank), int)
        solver.solve()
    """
    output = run(mpiexec(2, script(body)), status=None)
    assert "have not answered" in output
    assert "ZeroDivisionError" in output


@pytest.mark.posix("MPICH")
def test_one_process_resumes_from_two_with_a_warning(caplog):
    write_solver("max_iter: 2")
    run(mpiexec(2, TRAIN))
    solver = make_solver()
    solver.restore("m_iter_2.solverstate")
    assert solver.iter == 2
    assert "written by 2 process(es) and is resumed by 1" in caplog.text


@pytest.mark.posix("MPICH")
def test_bad_data_on_one_rank_ends_the_job_with_that_ranks_message():
    write_database(count=4, classes=4)  # Label 3 is out of range, and is dealt to rank 1.
    write_solver("max_iter: 5", RESTLESS.replace("cursor: SHUFFLING rand_skip: 9", ""))
    output = run(mpiexec(2, TRAIN), status=None)
    assert re.search(r'rank 1: .*layer "loss".*\b3\b', output)
    assert "Traceback" not in output


@pytest.mark.posix("MPICH")
def test_a_scripts_own_exception_on_one_rank_ends_the_job():
    write_solver()
    body = """
        solver = caffelite.get_solver("solver.prototxt")
        if rank == 1:
            raise KeyError("only here")
        solver.step(5)
    """
    assert "KeyError: 'only here'" in run(mpiexec(2, script(body)), status=None)


@pytest.mark.posix("MPICH")
def test_a_signal_to_one_rank_stops_all_with_a_snapshot():
    write_solver("max_iter: 2000000000 display: 1000000")
    announce = ["sh", "-c", 'echo "$PMI_RANK is $$"; exec "$@"', "sh", *TRAIN]
    with started(mpiexec(2, announce)) as child:
        process = re.search(r"1 is (\d+)", read_until(child, "Iteration 0, lr"))
        os.kill(int(process[1]), signal.SIGTERM)
        assert "Optimization stopped early." in finish(child)
    assert snapshots.newest("m")


@pytest.mark.posix("MPICH")
def test_without_mpi4py_nothing_is_trained():
    write_solver("max_iter: 1")
    Path("mpi4py.py").write_text("raise ImportError('absent')")
    output = run(mpiexec(2, TRAIN), status=None)
    assert 'pip install ".[mpi]"' in output
    assert not snapshots.newest("m")


@pytest.mark.posix("MPICH")
def test_the_launcher_of_another_mpi_is_noticed():
    write_solver("max_iter: 1")
    assert "started 2 processes, but MPI sees 1" in run(TRAIN, status=1, OMPI_COMM_WORLD_SIZE="2")


@pytest.mark.posix("MPICH")
def test_a_rank_that_does_not_answer_gets_a_warning_and_then_ends_the_job():
    write_solver()
    body = """
        import time, caffelite.solvers.stalls
        caffelite.solvers.stalls._WARNING_SECONDS = 0.2
        solver = caffelite.get_solver("solver.prototxt")
        time.sleep(999 * rank)
        solver.step(1)
    """
    output = run(mpiexec(2, script(body)), status=None, CAFFELITE_MPI_TIMEOUT="2")
    assert "CAFFELITE_MPI_TIMEOUT ends such a job" in output
    assert "no answer from the other ranks" in output.partition("\nF")[2]


@pytest.mark.parametrize("text", ["0", "5 min", "-1"])
def test_a_timeout_must_be_a_count_of_seconds(text):
    with pytest.raises(UsageError, match=f'seconds above 0, not "{text}"'):
        stalls.timeout_in({"CAFFELITE_MPI_TIMEOUT": text})


@pytest.mark.parametrize(
    ("variable", "count", "warns"),
    [
        ("SLURM_STEP_NUM_TASKS", 4, True),
        ("SLURM_STEP_NUM_TASKS", 1, False),
        ("SLURM_NTASKS", 4, False),
    ],
)
def test_copies_under_srun_get_a_warning(variable, count, warns, monkeypatch, caplog):
    monkeypatch.setenv(variable, str(count))
    assert world.__wrapped__().count == 1
    assert ("srun has started 4 copies" in caplog.text) == warns == bool(caplog.text)


@pytest.mark.parametrize(
    ("environ", "users", "warns"),
    [
        ({"OMPI_COMM_WORLD_SIZE": "2"}, [1, 1, 0, 0], True),
        ({"OMPI_COMM_WORLD_SIZE": "4"}, [1, 1, 1, 1], False),
        ({"OMPI_COMM_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}, [1, 1, 0, 0], False),
        ({"PMI_SIZE": "2"}, [1, 1, 0, 0], False),
    ],
)
def test_open_mpis_pinning_gets_a_warning_if_cpus_idle(environ, users, warns, monkeypatch, caplog):
    mask = {0}
    monkeypatch.setattr(os, "cpu_count", lambda: 8)  # Of which this job may have four.
    monkeypatch.setattr(system, "allowed_cpus", lambda: set(mask))

    def pin(cpus):
        mask.clear()
        mask.update(set(cpus) & set(range(4)))

    monkeypatch.setattr(system, "pin_to_cpus", pin)
    monkeypatch.setattr(cpu, "usable_cpus", lambda: len(mask))
    monkeypatch.setattr(cpu, "get_num_threads", lambda: 1)
    monkeypatch.setattr(cpu, "set_num_threads", int)
    cpu_shares.take_share(np.array(users), environ)
    assert ("2 of its 4 CPUs" in caplog.text and "--bind-to none" in caplog.text) == warns
    assert mask == {0}


@pytest.mark.parametrize(
    ("environ", "count"), [({}, 1), ({"PMI_SIZE": "4"}, 4), ({"PMIX_RANK": "0"}, None)]
)
def test_launched_count(environ, count):
    assert launched_count(environ) == count


def test_alone_pycaffes_functions_set_the_share_and_nccl_points_to_mpiexec():
    assert (caffelite.solver_rank(), caffelite.solver_count(), caffelite.has_nccl()) == (
        0,
        1,
        False,
    )
    try:
        caffelite.set_solver_count(4)
        caffelite.set_solver_rank(3)
        assert (caffelite.solver_rank(), caffelite.solver_count()) == (3, 4)
    finally:
        caffelite.set_solver_rank(0)
        caffelite.set_solver_count(1)
    with pytest.raises(UsageError, match="1 or more"):
        caffelite.set_solver_count(0)
    with pytest.raises(UsageError, match="mpiexec"):
        caffelite.NCCL.new_uid()
