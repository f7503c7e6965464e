"""Element-wise formulas on contiguous arrays. formula.h has the contract."""

include "runtime/call.pxi"
include "simd/formula/formula.pxi"


cdef extern from "simd/formula/formula.h" nogil:
    struct formula_job:
        Formula formula
        const float *inputs[2]
        float *y
        int64_t count

    int (*apply_formula[])(const formula_job *job) noexcept nogil


cdef class ApplyFormula(Call):
    """y = formula(x), or formula(x, other)."""

    cdef formula_job job

    def __cinit__(self, formula, y, x, other=None):
        self.job.formula = formula_of(self, formula, 1 if other is None else 2)
        self.job.count = y.size
        self.job.y = self.floats(y, "y", y.size, WRITE)
        self.job.inputs[0] = self.floats(x, "x", y.size, READ)
        self.job.inputs[1] = self.optional_floats(other, "other", y.size, READ)

    cdef int run(self) noexcept nogil:
        return apply_formula[self.isa](&self.job)
