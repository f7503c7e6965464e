import errno
import gc
import os
import re
import shutil
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import caffelite
from caffelite.errors import CaffeliteError, DefinitionError, FileError, LimitError, ShapeError
from caffelite.proto.caffe_pb2 import NetParameter, SolverState
from caffelite.solvers import snapshots
from tests.full_disk import files_limited_to
from tests.solvers.helpers import (
    REGRESSION,
    RESTLESS,
    RESTLESS_SETTINGS,
    TRAIN,
    command,
    files_here,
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

FIXTURES = Path(__file__).parent / "fixtures"
formats = pytest.mark.parametrize(
    ("form", "ending"), [("snapshot_format: BINARYPROTO", ""), ("snapshot_format: HDF5", ".h5")]
)


def reported(log):
    """The losses, rates and test scores that were logged, without the timings."""
    lines = [re.sub(r" \(\S+ iter/s.*?\)", "", line) for line in log.messages if " = " in line]
    lines = [line for line in lines if "coefficient" not in line]  # It is logged by the clock.
    log.clear()
    return lines


@formats
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_resumed_run_repeats_the_unbroken_one(form, ending, dtype, log):
    write_database()
    settings = f"{RESTLESS_SETTINGS} {form} display: 1"
    unbroken = make_solver(settings, RESTLESS, dtype=dtype)
    unbroken.step(17)
    unbroken.snapshot()
    log.clear()
    unbroken.step(30)
    expected = reported(log)

    resumed = make_solver(f"{settings} random_seed: 99", RESTLESS, dtype=dtype)
    resumed.step(3)
    resumed.restore(Path(f"m_iter_17.solverstate{ending}"))
    log.clear()
    resumed.step(30)

    assert reported(log) == expected
    assert any("Plateau" in line for line in expected)
    assert weights_of(resumed.net).tobytes() == weights_of(unbroken.net).tobytes()


def test_recurrent_state_is_resumed():
    net = """
    layer { name: "feed" type: "DummyData" top: "x" top: "cont" dummy_data_param {
      shape { dim: 2 dim: 1 dim: 3 } shape { dim: 2 dim: 1 }
      data_filler { type: "gaussian" } data_filler { value: 1 } } }
    layer { name: "lstm" type: "LSTM" bottom: "x" bottom: "cont" top: "h" loss_weight: 1
      recurrent_param { num_output: 2 weight_filler { type: "xavier" } } }"""
    unbroken = make_solver("snapshot: 2", net)
    unbroken.step(3)
    resumed = make_solver(net=net)
    resumed.restore("m_iter_2.solverstate")
    resumed.step(1)
    np.testing.assert_array_equal(weights_of(resumed.net), weights_of(unbroken.net))


def test_kill_9_at_random_moments_changes_no_bit():
    write_database()
    write_solver(f'{RESTLESS_SETTINGS} max_iter: 120 snapshot_prefix: "whole"', RESTLESS)
    run(TRAIN)
    write_solver(f"{RESTLESS_SETTINGS} max_iter: 120 snapshot: 3", RESTLESS)
    rng, reached = np.random.default_rng(0), []
    while len(reached) < 5 and not os.path.exists("m_iter_120.solverstate"):
        with started([*TRAIN, "-resume"]) as child:
            read_until(child, "Snapshotting to")
            time.sleep(rng.uniform(0, 0.03))
        reached.append(snapshots.newest("m"))
    assert "Resuming from m_iter_" in run([*TRAIN, "-resume"]) or not any(reached)
    assert reached[0] != "m_iter_120.solverstate"
    assert weights_in("m_iter_120.caffemodel").tobytes() == (
        weights_in("whole_iter_120.caffemodel").tobytes()
    )


def test_a_state_never_stands_beside_another_runs_weights(monkeypatch):
    """Looks at the folder after each rename, which is what a kill would leave."""
    make_solver("max_iter: 2").solve()
    old, seen, replace = files_here(), [], Path.replace
    monkeypatch.setattr(Path, "replace", lambda *a: (replace(*a), seen.append(files_here())))
    make_solver("max_iter: 2 random_seed: 2").solve()
    names = "m_iter_2.caffemodel", "m_iter_2.solverstate"
    whole = [tuple(map(each.get, names)) for each in (old, files_here())]
    pairs = [tuple(map(each.get, names)) for each in seen]
    assert whole[0][0] != whole[1][0]
    assert whole[1] in pairs
    assert all(pair in whole or pair[1] is None for pair in pairs)


@formats
@pytest.mark.parametrize("room", [0.2, 0.99], ids=["for neither", "almost for both"])
@pytest.mark.posix("resource limits")
def test_a_full_disk_leaves_the_older_snapshot_and_no_litter(form, ending, room):
    make_solver(f"{form} max_iter: 2").solve()
    before, solver = files_here(), make_solver(f"{form} random_seed: 2")
    solver.step(2)
    size = int(room * max(map(len, before.values())))
    with files_limited_to(size), pytest.raises(FileError, match=r"^m_iter_2\.\S+: cannot write"):
        solver.snapshot()
    assert files_here() == before
    solver.snapshot()
    assert files_here().keys() == before.keys()
    assert files_here() != before


@pytest.mark.posix("resource limits")
def test_the_error_of_an_hdf5_snapshot_can_be_collected_without_a_warning(monkeypatch):
    """Its traceback holds the file's content. Python 3.13 reports a buffer that cannot close."""
    solver, unraisable = make_solver("snapshot_format: HDF5"), []
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)
    with files_limited_to(100), pytest.raises(FileError) as raised:
        solver.snapshot()
    raised.value.cycle = raised.value
    del raised
    gc.collect()
    assert not unraisable


