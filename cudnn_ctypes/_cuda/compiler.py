"""CUDA C++ to machine code through NVRTC, with a cache on disk. Needs no GPU."""

import ctypes
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from cudnn_ctypes import _checks
from cudnn_ctypes._errors import CompileError, CudnnError
from cudnn_ctypes._native.headers import cuda_include_folder
from cudnn_ctypes._native.libraries import Function, nvrtc

_logger = logging.getLogger("cudnn_ctypes")
_DIGEST_BYTES = hashlib.sha256().digest_size
_INCLUDE = re.compile(rb"#\s*include")

Folders = Sequence[str | os.PathLike[str]]


def nvrtc_version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(major, minor)
    return major.value, minor.value


def compile_cubin(
    source: str,
    compute_capability: tuple[int, int],
    *,
    defines: Mapping[str, object] | None = None,
    name: str = "kernels.cu",
    include_paths: Folders = (),
) -> bytes:
    """Machine code for one GPU generation; `name` labels the source in error messages.

    Headers are looked for in `include_paths`, and then among CUDA's own, such as cuda_fp16.h.
    Unlike PTX, a cubin loads on a driver that is older than the compiler.
    """
    major, minor = _checks.per_axis("compute_capability", compute_capability, 2, 0)
    options = [f"--gpu-architecture=sm_{major}{minor}".encode(), b"--std=c++17"]
    for macro, value in dict(defines or {}).items():
        if not _checks.instance("a macro's name", macro, str).isidentifier():
            raise ValueError(f"{macro!r} is not a valid name for a macro")
        options.append(_checks.c_string(f"macro {macro}", f"-D{macro}={value}"))
    text, label = _checks.c_string("source", source), _checks.c_string("name", name)
    folders = _checked_folders(include_paths)
    if _INCLUDE.search(text):  # Never cached, since a header may have changed.
        folders += filter(None, [cuda_include_folder()])
        return _compile(text, label, options + [b"-I" + os.fsencode(each) for each in folders])
    key = hashlib.sha256(repr((nvrtc_version(), options, text)).encode()).hexdigest()
    path = _cache_folder() / f"{key}.cubin"
    cubin = _read_cached(path)
    if cubin is None:
        cubin = _compile(text, label, options)
        _write_cached(path, cubin)
    return cubin


def _checked_folders(paths: Folders) -> list[Path]:
    if not _checks.is_sequence(paths):
        raise TypeError(f"include_paths must be a list of folders, not {paths!r}")
    for path in paths:
        if not os.path.isdir(Path(path)):
            raise ValueError(f"the include path {str(path)!r} is not a folder")
    return [Path(path).absolute() for path in paths]


def _compile(source: bytes, name: bytes, options: list[bytes]) -> bytes:
    program = ctypes.c_void_p(nvrtc.nvrtcCreateProgram.create(source, name, 0, None, None))
    try:
        nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
        return _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    except CudnnError as error:
        output = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        log = output.rstrip(b"\0").decode(errors="replace").strip()
        message = f"{name.decode()} does not compile with {b' '.join(options).decode()}:\n"
        message += log or str(error)
        if 'open source file "cuda' in log and cuda_include_folder() is None:
            message += "\nCUDA's headers are not installed: pip install nvidia-cuda-runtime"
        raise CompileError(message, error.function, error.status, log) from None
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _output(program: ctypes.c_void_p, get_size: Function, get_bytes: Function) -> bytes:
    buffer = ctypes.create_string_buffer(get_size.query(ctypes.c_size_t, program))
    get_bytes(program, buffer)
    return buffer.raw


def _cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("CUDNN_CTYPES_CACHE_DIR") or Path(caches, "cudnn_ctypes"))


def _read_cached(path: Path) -> bytes | None:
    """The driver takes a cubin without its size, so a damaged one must never reach it."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, cubin = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return cubin if hashlib.sha256(cubin).digest() == digest else None


def _write_cached(path: Path, cubin: bytes) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(hashlib.sha256(cubin).digest() + cubin)
            draft.replace(path)
    except OSError as error:
        _logger.warning("Kernels are not cached (%s). Set CUDNN_CTYPES_CACHE_DIR.", error)
