"""One module per command, found by its name and imported only when it runs.

A command's module has a docstring, whose first line is its summary and whose whole is its help,
and two functions: `add_arguments(parser: Parser)` and `run(args: Namespace)`. `run` reports bad
input by raising one of caffelite's exceptions. Names that begin with "_" are not commands.
"""

from __future__ import annotations

import ast
import importlib
import pkgutil
from argparse import Namespace
from importlib import resources
from typing import Protocol, cast

from caffelite.cli.flags import Parser


class Command(Protocol):
    def add_arguments(self, parser: Parser) -> None: ...
    def run(self, args: Namespace) -> None: ...


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]


def load(name: str) -> Command:
    return cast(Command, importlib.import_module(f"{__name__}.{name}"))


def summary_of(name: str) -> str:
    """The first line of a command's docstring, read without importing it."""
    source = resources.files(__name__).joinpath(f"{name}.py").read_bytes()
    return (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
