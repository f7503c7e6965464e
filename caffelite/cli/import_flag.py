"""`-import`, which every command takes: it runs modules that register layer classes."""

from __future__ import annotations

import importlib
import os
import sys
from argparse import Namespace
from importlib.util import find_spec

from caffelite.alias import caffe_alias
from caffelite.cli.flags import Parser, comma_list
from caffelite.errors import UsageError


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        type=comma_list,
        action="extend",
        metavar="A,B",
        help="modules or .py files to import first, for the layer types that they register",
    )


def apply(args: Namespace) -> None:
    for given in args.imports or ():
        given = given.strip()
        name = _module_of_file(given) if given.endswith(".py") else _module_named(given)
        with caffe_alias():
            importlib.import_module(name)


def _module_named(name: str) -> str:
    _search_last(os.getcwd())
    if not _exists(name):
        raise UsageError(
            f"-import {name}: there is no such module, here or on PYTHONPATH. For a file, give "
            "its path with the .py."
        )
    return name


def _exists(name: str) -> bool:
    """Looking for a submodule imports its package, whose own faults must not be hidden."""
    package, _, _ = name.rpartition(".")
    if not all(name.split(".")) or (package and not _exists(package)):
        return False
    with caffe_alias():
        is_reachable = not package or hasattr(importlib.import_module(package), "__path__")
    return name in sys.modules or (is_reachable and find_spec(name) is not None)


def _module_of_file(path: str) -> str:
    """The file is imported by its name, so that Python layers and its neighbours share it."""
    if not os.path.isfile(path):
        raise UsageError(f"-import {path}: no such file")
    folder, name = os.path.split(os.path.abspath(path).removesuffix(".py"))
    _search_last(folder)
    spec = find_spec(name) if "." not in name else None
    if not (spec and spec.origin and os.path.realpath(spec.origin) == os.path.realpath(path)):
        raise UsageError(f'-import {path}: Python does not find it as "{name}". Rename the file.')
    return name


def _search_last(folder: str) -> None:
    """Last, so that no file there can take the place of a module that caffelite imports later."""
    if folder not in sys.path:
        sys.path.append(folder)
