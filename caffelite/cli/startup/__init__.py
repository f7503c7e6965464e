"""What `caffelite run` sets up for a program: `import caffe`, and a Caffe importer for cv2."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

import caffelite
from caffelite.alias import install_when_imported


class _OpenCVWatcher(MetaPathFinder, Loader):
    """Lets `import cv2` take its course, and then calls `install_into_opencv`."""

    def __init__(self) -> None:
        self._stands_aside = False  # For its own look-ups, and OpenCV's loader imports cv2 again.

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != "cv2" or self._stands_aside or target is not None:
            return None
        self._stands_aside = True
        try:
            spec = find_spec(fullname)
        finally:
            self._stands_aside = False
        if spec is not None:
            spec.loader = self  # The rest stays, for programs that only ask where cv2 is.
        return spec

    def exec_module(self, module: ModuleType) -> None:
        del sys.modules["cv2"]  # An import yields what is in sys.modules when the loader returns.
        self._stands_aside = True
        try:
            importlib.import_module("cv2")
        finally:
            self._stands_aside = False
        caffelite.install_into_opencv()


_watcher = _OpenCVWatcher()


def prepare_this_python() -> None:
    """Neither library is loaded until the program imports it."""
    install_when_imported()
    if "cv2" in sys.modules:
        caffelite.install_into_opencv()
    elif _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def prepare_child_pythons() -> None:
    """A Python that this process starts, directly or not, finds this folder's `sitecustomize`."""
    folder = os.path.dirname(os.path.abspath(__file__))
    others = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if folder not in others:
        os.environ["PYTHONPATH"] = os.pathsep.join([folder, *others] if any(others) else [folder])
