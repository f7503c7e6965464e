"""Returns memory to the system without moving or freeing the array that it belongs to."""

from libc.stdint cimport uintptr_t


cdef extern from "runtime/platform.h":
    size_t page_size()
    void discard_pages(void *first, size_t bytes)


def release(unsigned char[::1] content not None):
    """Give up the whole pages among these bytes. What they hold afterwards is unspecified."""
    if not content.shape[0]:
        return
    cdef uintptr_t page = page_size(), start = <uintptr_t>&content[0]
    cdef uintptr_t first = (start + page - 1) // page * page
    cdef uintptr_t stop = (start + content.shape[0]) // page * page
    if first < stop:
        discard_pages(<void *>first, stop - first)  # If it fails, the pages just stay.
