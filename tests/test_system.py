"""What differs between systems gives the same results on each."""

import ast
import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import requires
from pathlib import Path

import lmdb
import pytest
from packaging.requirements import Requirement

import caffelite
from caffelite import system
from caffelite.errors import FileError, MissingExtraError, import_extra
from caffelite.formats import files
from caffelite.solvers.snapshots import find_weights
from caffelite.system import extras
from tests.data import helpers

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NAME = "Größe 試験"  # No one code page has all of it.


def names_defined_in(module):
    tree = ast.parse(Path(system.__file__).with_name(module).read_bytes())
    names = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    names |= {node.target.id for node in tree.body if isinstance(node, ast.AnnAssign)}
    return {name for name in names if name[0] != "_"}


def test_both_systems_define_the_same_names():
    assert names_defined_in("windows.py") == names_defined_in("posix.py") > {"read_at"}


def test_threads_read_one_descriptor_at_their_own_offsets_and_no_byte_is_translated():
    content = bytes(range(256)) * 64 + b"\r\n"
    Path(NAME).write_bytes(content)
    descriptor, offsets = system.open_to_read(NAME), range(0, len(content) + 300, 7)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda offset: system.read_at(descriptor, 100, offset), offsets))
    beyond = system.read_at(descriptor, 100, 2**32)
    os.close(descriptor)
    assert found == [content[offset : offset + 100] for offset in offsets]
    assert beyond == b""


def test_a_file_is_replaced_although_a_scanner_has_it_open_for_a_moment():
    Path(NAME).write_bytes(b"old")
    with open(NAME, "rb") as scanner, files.atomic_write(NAME) as temporary:
        temporary.write_bytes(b"new")
        threading.Timer(0.03, scanner.close).start()
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {NAME: b"new"}


def test_a_linked_file_has_the_content_and_its_removal_leaves_the_original():
    Path("table").write_bytes(b"rows")
    system.link_file(Path("link").absolute(), Path("table").absolute())
    assert Path("link").read_bytes() == b"rows"
    Path("link").unlink()
    assert Path("table").read_bytes() == b"rows"


def test_a_list_in_a_code_page_gets_a_message_that_names_the_cause():
    helpers.write_image("café.png", helpers.picture(0))
    Path("list.txt").write_bytes("café.png 0\r\n".encode("cp1252"))
    with pytest.raises(FileError, match=r"not UTF-8.*line 1 of \"list.txt\""):
        helpers.make_net("images", 1).forward()


def test_images_and_databases_may_have_any_name_and_a_database_is_no_larger_than_it_needs():
    helpers.write_image(f"{NAME}/{NAME}.png", helpers.picture(0))
    Path("list.txt").write_text(f"{os.path.join(NAME, NAME)}.png 7", "utf-8")
    database = Path(NAME, NAME).absolute()
    assert caffelite.cli.main(["convert_imageset", f".{os.sep}", "list.txt", str(database)]) == 0
    text = helpers.feed("lmdb", 1).replace('"db"', f'"{database.as_posix()}"')
    assert helpers.labels(caffelite.Net(text, caffelite.TEST)) == [7]
    assert (database / "data.mdb").stat().st_size <= 2**18
    with lmdb.open(str(database), readonly=True) as environment, environment.begin() as held:
        assert len(list(held.cursor())) == 1


@pytest.mark.parametrize("recorded", ["D:\\runs\\m.caffemodel", "/runs/m.caffemodel"])
def test_weights_are_found_beside_a_solverstate_from_any_system(recorded):
    Path("m.caffemodel").touch()
    assert find_weights("renamed.solverstate", recorded) == "m.caffemodel"


def summary_command(layers):
    text = f'layer {{ name: "{NAME}" type: "Input" top: "x" input_param {{ shape {{ dim: 1 }} }} }}'
    text += "".join(f'layer {{ name: "{n}" type: "ReLU" bottom: "x" top: "x" }}' for n in layers)
    Path("net.prototxt").write_text(text, "utf-8")
    return [sys.executable, "-m", "caffelite", "summary", "net.prototxt"]


def test_a_command_prints_any_name_into_a_pipe():
    done = subprocess.run(summary_command(()), capture_output=True, check=True)
    assert NAME in done.stdout.decode()


def test_a_command_ends_quietly_when_its_reader_has_gone():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*summary_command(range(9)), "-minloglevel=1"], **pipes) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 1)


HOSTS = [
    extras.Host(*pair, (3, minor))
    for pair, minor in itertools.product(
        [
            *(("linux", "x86_64"), ("linux", "aarch64"), ("win32", "AMD64")),
            *(("win32", "ARM64"), ("darwin", "x86_64"), ("darwin", "arm64")),
        ],
        range(10, 15),
    )
]


@pytest.mark.parametrize(("package", "extra"), [("plyvel", "leveldb"), ("onnxruntime", "onnx")])
def test_a_package_is_explained_exactly_where_a_marker_leaves_it_out(package, extra):
    listed = [Requirement(line) for line in requires("caffelite") if line.startswith(package)]
    for host in HOSTS:
        values = host._asdict() | {"extra": extra, "python_version": f"3.{host.python_version[1]}"}
        count = sum(each.marker.evaluate(values) for each in listed)
        assert count == (extras.why_left_out(package, host) is None), host


def test_where_an_extra_cannot_help_the_error_does_not_advise_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "plyvel", None)
    monkeypatch.setattr(extras, "this_host", lambda: extras.Host("linux", "aarch64", (3, 11)))
    with pytest.raises(
        MissingExtraError, match=r"only from Python 3\.12 on\. Use that, or an LMDB"
    ):
        import_extra("plyvel", "leveldb", "a LevelDB database")
