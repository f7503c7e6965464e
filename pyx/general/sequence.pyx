"""Runs the calls of a whole pass, and takes the GIL only for those that need Python."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetPointer
from libc.stdint cimport int64_t

from caffelite.errors import LimitError


cdef extern from "runtime/platform.h" nogil:
    int64_t monotonic_nanoseconds()


ctypedef int (*run_fn)(void *call) noexcept nogil

cdef struct Entry:
    run_fn run  # NULL for a call that needs Python.
    void *call

cdef int64_t NANOSECONDS_BETWEEN_SIGNAL_CHECKS = 50_000_000


cdef class CallSequence:
    """Makes each of the calls in turn. After an exception, `failed_at` is the index of the call."""

    cdef tuple calls
    cdef bytearray table
    cdef readonly object failed_at

    def __cinit__(self, calls):
        self.calls = tuple(calls)
        self.table = bytearray((len(self.calls) + 1) * sizeof(Entry))  # The last stays empty.
        cdef Entry *entries = <Entry *><char *>self.table
        for index, call in enumerate(self.calls):
            capsule = getattr(call, "native_entry", None)
            if capsule is not None:
                entries[index].run = <run_fn>PyCapsule_GetPointer(capsule, b"caffelite call")
                entries[index].call = PyCapsule_GetContext(capsule)

    def __call__(self):
        cdef const Entry *entries = <Entry *><char *>self.table
        cdef Py_ssize_t index = 0
        cdef int status
        self.failed_at = None
        try:
            while index < len(self.calls):
                if entries[index].run == NULL:
                    self.calls[index]()
                    index += 1
                    continue
                with nogil:
                    status = run_for_a_while(entries, &index)
                if status:
                    name = type(self.calls[index]).__name__
                    raise LimitError(f"no memory is left for the work space of {name}")
                if index < len(self.calls):
                    PyErr_CheckSignals()
        except Exception:
            self.failed_at = index
            raise


cdef int run_for_a_while(const Entry *entries, Py_ssize_t *index) noexcept nogil:
    """Stops at a call that fails or needs Python, or when it is time to look for signals."""
    cdef int64_t until = monotonic_nanoseconds() + NANOSECONDS_BETWEEN_SIGNAL_CHECKS
    cdef int status
    while entries[index[0]].run != NULL:
        status = entries[index[0]].run(entries[index[0]].call)
        if status:
            return status
        index[0] += 1
        if monotonic_nanoseconds() >= until:
            break
    return 0