def test_a_disk_that_fills_up_only_at_the_flush_loses_nothing_either(monkeypatch):
    make_solver("max_iter: 2").solve()
    before, fsync = files_here(), os.fsync
    state_size = len(before["m_iter_2.solverstate"])

    def fail_for_the_state(descriptor):
        if os.fstat(descriptor).st_size == state_size:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    solver = make_solver("random_seed: 2")
    solver.step(2)
    monkeypatch.setattr(os, "fsync", fail_for_the_state)
    with pytest.raises(FileError, match="No space"):
        solver.snapshot()
    assert files_here() == before


def test_no_folder_is_made_under_the_name_of_home():
    with pytest.raises(FileError, match="only a shell expands ~"):
        make_solver('snapshot: 5 snapshot_prefix: "~/runs/m"').step(1)
    assert not Path("~").exists()


def test_the_folder_is_made_before_the_first_iteration():
    solver, seen = make_solver('max_iter: 1 snapshot_prefix: "a/b/m"'), []
    solver.add_callback(lambda: seen.append(os.listdir("a/b")), lambda: None)
    solver.solve()
    assert seen == [[]]
    assert sorted(os.listdir("a/b")) == ["m_iter_1.caffemodel", "m_iter_1.solverstate"]


@pytest.mark.parametrize("prefix", ["file/m", "x" * 250])
@pytest.mark.parametrize("settings", ["", "snapshot: 3 snapshot_after_train: false"])
def test_an_unusable_prefix_is_refused_before_the_first_iteration(prefix, settings):
    Path("file").touch()
    solver = make_solver(f'max_iter: 5 snapshot_prefix: "{prefix}" {settings}')
    with pytest.raises(FileError, match="snapshot_prefix"):
        solver.solve()
    assert solver.iter == 0


@pytest.mark.parametrize("module", ["solvers.state_files", "net.weights_binary"])
def test_a_file_past_protobufs_limit_is_foreseen_with_the_way_out(module, monkeypatch):
    monkeypatch.setattr(f"caffelite.{module}.MAX_FILE_BYTES", 100)
    solver = make_solver("max_iter: 3 snapshot: 2")
    for train in solver.solve, lambda: solver.step(1):
        with pytest.raises(LimitError, match=r"(solverstate|caffemodel) would .*format: HDF5"):
            train()
    assert (solver.iter, os.listdir()) == (0, [])
    solver.param.snapshot_format = solver.param.HDF5
    solver.solve()
    assert snapshots.newest("m") == "m_iter_3.solverstate.h5"


