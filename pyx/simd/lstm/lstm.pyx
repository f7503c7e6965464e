"""An LSTM's loop over time, in both directions. simd/lstm/lstm.h has the contract."""

include "runtime/call.pxi"


cdef extern from "simd/lstm/lstm.h" nogil:
    enum: GATES, PACKED_UNITS, CACHE_LINE

    struct lstm_job:
        int64_t steps, streams, width
        const float *weights
        float *packed
        const float *cont
        float *z
        float *states
        const float *constant
        const float *dy
        float *diff
        float *dz
        float *fed_back
        float limit

    int (*lstm_forward[])(const lstm_job *job) noexcept nogil
    int (*lstm_backward[])(const lstm_job *job) noexcept nogil
    int (*pack_for_forward[])(const lstm_job *job) noexcept nogil
    int (*pack_for_backward[])(const lstm_job *job) noexcept nogil


cdef class Recurrence(Call):
    """It reads a packed copy of the weights, which `pack` makes."""

    cdef lstm_job job

    cdef fill_job(self, weights, cont, z, states, Access access):
        if states.ndim != 4 or states.shape[0] < 2 or states.shape[1] != 2 or not states.size:
            raise ShapeError(f"the states have shape {states.shape}, not (T + 1, 2, N, H)")
        cdef lstm_job *job = &self.job
        job.steps, job.streams, job.width = states.shape[0] - 1, states.shape[2], states.shape[3]
        job.states = self.floats(states, "states", states.size, access)
        job.weights = self.floats(weights, "weights", GATES * job.width * job.width, READ)
        job.cont = self.floats(cont, "cont", job.steps * job.streams, READ)
        job.z = self.floats(z, "z", GATES * job.steps * job.streams * job.width, access)
        cdef int64_t padded = (job.width + PACKED_UNITS - 1) // PACKED_UNITS * PACKED_UNITS
        cdef char *memory = <char *>self.allocate(
            GATES * job.width * padded * sizeof(float) + CACHE_LINE
        )
        job.packed = <float *>(memory + CACHE_LINE - <uintptr_t>memory % CACHE_LINE)

    cdef int run_packing(self) noexcept nogil:
        return 0

    def pack(self):
        cdef int status
        with nogil:
            status = self.run_packing()
        if status:
            raise LimitError("no memory is left to pack an LSTM's weights")


cdef class Forward(Recurrence):
    def __cinit__(self, weights, cont, z, states, constant=None):
        self.fill_job(weights, cont, z, states, WRITE)
        cdef int64_t count = GATES * self.job.streams * self.job.width
        self.job.constant = self.optional_floats(constant, "constant", count, READ)

    cdef int run_packing(self) noexcept nogil:
        return pack_for_forward[self.isa](&self.job)

    cdef int run(self) noexcept nogil:
        return lstm_forward[self.isa](&self.job)


cdef class Backward(Recurrence):
    def __cinit__(self, weights, cont, z, states, *, dy, diff, dz, fed_back, float limit):
        self.fill_job(weights, cont, z, states, READ)
        cdef int64_t units = self.job.streams * self.job.width
        self.job.dy = self.floats(dy, "dy", self.job.steps * units, READ)
        self.job.diff = self.floats(diff, "diff", 2 * units, WRITE)
        self.job.dz = self.floats(dz, "dz", z.size, WRITE)
        self.job.fed_back = self.floats(fed_back, "fed_back", self.job.steps * units, WRITE)
        self.job.limit = limit

    cdef int run_packing(self) noexcept nogil:
        return pack_for_backward[self.isa](&self.job)

    cdef int run(self) noexcept nogil:
        return lstm_backward[self.isa](&self.job)
