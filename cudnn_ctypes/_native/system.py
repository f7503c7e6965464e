"""What NVIDIA's libraries are called on Linux and on Windows, and where they lie."""

import ctypes
import os
import sys
from pathlib import Path

if sys.platform == "win32":
    from ctypes.wintypes import DWORD, HMODULE, LPCWSTR, LPWSTR

    DRIVER = "nvcuda.dll"
    NVRTC_BUILTINS = "nvrtc-builtins64_*.dll"
    # Patterns, below a wheel's folder, a conda environment or a toolkit.
    LIBRARY_FOLDERS = ("bin", "bin/*", "bin/*/x64", "Library/bin")
    TOOLKITS: tuple[str, ...] = ()  # The installer sets CUDA_PATH.

    _kernel = ctypes.WinDLL("kernel32")
    _kernel.GetModuleHandleW.argtypes, _kernel.GetModuleHandleW.restype = (LPCWSTR,), HMODULE
    _kernel.GetModuleFileNameW.argtypes = HMODULE, LPWSTR, DWORD

    def file_name(stem: str, version: int) -> str:
        return f"{stem}64_{version}0_0.dll" if stem == "nvrtc" else f"{stem}64_{version}.dll"

    def usual_places(name: str) -> list[str]:
        """Programs find DLLs on the PATH, but ctypes looks in the system's folders only."""
        paths = (Path(folder, name) for folder in os.get_exec_path() if os.path.isabs(folder))
        return [name, *(str(path) for path in paths if os.path.isfile(path))]

    def already_loaded(name: str) -> ctypes.CDLL | None:
        handle = _kernel.GetModuleHandleW(name)
        return ctypes.CDLL(name, handle=handle) if handle else None

    def path_of(library: ctypes.CDLL) -> Path:
        path = ctypes.create_unicode_buffer(2**15)
        _kernel.GetModuleFileNameW(library._handle, path, len(path))
        return Path(path.value)

else:
    DRIVER = "libcuda.so.1"
    NVRTC_BUILTINS = "libnvrtc-builtins.so.*"
    LIBRARY_FOLDERS = ("lib", "lib64")
    TOOLKITS = ("/usr/local/cuda",)

    _RTLD_DI_LINKMAP = 2

    class _LinkMap(ctypes.Structure):
        """The start of the dynamic loader's `struct link_map`."""

        _fields_ = (("l_addr", ctypes.c_void_p), ("l_name", ctypes.c_char_p))

    def file_name(stem: str, version: int) -> str:
        return f"lib{stem}.so.{version}"

    def usual_places(name: str) -> list[str]:
        return [name]

    def already_loaded(name: str) -> ctypes.CDLL | None:
        try:
            return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
        except OSError:
            return None

    def path_of(library: ctypes.CDLL) -> Path:
        link_map = ctypes.POINTER(_LinkMap)()
        handle = ctypes.c_void_p(library._handle)
        ctypes.CDLL("libdl.so.2").dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
        return Path(os.fsdecode(link_map.contents.l_name))