def test_a_name_that_hdf5_cannot_store_is_foreseen():
    net = REGRESSION.replace('name: "fit"', 'name: "a//b"')
    solver = make_solver("max_iter: 3 snapshot_format: HDF5", net)
    with pytest.raises(CaffeliteError, match=r'trial snapshot .*"a//b" cannot be stored'):
        solver.solve()
    assert (solver.iter, os.listdir()) == (0, [])


@formats
@pytest.mark.posix("resource limits")
def test_a_disk_without_room_is_foreseen(form, ending, caplog):
    planned = make_solver(f"{form} max_iter: 3")
    unplanned = make_solver(f"{form} max_iter: 3 snapshot_after_train: false")
    with files_limited_to(50):
        with pytest.raises(FileError, match='for the prefix "m" has failed: cannot write'):
            planned.solve()
        unplanned.solve()
    assert (planned.iter, unplanned.iter, os.listdir()) == (0, 3, [])
    assert "it cannot be saved" in caplog.text


@pytest.mark.parametrize(("prefix", "expected"), [("", "solver"), ("out/", "out/solver")])
def test_a_missing_prefix_or_a_folder_takes_the_solvers_name(prefix, expected):
    write_solver(f'snapshot_prefix: "{prefix}"')
    caffelite.get_solver("solver.prototxt").snapshot()
    assert os.path.exists(f"{expected}_iter_0.solverstate")


@formats
@pytest.mark.parametrize("fate", ["moved", "moved and trained again", "renamed"])
def test_a_snapshot_resumes_after_it_has_moved(form, ending, fate):
    settings = f'{form} max_iter: 3 snapshot_prefix: "run/m"'
    first = make_solver(settings)
    first.solve()
    os.rename("run", "kept")
    stem = "kept/best" if fate == "renamed" else "kept/m_iter_3"
    for kind in ("solverstate", "caffemodel"):
        os.rename(f"kept/m_iter_3.{kind}{ending}", f"{stem}.{kind}{ending}")
    if "again" in fate:
        make_solver(f"{settings} random_seed: 2").solve()
    solver = make_solver(settings)
    solver.solve(f"{stem}.solverstate{ending}")
    np.testing.assert_array_equal(weights_of(solver.net), weights_of(first.net))


def test_the_newest_is_the_highest_iteration_of_exactly_this_prefix():
    assert snapshots.newest("absent/m") is None
    for name in ("9.solverstate", "10.solverstate.h5", "11.caffemodel", "1_iter_12.solverstate"):
        Path(f"m+_iter_{name}").touch()
    Path("mm_iter_13.solverstate").touch()
    assert snapshots.newest("m+") == "m+_iter_10.solverstate.h5"


@formats
def test_a_failed_restore_says_why_and_changes_nothing(form, ending):
    wide = REGRESSION.replace("dim: 3", "dim: 5")
    make_solver(f'{form} max_iter: 1 type: "Adam" snapshot_prefix: "adam"').solve()
    make_solver(f'{form} max_iter: 1 snapshot_prefix: "wide"', wide).solve()
    make_solver(f"{form} max_iter: 1").solve()
    os.rename(f"m_iter_1.caffemodel{ending}", "weights")
    twin = make_solver("momentum: 0.9")
    twin.step(4)
    solver = make_solver("momentum: 0.9")
    solver.step(2)
    for name, error, message in [
        (f"adam_iter_1.solverstate{ending}", ShapeError, "4 history blob.*needs 2"),
        (f"wide_iter_1.solverstate{ending}", ShapeError, r"\(2, 5\).*\(2, 3\)"),
        (f"m_iter_1.solverstate{ending}", FileError, "weights are missing"),
        ("weights", FileError, "weights"),
        ("absent", FileError, "no such file"),
    ]:
        with pytest.raises(error, match=f"^{name}: .*{message}"):
            solver.restore(name)
    solver.step(2)
    np.testing.assert_array_equal(weights_of(solver.net), weights_of(twin.net))


@formats
def test_history_goes_only_to_a_type_that_means_the_same_by_it(form, ending):
    make_solver(f"{form} max_iter: 1").solve()
    nesterov, adagrad = make_solver('type: "Nesterov"'), make_solver('type: "AdaGrad"')
    nesterov.restore(f"m_iter_1.solverstate{ending}")
    with pytest.raises(DefinitionError, match=r'"SGD", which type "AdaGrad" cannot use'):
        adagrad.restore(f"m_iter_1.solverstate{ending}")
    assert (nesterov.iter, adagrad.iter) == (1, 0)


