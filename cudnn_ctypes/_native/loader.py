"""Finds and opens NVIDIA's shared libraries.

cuDNN and NVRTC open further libraries by name on first use, and cuDNN aborts the process if one
is missing. Opening those here first makes that an exception, and keeps LD_LIBRARY_PATH from
mixing in parts of another version.
"""

import ctypes
import glob
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from cudnn_ctypes._errors import UnavailableError
from cudnn_ctypes._native import system
from cudnn_ctypes._native.system import already_loaded, file_name
from cudnn_ctypes._native.system import path_of as path_of

_INSTALL = 'Install it with: pip install "caffelite[cuda]"'
_CUDA_VERSIONS = (13, 12)
_WHEEL_FOLDERS = ("cudnn", "cu13", "cublas", "cuda_nvrtc")


def _candidates(name: str) -> Iterator[str]:
    """What to try, in order: wheels, conda, the system's loader, a CUDA toolkit."""

    def below(*roots: str | Path | None) -> Iterator[str]:
        for root, folder in itertools.product(filter(None, roots), system.LIBRARY_FOLDERS):
            pattern = os.path.join(glob.escape(str(root)), folder, name)
            yield from sorted(filter(os.path.isfile, glob.glob(pattern)), reverse=True)

    for entry in map(str, sys.path):
        yield from below(*(Path(entry, "nvidia", wheel) for wheel in _WHEEL_FOLDERS))
    yield from below(os.environ.get("CONDA_PREFIX"), sys.prefix)
    yield from system.usual_places(name)
    toolkits = map(os.environ.get, ("CUDNN_PATH", "CUDA_PATH", "CUDA_HOME"))
    yield from below(*toolkits, *system.TOOLKITS)


def _open(title: str, names: list[str], advice: str = _INSTALL) -> ctypes.CDLL:
    if sys.platform not in ("linux", "win32"):
        raise UnavailableError(f"{title} exists for Linux and Windows, and this is {sys.platform}")
    # A second copy beside one that PyTorch or CuPy has loaded would clash with it.
    for library in filter(None, map(already_loaded, names)):
        return library
    failures = []
    for name in names:
        for candidate in _candidates(name):
            try:
                return ctypes.CDLL(candidate)
            except OSError as error:
                failures.append(str(error))
    raise UnavailableError(f"{title} cannot be loaded ({failures[0]}). {advice}")


def _open_sibling(library: ctypes.CDLL, name: str) -> None:
    if already_loaded(name):
        return
    try:
        ctypes.CDLL(str(path_of(library).with_name(name)))
    except OSError as error:
        raise UnavailableError(
            f"{path_of(library)} needs {name} beside it ({error}). {_INSTALL}"
        ) from None


def _open_siblings(library: ctypes.CDLL, pattern: str) -> None:
    for path in sorted(path_of(library).parent.glob(pattern)):
        _open_sibling(library, path.name)


def _open_cudnn() -> ctypes.CDLL:
    library = _open("cuDNN 9", [file_name("cudnn", 9)])
    for part in ("graph", "ops", "cnn"):
        _open_sibling(library, file_name(f"cudnn_{part}", 9))
    return library


def _open_driver() -> ctypes.CDLL:
    advice = "It comes with NVIDIA's GPU driver, not from pip; nvidia-smi shows whether that works."
    library = _open("The NVIDIA driver", [system.DRIVER], advice)
    if sys.platform == "win32":
        warnings.warn("cudnn_ctypes has never been tried on a GPU under Windows", stacklevel=1)
    return library


def _open_cublas() -> ctypes.CDLL:
    return _open("cuBLAS", [file_name("cublas", version) for version in _CUDA_VERSIONS])


def _open_nvrtc(versions: tuple[int, ...] = _CUDA_VERSIONS) -> ctypes.CDLL:
    library = _open("NVRTC", [file_name("nvrtc", version) for version in versions])
    _open_siblings(library, system.NVRTC_BUILTINS)
    return library


_OPENERS: dict[str, Callable[[], ctypes.CDLL]] = {
    "cudnn": _open_cudnn,
    "driver": _open_driver,
    "cublas": _open_cublas,
    "nvrtc": _open_nvrtc,
}


@cache
def open_library(name: str) -> ctypes.CDLL:
    return _OPENERS[name]()


def open_cudnn_engines(cuda_version: int) -> None:
    """Open the large libraries that handles and plans need, and that descriptors do not."""
    _open("cuBLASLt, which cuDNN needs,", [file_name("cublasLt", cuda_version)])
    with suppress(UnavailableError):  # Without it, cuDNN only declines its compiled engines.
        _open_nvrtc((cuda_version,))
    cudnn = open_library("cudnn")
    for part in ("engines_precompiled", "engines_runtime_compiled", "heuristic"):
        _open_sibling(cudnn, file_name(f"cudnn_{part}", 9))
    with suppress(UnavailableError):  # Later releases have more parts, which may be optional.
        _open_siblings(cudnn, file_name("cudnn_engines_*", 9))


def find_function(library_name: str, name: str) -> int:
    """The address of a C function. Every call into NVIDIA's code gets its target here."""
    library = open_library(library_name)
    try:
        return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    except AttributeError:
        raise UnavailableError(
            f"{path_of(library)} is too old: it has no {name}. Upgrade it.", name
        ) from None
