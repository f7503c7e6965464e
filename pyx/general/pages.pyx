"""Returns memory to the system without moving or freeing the array that it belongs to."""

from libc.stdint cimport uintptr_t
from posix.mman cimport MADV_DONTNEED, madvise
from posix.unistd cimport _SC_PAGESIZE, sysconf


def release(unsigned char[::1] content not None):
    """Give up the whole pages among these bytes. What they hold afterwards is unspecified."""
    if not content.shape[0]:
        return
    cdef uintptr_t page = sysconf(_SC_PAGESIZE), start = <uintptr_t>&content[0]
    cdef uintptr_t first = (start + page - 1) // page * page
    cdef uintptr_t stop = (start + content.shape[0]) // page * page
    if first < stop:
        madvise(<void *>first, stop - first, MADV_DONTNEED)  # If it fails, the pages just stay.