def test_starting_afresh_beside_snapshots_gets_a_warning(caplog):
    write_solver("max_iter: 1")
    assert command("train -solver solver.prototxt") == 0
    assert "exists" not in caplog.text
    assert command("train -solver solver.prototxt") == 0
    assert "though m_iter_1.solverstate exists" in caplog.text


def test_a_state_that_is_cut_short_anywhere_is_refused():
    solver = make_solver("max_iter: 1")
    solver.solve()
    content = Path("m_iter_1.solverstate").read_bytes()
    for size in range(len(content)):
        Path("short").write_bytes(content[:size])
        with pytest.raises(CaffeliteError, match=r"^short: "):
            solver.restore("short")


def test_another_message_is_not_taken_for_a_state():
    Path("net.onnx").write_bytes(b"\x08\x08\x12\x07pytorch\x3a\x00")
    with pytest.raises(FileError, match="it is not a solverstate"):
        make_solver().restore("net.onnx")


def test_the_binary_files_hold_what_caffe_reads():
    solver = make_solver('max_iter: 3 snapshot_diff: true lr_policy: "step" stepsize: 1 gamma: 1')
    solver.solve()
    state = SolverState.FromString(Path("m_iter_3.solverstate").read_bytes())
    model = NetParameter.FromString(Path("m_iter_3.caffemodel").read_bytes())
    assert (state.iter, state.learned_net, state.current_step) == (3, "m_iter_3.caffemodel", 2)
    step = solver.net.params["fit"][0].diff.ravel().tolist()
    assert list(state.history[0].data) == list(model.layer[1].blobs[0].diff) == step


def test_a_number_for_the_name_of_the_weights_is_refused():
    solver = make_solver("snapshot_format: HDF5")
    solver.snapshot()
    with h5py.File("m_iter_0.solverstate.h5", "r+") as file:
        del file["learned_net"]
        file["learned_net"] = 2**40
    with pytest.raises(FileError, match="learned_net is not text"):
        solver.restore("m_iter_0.solverstate.h5")


def test_the_hdf5_state_holds_what_caffe_reads():
    make_solver('max_iter: 3 snapshot_format: HDF5 type: "Adam"').solve()
    with h5py.File("m_iter_3.solverstate.h5") as file:
        assert file["iter"][()].tolist() == [3]
        assert file["learned_net"][()] == b"m_iter_3.caffemodel.h5"
        assert file["learned_net"].dtype.itemsize == len("m_iter_3.caffemodel.h5") + 1
        assert [file[f"history/{i}"].shape for i in range(4)] == [(2, 3), (2,)] * 2


@pytest.mark.parametrize("ending", ["", ".h5"])
@pytest.mark.parametrize("writer", ["caffelite_1.0", "caffe_1.0"])
def test_snapshots_of_earlier_versions_still_resume(writer, ending):
    """fixtures/README.md says how they were made."""
    shutil.copytree(FIXTURES / writer, ".", dirs_exist_ok=True)
    solver = caffelite.get_solver("solver.prototxt")
    solver.restore(f"m_iter_3.solverstate{ending}")
    np.testing.assert_array_equal(weights_of(solver.net), weights_in("m_iter_3.caffemodel"))
    solver.step(3)
    # Another instruction set rounds otherwise; a wrong batch, history or rate would be far off.
    np.testing.assert_allclose(
        weights_of(solver.net), weights_in("m_iter_6.caffemodel"), 1e-4, 1e-6
    )


def test_resume_starts_afresh_from_the_weights_and_later_ignores_them():
    base = make_solver("random_seed: 9").net
    base.save("base.caffemodel")
    write_solver("max_iter: 0")
    with started([*TRAIN, "-resume", "-weights", "base.caffemodel"]) as child:
        assert "starting afresh" in finish(child)
    np.testing.assert_array_equal(weights_in("m_iter_0.caffemodel"), weights_of(base))
    os.remove("base.caffemodel")
    assert "Resuming from m_iter_0" in run([*TRAIN, "-resume", "-weights", "base.caffemodel"])
