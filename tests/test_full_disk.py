"""Every writer answers a full disk with a FileError, and leaves no file that is half written."""

import os
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite import cli, draw
from caffelite.cli.demo import picture
from caffelite.errors import FileError
from caffelite.logs import logger
from caffelite.proto.definitions import load_net
from tests.data.helpers import numbered, write_database, write_images
from tests.full_disk import files_limited_to

NET = """input: "x" input_dim: [1, 1, 4, 4]
layer { name: "fit" type: "InnerProduct" bottom: "x" top: "fit"
        inner_product_param { num_output: 9 } }"""


def command(line):
    return lambda: cli._dispatch(line.split())


WRITERS = {
    "save": lambda: caffelite.Net(NET, caffelite.TEST).save("out"),
    "save_hdf5": lambda: caffelite.Net(NET, caffelite.TEST).save_hdf5("out"),
    "export_onnx": lambda: caffelite.export_onnx(NET, None, "out"),
    "draw": lambda: draw.draw_net_to_file(load_net(NET).param, "out.dot"),
    "LMDB": command("convert_imageset ./ list.txt out"),
    "LevelDB": command("convert_imageset -backend leveldb ./ list.txt out"),
    "mean": command("compute_image_mean db out"),
    "upgrade": command("upgrade_net_proto_text net.prototxt out"),
    "demo": command("demo -folder ."),
    "demo picture": lambda: picture.draw("out", np.zeros((1, 2, 2), np.uint8), [0], np.eye(1, 10)),
}


@pytest.fixture(autouse=True)
def _inputs(in_tmp_path):
    write_images(3)
    write_database(numbered(3))
    Path("net.prototxt").write_text(NET)
    level = logger.level
    yield
    logger.setLevel(level)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.posix("resource limits")
def test_a_full_disk_is_a_file_error(writer, monkeypatch):
    if writer == "demo":
        os.mkdir("empty")
        monkeypatch.chdir("empty")
    before = sorted(os.listdir())
    with files_limited_to(100), pytest.raises(FileError, match=r"cannot (write|create)"):
        WRITERS[writer]()
    assert sorted(os.listdir()) == before


@pytest.mark.posix("resource limits")
def test_a_log_that_cannot_be_written_is_an_error_only_after_the_work(capsys, caplog):
    caffelite.Net(NET, caffelite.TEST).save("net.caffemodel")
    with files_limited_to(10), pytest.raises(FileError, match=r"caffelite\.INFO.*cannot write"):
        command("test -model net.prototxt -weights net.caffemodel -log_dir logs")()
    assert "Logging error" not in capsys.readouterr().err
    assert "Loss: 0" in caplog.text
