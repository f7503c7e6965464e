"""Finds what a fork adds to pycaffe in pure Python, such as SSD's `caffe.model_libs`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence, Sized
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

# All that the SSD fork's scripts need of Python 2. Only their own globals get it, never builtins.
PYTHON_2_NAMES = {"xrange": range}


class _OrderedLen:
    """Python 2 put any function above any number. SSD's model_libs asserts that of `len` itself."""

    def __call__(self, sized: Sized) -> int:
        return len(sized)

    def __gt__(self, number: float) -> bool:
        return True


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(PYTHON_2_NAMES, len=_OrderedLen())
        super().exec_module(module)


class ForkModuleFinder(MetaPathFinder):
    """It comes last, so it is asked only for modules that caffelite lacks."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, name = fullname.rpartition(".")
        if package == "caffelite" and not name.startswith("_"):
            for folder in _python_folders():
                for file in (f"{name}.py", f"{name}/__init__.py"):
                    if os.path.isfile(found := os.path.join(folder, "caffe", file)):
                        loader = _Loader(fullname, found)
                        return spec_from_file_location(fullname, found, loader=loader)
        return None


def _python_folders() -> Iterator[str]:
    """Those on `sys.path`, then that of a checkout that holds the script or the working folder."""
    yield from (entry for entry in sys.path if isinstance(entry, str))
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    for start in Path(script or "").absolute(), Path.cwd():
        yield from (str(folder / "python") for folder in (start, *start.parents))
