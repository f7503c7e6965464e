"""Finds and opens NVIDIA's shared libraries.

cuDNN and NVRTC open further libraries by name on first use, and cuDNN aborts the process if one
is missing. Opening those here first makes that an exception, and keeps LD_LIBRARY_PATH from
mixing in parts of another version.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from cudnn_ctypes._errors import UnavailableError

_INSTALL = 'Install it with: pip install "caffelite[cuda]"'
_CUDA_VERSIONS = (13, 12)
_WHEEL_FOLDERS = ("cudnn", "cu13", "cublas", "cuda_nvrtc")
_RTLD_DI_LINKMAP = 2


class _LinkMap(ctypes.Structure):
    """The start of the dynamic loader's `struct link_map`."""

    _fields_ = (("l_addr", ctypes.c_void_p), ("l_name", ctypes.c_char_p))


def path_of(library: ctypes.CDLL) -> Path:
    link_map = ctypes.POINTER(_LinkMap)()
    handle = ctypes.c_void_p(library._handle)
    ctypes.CDLL("libdl.so.2").dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    return Path(os.fsdecode(link_map.contents.l_name))


def _already_loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def _candidates(name: str) -> Iterator[str]:
    """What to try, in order: wheels, conda, the system's loader, a CUDA toolkit."""

    def existing(*folders: Path) -> list[str]:
        return [str(folder / name) for folder in folders if os.path.isfile(folder / name)]

    def below(variables: tuple[str, ...], default: str) -> list[Path]:
        roots = [*filter(None, map(os.environ.get, variables)), default]
        return [Path(root, folder) for root in roots for folder in ("lib", "lib64")]

    for entry in map(str, sys.path):
        yield from existing(*(Path(entry, "nvidia", wheel, "lib") for wheel in _WHEEL_FOLDERS))
    yield from existing(*below(("CONDA_PREFIX",), sys.prefix))
    yield name
    yield from existing(*below(("CUDNN_PATH", "CUDA_PATH", "CUDA_HOME"), "/usr/local/cuda"))


def _open(title: str, names: list[str], advice: str = _INSTALL) -> ctypes.CDLL:
    if not sys.platform.startswith("linux"):
        raise UnavailableError(f"{title} is supported on Linux only, and this is {sys.platform}")
    # A second copy beside one that PyTorch or CuPy has loaded would clash with it.
    for library in filter(None, map(_already_loaded, names)):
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
    if _already_loaded(name):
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
    library = _open("cuDNN 9", ["libcudnn.so.9"])
    for part in ("graph", "ops", "cnn"):
        _open_sibling(library, f"libcudnn_{part}.so.9")
    return library


def _open_driver() -> ctypes.CDLL:
    advice = "It comes with NVIDIA's GPU driver, not from pip; nvidia-smi shows whether that works."
    return _open("The NVIDIA driver", ["libcuda.so.1"], advice)


def _open_cublas() -> ctypes.CDLL:
    return _open("cuBLAS", [f"libcublas.so.{version}" for version in _CUDA_VERSIONS])


def _open_nvrtc(versions: tuple[int, ...] = _CUDA_VERSIONS) -> ctypes.CDLL:
    library = _open("NVRTC", [f"libnvrtc.so.{version}" for version in versions])
    _open_siblings(library, "libnvrtc-builtins.so.*")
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
    _open("cuBLASLt, which cuDNN needs,", [f"libcublasLt.so.{cuda_version}"])
    with suppress(UnavailableError):  # Without it, cuDNN only declines its compiled engines.
        _open_nvrtc((cuda_version,))
    cudnn = open_library("cudnn")
    for part in ("engines_precompiled", "engines_runtime_compiled", "heuristic"):
        _open_sibling(cudnn, f"libcudnn_{part}.so.9")
    with suppress(UnavailableError):  # Later releases have more parts, which may be optional.
        _open_siblings(cudnn, "libcudnn_engines_*.so.9")


def find_function(library_name: str, name: str) -> int:
    """The address of a C function. Every call into NVIDIA's code gets its target here."""
    library = open_library(library_name)
    try:
        return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    except AttributeError:
        raise UnavailableError(
            f"{path_of(library)} is too old: it has no {name}. Upgrade it.", name
        ) from None
