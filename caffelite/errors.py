"""The exceptions that caffelite raises where Caffe aborts the process."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import TypeVar

__all__ = [
    "CaffeliteError",
    "DataError",
    "DefinitionError",
    "DeviceError",
    "DivergenceError",
    "FileError",
    "LimitError",
    "MissingExtraError",
    "ShapeError",
    "UsageError",
]

_T = TypeVar("_T")


class CaffeliteError(RuntimeError):
    """Base of caffelite's exceptions; a RuntimeError, as pycaffe's few exceptions are.

    The code that finds a fault states it. The callers that know the file and the layer add them.
    """

    file: str | None = None
    layer: str | None = None

    def locate(self, *, file: str | None = None, layer: str | None = None) -> None:
        """Say where the fault is, unless code closer to it already has."""
        self.file = self.file or file
        self.layer = self.layer or layer

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.layer, super().__str__()) if part)


class FileError(CaffeliteError):
    """A file is missing, damaged, of the wrong kind, or cannot be written."""


class DefinitionError(CaffeliteError, ValueError):
    """A net, layer or solver definition is malformed or contradicts itself."""


class ShapeError(CaffeliteError, ValueError):
    """Blobs, weights or arrays have shapes that do not fit each other."""


class DataError(CaffeliteError, ValueError):
    """A record, image, label or index has a value that cannot be used."""


class LimitError(CaffeliteError, ValueError):
    """Input is past one of the documented limits, or needs more memory than there is."""


class UsageError(CaffeliteError, ValueError):
    """A function or command was called with arguments, or at a time, that make no sense."""


class DivergenceError(CaffeliteError, ArithmeticError):
    """Training produced a NaN or an infinity."""


class DeviceError(CaffeliteError):
    """The GPU is required but unusable, or has run out of memory."""


class MissingExtraError(CaffeliteError, ImportError):
    """A feature needs a package from one of caffelite's optional extras."""


@contextmanager
def located(*, file: str | None = None, layer: str | None = None) -> Iterator[None]:
    """Add a file or a layer to any of caffelite's exceptions that leaves the block."""
    try:
        yield
    except CaffeliteError as error:
        error.locate(file=file, layer=layer)
        raise


def run_located(action: Callable[[], _T], place: Callable[[], Mapping[str, str | None]]) -> _T:
    """Like `located`, at no cost unless it fails. Running out of memory becomes a LimitError."""
    try:
        try:
            return action()
        except MemoryError as error:
            raise LimitError(f"out of memory. {error}".strip()) from error
    except CaffeliteError as error:
        error.locate(**place())
        raise


def suggestion(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or nothing."""
    import difflib

    by_lower_case = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=likeness)
    return f' Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else ""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        from caffelite.system.extras import this_host, why_left_out

        package = module.partition(".")[0]
        advice = why_left_out(package, this_host())
        advice = advice or f'In caffelite\'s source folder, run: pip install ".[{extra}]"'
        message = f"{purpose} needs the package {package} ({error}). {advice}"
        raise MissingExtraError(message) from error
