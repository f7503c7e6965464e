"""Flags, help and errors: what all commands share."""

import argparse
import io
import logging
import re
import subprocess
import sys

import pytest

from caffelite.cli import commands, main
from caffelite.cli.flags import Parser, comma_list, positive_int
from caffelite.cli.progress import progress
from caffelite.errors import UsageError
from tests.solvers.helpers import REGRESSION, run


@pytest.fixture
def parser():
    parser = Parser("tool", None)
    parser.add_argument("--count", type=positive_int, default=5)
    parser.add_argument("--stage", type=comma_list)
    parser.add_argument("--level", type=int)
    parser.add_switch("gray", "")
    parser.add_switch("shuffle", "", default=True)
    parser.add_argument("files", nargs="*")
    return parser


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-count 3", {"count": 3}),
        ("--count=3", {"count": 3}),
        ("-count=2 --count 3", {"count": 3}),
        ("-level -1", {"level": -1}),
        ("-stage -gray,a=b", {"stage": ["-gray", "a=b"], "gray": False}),
        ("-gray a", {"gray": True, "files": ["a"]}),
        ("--gray=false -shuffle=0", {"gray": False, "shuffle": False}),
        ("-gray=True", {"gray": True}),
        ("-noshuffle", {"shuffle": False}),
        ("a -count 3 b -- -gray", {"files": ["a", "b", "-gray"], "gray": False}),
    ],
)
def test_caffes_spellings(parser, line, expected):
    assert vars(parser.parse(line.split())).items() >= expected.items()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-cuont 3", 'unknown flag -cuont. Did you mean "count"'),
        ("-cou 3", "unknown flag"),
        ("-count", "needs a value"),
        ("-count 0", "1 or more"),
        ("-gray=maybe", "true or false"),
        ("-nocount", "unknown flag"),
    ],
)
def test_bad_flags(parser, line, message):
    with pytest.raises(UsageError, match=message):
        parser.parse(line.split())


def test_a_remainder_is_passed_on_as_it_is():
    parser = Parser("tool", None)
    parser.add_switch("gray", "")
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    args = parser.parse(["-gray", "script", "-h", "--", "--x=1"])
    assert (args.gray, args.rest) == (True, ["script", "-h", "--", "--x=1"])


@pytest.mark.parametrize("words", [[], ["-help"], ["help"]])
def test_usage_lists_every_command(words, capsys):
    assert main(words) == 0
    assert re.findall(r"^  (\w+) +\w", capsys.readouterr().out, re.M) == commands.names()


@pytest.mark.parametrize("name", commands.names())
def test_every_command_has_help(name, capsys):
    assert main([name, "-help"]) == main(["help", name]) == 0
    assert capsys.readouterr().out.count(commands.summary_of(name)) == 2


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == "caffelite version 1.0.0\n"


def test_flags_may_come_first_even_if_their_values_name_commands(in_tmp_path, capsys):
    (in_tmp_path / "net").write_text(REGRESSION)
    assert main(["-stage", "train", "-logtostderr", "summary", "net"]) == 0
    assert "misfit" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", 'Did you mean "train"'),
        ("-solver x", "no command"),
        ("train", "required.*solver"),
        ("train -solver absent.prototxt", "absent.prototxt.*no such file"),
        ("train -solver s -snapshot a -weights b", "Give one of them"),
        ("train -solver s -snapshot a -resume", "Give one of them"),
        ("train -solver s -gpu first", "device numbers"),
        ("train -solver s -sigint_effect pause", "stop.*snapshot.*none"),
        ("run", "no script"),
        ("run absent.py", "absent.py.*no such file"),
    ],
)
def test_bad_input_is_one_message(line, message, in_tmp_path, caplog):
    assert main(line.split()) == 1
    (record,) = caplog.records
    assert record.levelno == logging.CRITICAL
    assert re.search(message, record.getMessage())


def test_log_dir_gets_the_lines_and_minloglevel_hides_them(in_tmp_path):
    (in_tmp_path / "net").write_text(REGRESSION)
    line = ["time", "-model", "net", "-iterations", "1"]
    assert main([*line, "-log_dir", "all"]) == main([*line, "-log_dir=few", "-minloglevel=1"]) == 0
    (log,) = (in_tmp_path / "all").glob("caffelite.INFO.*")
    assert re.search(r"^I\d{4} [\d:.]+ +\d+ \S+:\d+\] Total Time", log.read_text(), re.M)
    assert not any((in_tmp_path / "few").iterdir())


@pytest.mark.parametrize(
    "is_link", [pytest.param(True, marks=pytest.mark.posix("symbolic links")), False]
)
def test_log_dir_moves_the_link_to_the_newest_log_but_replaces_no_file(in_tmp_path, is_link):
    (in_tmp_path / "net").write_text(REGRESSION)
    newest, older = in_tmp_path / "caffelite.INFO", in_tmp_path / "older"
    older.write_text("kept")
    (newest.symlink_to if is_link else newest.hardlink_to)(older)
    assert main(["time", "-model", "net", "-iterations", "1", "-log_dir", "."]) == 0
    assert ("Total Time" in newest.read_text()) == is_link
    assert older.read_text() == "kept"


def test_a_command_imports_no_other_and_none_of_the_slow_libraries(in_tmp_path):
    (in_tmp_path / "s").write_text(f"max_iter: 1 net_param {{ {REGRESSION} }}")
    script = "import sys, caffelite.cli as c; c.main(['train', '-solver=s']); print(*sys.modules)"
    loaded = set(run([sys.executable, "-c", script]).split())
    assert "caffelite.cli.commands.train" in loaded
    assert not loaded & {"caffelite.cli.commands.demo", "h5py", "PIL", "tqdm", "lmdb", "mpi4py"}


def test_a_closed_pipe_ends_quietly():
    with subprocess.Popen(
        [sys.executable, "-m", "caffelite"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_on_a_terminal_only(terminal, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    assert list(progress("ab", "letters")) == ["a", "b"]
    assert ("0/2" in stream.getvalue()) == terminal
    assert not stream.getvalue().rpartition("\r")[2]  # It leaves the line empty.
