"""Blob memory with no slack. The usual kind has 64 spare bytes, which would hide a small overrun
from AddressSanitizer."""

import ctypes
import weakref

import numpy as np

_libc = ctypes.CDLL(None)
_libc.posix_memalign.argtypes = [ctypes.POINTER(ctypes.c_void_p), ctypes.c_size_t, ctypes.c_size_t]
_libc.free.argtypes, _libc.free.restype = [ctypes.c_void_p], None


class _Block:
    def __init__(self, count, dtype):
        address = ctypes.c_void_p()
        if _libc.posix_memalign(address, 64, max(1, count * dtype.itemsize)):
            raise MemoryError
        weakref.finalize(self, _libc.free, address)
        layout = {"shape": (count,), "typestr": dtype.str, "version": 3}
        self.__array_interface__ = {"data": (address.value, False), **layout}


def aligned_zeros(count, dtype=np.float32):
    array = np.asarray(_Block(count, np.dtype(dtype)))
    array.fill(0)
    return array
