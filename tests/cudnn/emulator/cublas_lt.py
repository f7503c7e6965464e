"""A stand-in for cuBLASLt, without which cuDNN plans no FFT or Winograd engine on this host.

It takes the real library's name, and depends on the real library by path. So whoever asks for that
name gets cublas_lt.c's functions, and NVIDIA's for all the rest.
"""

import ctypes
import hashlib
import sys
from functools import cache
from pathlib import Path

from .kernels import CACHE_FOLDER, gxx, scratch_folder

NAME = "libcublasLt.so.13"
SOURCE = Path(__file__).with_suffix(".c")


@cache
def preload():
    """Must precede the first use of cuDNN's engines or of cuBLAS."""
    real, *_ = (path for entry in sys.path for path in Path(entry).glob(f"nvidia/*/lib/{NAME}"))
    digest = hashlib.sha256(SOURCE.read_bytes() + bytes(real.resolve())).hexdigest()
    path = CACHE_FOLDER / f"{digest}.so"
    if not path.exists():
        with scratch_folder() as folder:
            # The linker records a dependency's own name, so an empty library lends it the path.
            gxx(folder, "-shared", f"-Wl,-soname,{real.resolve()}", "-xc", "/dev/null", "-oreal.so")
            linking = f"-Wl,-soname,{NAME},--default-symver,--no-as-needed"
            gxx(folder, "-shared", linking, "./real.so", "-xc", SOURCE)
            Path(folder, "a.out").replace(path)
    stand_in = ctypes.CDLL(str(path))
    assert ctypes.CDLL(NAME)._handle == stand_in._handle, "the real cuBLASLt was loaded first"
