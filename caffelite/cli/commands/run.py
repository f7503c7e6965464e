"""Run a program that says `import caffe`, or reads a Caffe model with cv2.dnn.

PROGRAM is a Python script, a command on the PATH, or after -m a module. Everything after it goes
to the program.
"""

from __future__ import annotations

import os
import runpy
import shutil
import sys
import sysconfig
from argparse import REMAINDER, Namespace
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from types import ModuleType

from caffelite import system
from caffelite.alias._fork_modules import PYTHON_2_NAMES
from caffelite.cli import startup
from caffelite.cli.flags import Parser
from caffelite.errors import CaffeliteError, UsageError
from caffelite.formats.files import read_bytes


def add_arguments(parser: Parser) -> None:
    parser.add_switch("m", "PROGRAM is a module, as in `python -m`")
    parser.add_argument("words", nargs=REMAINDER, metavar="PROGRAM [ARGUMENT ...]")


def run(args: Namespace) -> None:
    if not args.words:
        raise UsageError("no script, command or module is given: caffelite run [-m] PROGRAM ...")
    program = args.words[0]
    if args.m:
        _run_here(partial(_execute_module, program), os.getcwd(), args.words)
    elif not os.path.isfile(program) and (command := _find_command(program)):
        _become(command, args)
    else:
        is_path = os.path.dirname(program) or program.endswith(".py")
        what = "script" if is_path else "script or command"
        execute = partial(_execute_script, read_bytes(program, what), os.path.abspath(program))
        _run_here(execute, os.path.dirname(os.path.realpath(program)), args.words)


def _find_command(name: str) -> str | None:
    """This Python's own commands count even if its environment has not been activated."""
    return shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))


def _become(command: str, args: Namespace) -> None:
    """A command need not be Python: it may be a shell script, or pyenv's shim, that starts one."""
    startup.prepare_child_pythons()
    if args.minloglevel is not None:
        os.environ["GLOG_minloglevel"] = str(args.minloglevel)  # noqa: SIM112
    system.become([command, *args.words[1:]])


def _run_here(execute: Callable[[], None], folder: str, words: list[str]) -> None:
    startup.prepare_this_python()
    startup.prepare_child_pythons()
    sys.argv = words
    sys.path.insert(0, folder)  # As `python` does.
    try:
        execute()
    except (CaffeliteError, OSError, MemoryError) as error:
        # A command shows these without a traceback, but a script's author needs the line.
        sys.last_value = error  # As the interpreter would; other ranks must not wait for this one.
        sys.excepthook(type(error), error, error.__traceback__)
        raise SystemExit(1) from None


def _execute_module(name: str) -> None:
    if not all(name.split(".")) or find_spec(name.partition(".")[0]) is None:
        raise SystemExit(f'caffelite run: there is no module named "{name}"')
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _execute_script(source: bytes, path: str) -> None:
    """Unlike with runpy, `__file__` is absolute and the module stays, for threads and atexit."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(PYTHON_2_NAMES, __file__=path)
    exec(compile(source, path, "exec", dont_inherit=True), vars(main))
