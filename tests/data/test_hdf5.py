import os
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest

import caffelite
from caffelite.data import hdf5_source
from caffelite.errors import CaffeliteError, FileError, LimitError, ShapeError
from caffelite.formats import hdf5
from tests.data.helpers import labels, make_net, write_hdf5
from tests.full_disk import files_limited_to

WRITER = """
layer { name: "in" type: "Input" top: "x" top: "y"
        input_param { shape { dim: [2, 3] } shape { dim: 2 } } }
layer { name: "save" type: "HDF5Output" bottom: "x" bottom: "y"
        hdf5_output_param { file_name: "out.h5" } }
"""


def test_large_files_are_read_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr(hdf5_source, "VALUES_PER_BLOCK", 400)  # Three rows.
    write_hdf5(8, 1, 4)
    assert labels(make_net("hdf5", 5), 6) == [number % 13 for number in range(30)]


def test_a_shuffle_keeps_each_files_rows_together():
    write_hdf5(4, 4, 4)
    files = np.reshape(labels(make_net("hdf5", 12, shuffle=True), 8), (24, 4)) // 4
    assert (files == files[:, :1]).all()
    assert len({tuple(epoch) for epoch in files[:, 0].reshape(8, 3)}) > 1


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (None, '"label" is not in "data"'),
        (np.zeros(3), '"label" has 3 rows, but "data" has 2'),
        (np.zeros((2, 5)), r"\(5,\), but \(\) in the first file"),
        ([b"cat", b"dog"], "array of numbers"),
        (1.0, "array of numbers"),
    ],
)
def test_a_faulty_file_is_refused_before_training_starts(label, message):
    write_hdf5(2, 2)
    with h5py.File("1.h5", "r+") as file:
        del file["label"]
        if label is not None:
            file["label"] = label
    with pytest.raises(CaffeliteError, match=rf'1\.h5.*{message}.*line 2 of "h5\.txt"'):
        make_net("hdf5", 1)


def test_the_hdf5_file_itself_as_the_source():
    write_hdf5(2)
    Path("0.h5").replace("h5.txt")
    with pytest.raises(FileError, match="text file that lists"):
        make_net("hdf5", 1)


def test_files_without_rows():
    write_hdf5(0, 0)
    with pytest.raises(CaffeliteError, match="0 rows"):
        make_net("hdf5", 1)


def write_rows(net, *values):
    for value in values:
        net.forward(x=np.full((2, 3), value), y=np.full(2, -value))
    with h5py.File("out.h5") as file:
        assert file["data"].shape[1:] == (3, 1, 1)
        np.testing.assert_array_equal(file["label"][:, 0, 0, 0], -file["data"][:, 2, 0, 0])
        return file["data"][::2, 0, 0, 0].tolist()


def test_output_replaces_a_file_at_the_first_pass_and_then_appends():
    Path("out.h5").write_text("older")
    net = caffelite.Net(WRITER, caffelite.TEST)
    assert Path("out.h5").read_text() == "older"
    assert write_rows(net, 1) == [1]
    assert write_rows(net, 2, 3) == [1, 2, 3]


def test_resumed_output_drops_what_came_after_the_snapshot():
    net = caffelite.Net(WRITER, caffelite.TEST)
    write_rows(net, 1)
    state = net.layers[1].snapshot_state()
    write_rows(net, 2, 3)
    resumed = caffelite.Net(WRITER, caffelite.TEST)
    resumed.layers[1].restore_state(state)
    assert write_rows(resumed, 4) == [1, 4]


def test_output_rows_of_another_shape_leave_the_file_whole():
    net = caffelite.Net(WRITER, caffelite.TEST)
    write_rows(net, 1)
    net.blobs["x"].reshape(2, 4)
    with pytest.raises(ShapeError, match="save"):
        net.forward()
    assert write_rows(net) == [1]


@pytest.mark.posix("resource limits")
def test_output_on_a_full_disk_keeps_its_rows_and_can_go_on():
    net = caffelite.Net(WRITER, caffelite.TEST)
    net.blobs["x"].reshape(2, 9000)  # Each row is a chunk of its own.
    with files_limited_to(1000), pytest.raises(FileError, match=r"out\.h5: .*cannot write"):
        net.forward()
    assert os.listdir() == []
    for number in range(70):  # Past 64 chunks, the tree that lists them splits.
        net.forward(x=np.full((2, 9000), number), y=np.zeros(2))
        if number % 8 == 0:
            before = Path("out.h5").read_bytes()
            with files_limited_to(len(before) + 100), pytest.raises(FileError, match="too large"):
                net.forward()
            assert Path("out.h5").read_bytes() == before
    with h5py.File("out.h5") as file:
        assert (np.arange(140) // 2 == file["data"][:, :, 0, 0].T).all()


def test_output_is_written_where_no_signal_handler_can_raise(monkeypatch):
    """libhdf5 would take the exception for a failed write, and crash."""
    net, write, threads = caffelite.Net(WRITER, caffelite.TEST), hdf5._Draft.write, set()
    monkeypatch.setattr(
        hdf5._Draft, "write", lambda *a: (threads.add(threading.current_thread()), write(*a))[1]
    )
    assert write_rows(net, 1, 2) == [1, 2]
    assert threads and threading.main_thread() not in threads


def test_huge_axes_beside_an_empty_one_are_refused():
    write_hdf5(2)
    with h5py.File("0.h5", "r+") as file:
        del file["data"]
        file.create_dataset("data", (2, 0, 2**50, 2**50), np.float32)
    with pytest.raises(LimitError, match="1125899906842624"):
        make_net("hdf5", 1)


def test_output_folder_is_checked_at_once():
    with pytest.raises(FileError, match="folder does not exist"):
        caffelite.Net(WRITER.replace("out.h5", "missing/out.h5"), caffelite.TEST)
