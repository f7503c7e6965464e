"""Run a Python script that says `import caffe`.

Everything after the script's name goes to the script.
"""

from __future__ import annotations

import os
import sys
from argparse import REMAINDER, Namespace
from types import ModuleType

from caffelite.alias import install_as_caffe
from caffelite.cli.flags import Parser
from caffelite.errors import CaffeliteError, UsageError
from caffelite.formats.files import read_bytes


def add_arguments(parser: Parser) -> None:
    parser.add_argument("words", nargs=REMAINDER, metavar="SCRIPT [ARGUMENT ...]")


def run(args: Namespace) -> None:
    if not args.words:
        raise UsageError("no script is given: caffelite run SCRIPT [ARGUMENT ...]")
    script = args.words[0]
    source = read_bytes(script, "script")
    install_as_caffe()
    sys.argv = args.words
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))  # As `python script.py` does.
    try:
        _execute_as_main(source, os.path.abspath(script))
    except (CaffeliteError, OSError, MemoryError) as error:
        # A command shows these without a traceback, but a script's author needs the line.
        sys.last_value = error  # As the interpreter would; other ranks must not wait for this one.
        sys.excepthook(type(error), error, error.__traceback__)
        raise SystemExit(1) from None


def _execute_as_main(source: bytes, path: str) -> None:
    """Unlike with runpy, `__file__` is absolute and the module stays, for threads and atexit."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = path
    exec(compile(source, path, "exec", dont_inherit=True), vars(main))
