import errno
import gzip
import os
import pickle
import subprocess
import sys
import threading

import h5py
import pytest

from caffelite.errors import FileError, LimitError, UsageError
from caffelite.formats import file_kinds, files, hdf5
from caffelite.proto.caffe_pb2 import BlobProto, NetParameter, SolverState

WRONG_FILES = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 5\n",
    "web page": b"\n<!DOCTYPE html><html>Sign in</html>",
    "server's error": b"404: Not Found",
    "net definition": b'# LeNet\nname: "n"\nlayer {\n}\n',
    "solver definition": b'net: "a.prototxt"\nbase_lr: 0.1\n',
    "caffemodel": NetParameter(name="n", layer=[{"name": "a"}]).SerializeToString(),
    "solverstate": SolverState(iter=500, learned_net="a.caffemodel").SerializeToString(),
    "mean file": BlobProto(num=1, channels=1, height=1, width=1, data=[1]).SerializeToString(),
    "one binary blob": BlobProto(shape={"dim": [1]}, data=[1]).SerializeToString(),
    "HDF5": b"\x89HDF\r\n\x1a\n\0\0",
    "all zeros": bytes(100),
}


@pytest.mark.parametrize("kind", WRONG_FILES)
def test_a_wrong_file_is_named_and_described(tmp_path, kind):
    (tmp_path / "given").write_bytes(WRONG_FILES[kind])
    message = str(files.wrong_file(tmp_path / "given", "input"))
    assert message.startswith(str(tmp_path / "given"))
    assert kind in message.removeprefix(str(tmp_path))


@pytest.mark.parametrize(
    "net",
    [
        NetParameter(layer=[{"name": "a"}]),
        NetParameter(name="n", input=["x"], input_dim=[1, 3, 227, 227], layer=[{"name": "a"}]),
        NetParameter(layers=[{"bottom": ["x"], "top": ["y"], "name": "a", "type": "RELU"}]),
        NetParameter(name="n", layers=[{"layer": {"name": "a", "type": "relu"}}]),
    ],
    ids=["nameless", "with inputs", "V1", "V0"],
)
def test_a_caffemodel_of_any_age_is_recognised(net):
    assert file_kinds.kind_of(net.SerializeToString()) is file_kinds.CAFFEMODEL


STRANGERS = {
    "ONNX": b"\x08\x08\x12\x07pytorch\x1a\x032.1\x3a\x10",
    "TensorFlow graph": b"\x0a\x20\x0a\x05input\x12\x0bPlaceholder\x2a\x0b\x0a\x05dtype\x12\x02",
    "Caffe2 net": b"\x0a\x01n\x12\x10\x0a\x01x\x12\x01y\x1a\x00\x22\x04Relu",
    "PyTorch weights": b"PK\x03\x04\0\0\x08\x08",
    "bzip2": b"BZh91AY&SY\x01",
    "gzip": gzip.compress(b"weights", mtime=0),
    "pickle": pickle.dumps([1]),
    "OpenVINO model": b'<?xml version="1.0"?>\n<net name="n">',
    "YAML settings": b"net: resnet\nmax_iter: 5\ninput: images\n",
}


@pytest.mark.parametrize("kind", STRANGERS)
def test_no_guess_is_made_about_the_file_of_another_program(kind):
    message = file_kinds.mismatch(STRANGERS[kind], "input", reason="the library's\n words")
    assert message == (
        "cannot use this as the input: it is another kind of file, or is cut short or damaged "
        "(the library's words)"
    )


@pytest.mark.parametrize("content", ["\ufeffé 1\r\nb 2\r\n", "é 1\rb 2\r", "é 1\nb 2\n"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "list").write_bytes(content.encode())
    assert files.read_text(tmp_path / "list", "list") == "é 1\nb 2\n"


@pytest.mark.posix("names of any bytes")
def test_a_name_in_another_encoding_still_names_its_file(tmp_path):
    (tmp_path / "list").write_bytes(b"caf\xe9.png")
    assert os.fsencode(files.read_text(tmp_path / "list", "list")) == b"caf\xe9.png"


def test_unreadable_paths(in_tmp_path):
    with pytest.raises(FileError, match=r"^gone: cannot read the list: .* working directory"):
        files.read_text("gone", "list")
    with pytest.raises(FileError, match="Is a directory"):
        files.read_bytes(".", "list")
    with pytest.raises(FileError, match="cannot be the path"):
        files.read_bytes("a\0b", "list")
    with pytest.raises(UsageError, match="not as int"):
        files.read_bytes(0, "list")


def test_the_limit_holds_for_files(tmp_path):
    (tmp_path / "file").write_bytes(b"x" * 11)
    assert files.read_bytes(tmp_path / "file", "list", limit=11) == b"x" * 11
    with pytest.raises(LimitError, match="limit of 10 bytes"):
        files.read_bytes(tmp_path / "file", "list", limit=10)


@pytest.mark.posix("named pipes")
def test_the_limit_holds_for_pipes(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[b"x" * 11], daemon=True).start()
    with pytest.raises(LimitError, match="limit of 10 bytes"):
        files.read_bytes(tmp_path / "pipe", "list", limit=10)


@pytest.mark.posix("symbolic links")
def test_atomic_write_replaces_only_at_the_end_and_keeps_links_and_modes(tmp_path):
    target, link = tmp_path / ("m" * 255), tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    with files.atomic_write(link) as temporary:
        temporary.write_text("new")
        assert target.read_text() == "old"
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
    assert link.is_symlink()
    assert set(tmp_path.iterdir()) == {target, link}


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FileError, match="No space left"), files.atomic_write(tmp_path / "m") as new:
        new.write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m": "old"}


def test_an_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), files.atomic_write(tmp_path / "m"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_missing_folder_is_named(in_tmp_path):
    with pytest.raises(FileError, match="folder out does not exist"), files.atomic_write("out/m"):
        pass


def test_hdf5_is_written_whole_and_a_cut_one_is_explained(tmp_path):
    path = tmp_path / "a.h5"
    with hdf5.create_hdf5(path) as file:
        file["x"] = [1, 2]
    with h5py.File(path) as file:
        assert list(file["x"]) == [1, 2]
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(FileError, match=r"a\.h5.*cut short"), hdf5.open_hdf5(path, "data"):
        pass


def test_a_locked_hdf5_file_is_called_locked(in_tmp_path):
    h5py.File("a.h5", "w").close()
    hold = "import h5py; file = h5py.File('a.h5', 'a'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(FileError, match="data is locked by"), hdf5.open_hdf5("a.h5", "data"):
            pass
        with pytest.raises(FileError, match="has it open for writing"):
            hdf5.extend_hdf5("a.h5", print)
        writer.communicate(b"\n")


def test_a_missing_hdf5_filter_is_named(in_tmp_path):
    with h5py.File("a.h5", "w") as file:
        blosc = {"compression": 32001, "allow_unknown_filter": True}
        file.create_dataset("x", (2,), "f4", **blosc).id.write_direct_chunk((0,), b"packed")
    message = r'^a\.h5: the dataset "x" needs the plugin for HDF5 filter 32001'
    with pytest.raises(FileError, match=message), hdf5.open_hdf5("a.h5", "data") as file:
        file["x"][()]


def test_an_hdf5_file_may_begin_with_a_user_block(in_tmp_path):
    h5py.File("a.h5", "w", userblock_size=512).close()
    assert hdf5.is_hdf5(files.read_head("a.h5", "data"))
