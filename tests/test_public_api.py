"""Pins the public names and signatures. A line of public_api.txt may be added, but never lost.

After adding to the API: python -m tests.test_public_api > tests/public_api.txt
"""

import enum
import importlib
import inspect
from pathlib import Path

import pytest

import caffelite

MODULES = [
    "caffelite",
    *(f"caffelite.{name}" for name in ("coord_map", "dnn", "draw", "errors", "io", "net_spec")),
    "cudnn_ctypes",
]
# These classes also have members for caffelite's own use; only the documented ones are public.
DOCUMENTED_MEMBERS = {
    caffelite.Blob: (
        "data diff shape count dtype num channels height width reshape reshape_like assign"
    ),
    caffelite.CaffeliteError: "file layer",
    caffelite.Layer: "setup reshape forward backward",
}


def signature(function):
    """Without annotations, whose spelling is no promise."""
    full = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in full.parameters.values()]
    return str(full.replace(parameters=parameters, return_annotation=full.empty))


def members(cls):
    if cls in DOCUMENTED_MEMBERS:
        return DOCUMENTED_MEMBERS[cls].split()
    listed_elsewhere = {caffelite.Net, caffelite.Solver, caffelite.CaffeliteError} - {cls}
    ours = [base for base in cls.__mro__ if base.__module__.startswith(("caffelite", "cudnn_"))]
    names = {name for base in set(ours) - listed_elsewhere for name in vars(base)}
    return sorted(name for name in names if not name.startswith("_"))


def describe(name, thing):
    if inspect.isclass(thing):
        made = inspect.isfunction(thing.__init__) and not issubclass(thing, enum.Enum)
        yield name + (signature(thing.__init__) if made else "")
        for member in members(thing):
            yield from describe(f"{name}.{member}", getattr(thing, member))
    elif inspect.isfunction(thing) or inspect.ismethod(thing):
        yield name + signature(thing)
    else:
        yield name


def public_api():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))


def test_the_public_api_is_as_pinned():
    assert list(public_api()) == Path(__file__).with_name("public_api.txt").read_text().splitlines()


@pytest.mark.parametrize("module", ["pycaffe", "_caffe"])
def test_pycaffes_modules_give_the_same_classes(module):
    assert getattr(caffelite, module).Net is caffelite.Net


if __name__ == "__main__":
    print(*public_api(), sep="\n")
