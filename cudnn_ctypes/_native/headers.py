"""Finds CUDA's own headers, such as cuda_fp16.h, which NVRTC does not bring."""

import sys
from functools import cache
from pathlib import Path

from cudnn_ctypes._native import loader

_WHEEL_FOLDERS = ("cu13", "cuda_runtime")


@cache
def cuda_include_folder() -> Path | None:
    """The one that was installed with NVRTC if there is one, and otherwise any wheel's."""
    roots = [*loader.path_of(loader.open_library("nvrtc")).resolve().parents][1:3]
    roots += [Path(str(entry), "nvidia", wheel) for entry in sys.path for wheel in _WHEEL_FOLDERS]
    folders = (root / "include" for root in roots)
    return next((folder for folder in folders if (folder / "cuda_fp16.h").is_file()), None)
