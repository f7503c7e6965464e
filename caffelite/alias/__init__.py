"""Answering to the name `caffe`, for scripts and Python layers that import it."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from caffelite.alias._fork_modules import ForkModuleFinder

__all__ = ["caffe_alias", "install_as_caffe", "install_when_imported"]

# Real `import caffe` loads these, and scripts lean on it: `import PIL`, and then `PIL.Image.open`.
_LOADED_BY_PYCAFFE = {
    "PIL": "Image ImageChops ImageColor ImageFile ImageMode ImagePalette ImageSequence "
    "PngImagePlugin TiffTags",
    "google.protobuf": "descriptor descriptor_pool message message_factory symbol_database "
    "text_format",
}


class _AliasImporter(MetaPathFinder, Loader):
    """Makes `caffe.x.y` the very module `caffelite.x.y`, so that no class exists twice."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if _is_caffe(fullname) and (real := find_spec(_real_name(fullname))):
            return ModuleSpec(fullname, self, is_package=bool(real.submodule_search_locations))
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "caffe":
            for package, names in _LOADED_BY_PYCAFFE.items():
                for name in names.split():
                    importlib.import_module(f"{package}.{name}")
        # An import yields what is in sys.modules when the loader returns.
        sys.modules[module.__name__] = importlib.import_module(_real_name(module.__name__))


_importer = _AliasImporter()
_lock = threading.RLock()
_installed_for_good = False


def _is_caffe(name: str) -> bool:
    return name.partition(".")[0] == "caffe"


def _real_name(name: str) -> str:
    return "caffelite" + name.removeprefix("caffe")


def _take_caffe_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_caffe(name)}


def _install() -> dict[str, ModuleType]:
    """Returns the modules of another Caffe that had to make way."""
    displaced = _take_caffe_modules()
    sys.meta_path.insert(0, _importer)
    return displaced


def install_as_caffe() -> None:
    """Make `import caffe`, and imports of its submodules, give caffelite.

    That holds in this process, and in the children that `multiprocessing` starts.
    """
    install_when_imported()
    importlib.import_module("caffe")


def install_when_imported() -> None:
    """Like `install_as_caffe`, but it loads nothing until `import caffe`.

    Before that line, scripts set the variables that numpy and protobuf read as they load.
    """
    global _installed_for_good
    with _lock:
        if (folder := os.path.dirname(__file__)) not in sys.path:
            sys.path.insert(0, folder)
        if not _installed_for_good:
            sys.meta_path.append(ForkModuleFinder())
        _installed_for_good = True
        if _importer not in sys.meta_path:
            _install()


@contextmanager
def caffe_alias() -> Iterator[None]:
    """Like `install_as_caffe`, until the block ends; then any real Caffe has its name back."""
    with _lock:
        if _importer in sys.meta_path:
            yield
            return
        displaced = _install()
        try:
            importlib.import_module("caffe")
            yield
        finally:
            if not _installed_for_good:
                sys.meta_path.remove(_importer)
                _take_caffe_modules()
                sys.modules.update(displaced)
