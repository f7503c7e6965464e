"""A solver's passes over all parameters at once. simd/update/update.h has the contracts."""

include "runtime/call.pxi"

from cpython.mem cimport PyMem_Calloc, PyMem_Free


cdef extern from "simd/update/update.h" nogil:
    enum Rule "rule":
        SGD, NESTEROV, ADAGRAD, RMSPROP, ADADELTA, ADAM

    struct Piece "piece":
        void *weights
        void *diff
        void *history
        void *second_history
        int64_t count
        double lr_mult, decay_mult

    struct Factors "factors":
        pass

    struct update_job:
        const Piece *pieces
        int64_t piece_count
        const Factors *factors
        Rule rule
        bint l1, is_double

    struct squares_job:
        const Piece *pieces
        int64_t piece_count
        double *sums
        bint is_double

    int (*apply_update[])(const update_job *job) noexcept nogil
    int (*sum_squares[])(const squares_job *job) noexcept nogil

cdef enum:
    PIECE_SIZE = 16384  # Elements per task: some microseconds' work.

cdef dict RULES = {
    "SGD": (SGD, 1),
    "Nesterov": (NESTEROV, 1),
    "AdaGrad": (ADAGRAD, 1),
    "RMSProp": (RMSPROP, 1),
    "AdaDelta": (ADADELTA, 2),
    "Adam": (ADAM, 2),
}


cdef class Piecewise(Call):
    """A call whose tasks are pieces of many arrays, all float32 or all float64."""

    cdef Piece *pieces
    cdef int64_t piece_count
    cdef bint is_double

    def __dealloc__(self):
        PyMem_Free(self.pieces)

    cdef int cut(self, list arrays) except -1:
        """Make room for the pieces of these arrays, and take their type."""
        self.is_double = bool(arrays) and arrays[0].itemsize == sizeof(double)
        for array in arrays:
            self.piece_count += (array.size + PIECE_SIZE - 1) // PIECE_SIZE
        self.pieces = <Piece *>PyMem_Calloc(self.piece_count, sizeof(Piece))
        if self.pieces == NULL:
            raise MemoryError
        return 0

    cdef void *at(self, array, str name, int64_t count, int64_t start, Access access) except NULL:
        if array is None:
            raise UsageError(f"{name} must be an array, not None")
        cdef char *first = <char *>self.elements(
            array, name, "d" if self.is_double else "f", count, access
        )
        return first + start * (sizeof(double) if self.is_double else sizeof(float))


cdef class Update(Piecewise):
    """One step of a rule.

    Each parameter is (weights, diff, histories, lr_mult, decay_mult). `factors` is a float64 array
    that is read at every call: rate, gradient_scale, weight_decay, momentum, momentum2, delta.
    """

    cdef update_job job

    def __cinit__(self, str rule, parameters, factors, bint l1):
        self.job.rule, wanted = RULES[rule]
        self.job.factors = <Factors *>self.elements(
            memoryview(factors), "factors", "d", sizeof(Factors) // sizeof(double), READ
        )
        parameters = list(parameters)
        self.cut([parameter[0] for parameter in parameters])
        cdef Piece *piece = self.pieces
        for weights, diff, histories, lr_mult, decay_mult in parameters:
            if len(histories) != wanted:
                raise UsageError(f"{rule} needs {wanted} histories, not {len(histories)}")
            count = weights.size
            for start in range(0, count, PIECE_SIZE):
                piece.weights = self.at(weights, "weights", count, start, WRITE)
                piece.diff = self.at(diff, "diff", count, start, WRITE)
                piece.history = self.at(histories[0], "history", count, start, WRITE)
                if wanted == 2:
                    piece.second_history = self.at(histories[1], "history", count, start, WRITE)
                piece.count = min(count - start, PIECE_SIZE)
                piece.lr_mult, piece.decay_mult = lr_mult, decay_mult
                piece += 1
        self.job.pieces, self.job.piece_count = self.pieces, self.piece_count
        self.job.l1, self.job.is_double = l1, self.is_double

    cdef int run(self) noexcept nogil:
        return apply_update[self.isa](&self.job)


cdef class SumSquares(Piecewise):
    """total[0] = the sum of the squares of all elements of all arrays; `total` is float64."""

    cdef squares_job job
    cdef double *total

    def __cinit__(self, arrays, total):
        self.total = <double *>self.elements(memoryview(total), "total", "d", 1, WRITE)
        arrays = list(arrays)
        self.cut(arrays)
        cdef Piece *piece = self.pieces
        for array in arrays:
            for start in range(0, array.size, PIECE_SIZE):
                piece.diff = self.at(array, "array", array.size, start, READ)
                piece.count = min(array.size - start, PIECE_SIZE)
                piece += 1
        self.job.pieces, self.job.piece_count = self.pieces, self.piece_count
        self.job.is_double = self.is_double
        self.job.sums = <double *>PyMem_Calloc(self.piece_count, sizeof(double))
        if self.job.sums == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.job.sums)

    cdef int run(self) noexcept nogil:
        cdef int status = sum_squares[self.isa](&self.job)
        cdef int64_t i
        self.total[0] = 0
        for i in range(self.piece_count):
            self.total[0] += self.job.sums[i]
        return status
