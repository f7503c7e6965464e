"""A stand-in for a GPU, for tests only. It is not a GPU, and its timings mean nothing.

It replaces the C functions that need a device, below ctypes, so the product's own marshalling
runs. Descriptors, graph-API plans (for the described H100) and NVRTC are NVIDIA's real code,
with a stand-in for the part of cuBLASLt that planning needs.
numpy computes what cuDNN and cuBLAS would, and kernels are built for the host with g++.

Fresh memory reads as NaN. These are faults: touching memory outside an allocation, a race
between streams, a dead handle, the wrong context, a misaligned operand, a workspace that is too
small, and a pinned buffer changed while a copy reads it. A fault fails the call that caused it,
with its reason as the explanation, and is also added to `Machine.faults`.

In this process, call `install()`. For a child process, use `child_environment()`.
"""

import ctypes
import gc
import os
import threading
import traceback
from functools import cache
from pathlib import Path

from cudnn_ctypes._native import libraries, loader

from . import cublas_lt
from .blas import Cublas
from .driver import Driver
from .graph import GraphApi
from .kernels import CACHE_FOLDER, Kernels
from .legacy import LegacyApi
from .machine import Fault, Machine, Refusal, c_signature

_FAULT_STATUS = {"driver": 999, "cudnn": 5000, "cublas": 13, "nvrtc": 11}
_lock = threading.RLock()


@cache
def install():
    """Route cudnn_ctypes to the emulator for the rest of this process, and return its Machine."""
    cublas_lt.preload()
    machine = Machine(int(os.environ.get("EMULATOR_MEMORY_BYTES", 8 * 2**30)))
    parts = [part(machine) for part in (Driver, Kernels, LegacyApi, GraphApi, Cublas)]
    find_real = loader.find_function

    @cache
    def callback(library, name):
        for part in parts:
            if hasattr(part, name):
                return _as_c_function(machine, library, name, getattr(part, name))
        return None

    def find_function(library, name):
        emulated = callback(library, name)
        return (
            ctypes.cast(emulated, ctypes.c_void_p).value if emulated else find_real(library, name)
        )

    loader.find_function = find_function
    for library in (libraries.cudnn, libraries.driver, libraries.cublas, libraries.nvrtc):
        for name in [name for name in vars(library) if not name.startswith("_")]:
            delattr(library, name)
    os.environ["CUDNN_CTYPES_CACHE_DIR"] = str(CACHE_FOLDER)
    return machine


def child_environment():
    """os.environ, changed so that any Python started with it installs the emulator."""
    paths = [str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _as_c_function(machine, library, name, method):
    def call(*arguments):
        with _lock:
            collecting = gc.isenabled()
            gc.disable()  # A finalizer would re-enter the emulator halfway through an operation.
            try:
                machine.calls[name] += 1
                return method(*arguments) or 0
            except Refusal as refusal:
                return refusal.status
            except Exception as error:  # It cannot travel through C.
                reason = str(error) if isinstance(error, Fault) else traceback.format_exc()
                machine.report(f"emulator fault in {name}: {reason}")
                return _FAULT_STATUS[library]
            finally:
                if collecting:
                    gc.enable()

    return c_signature(library, name)(call)
