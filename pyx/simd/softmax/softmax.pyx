"""Softmax over the channels of channels-last images, in place or not, and its loss."""

from libc.float cimport FLT_MIN
from libc.math cimport NAN, logf
from libc.string cimport memset

include "runtime/call.pxi"


cdef extern from "simd/softmax/softmax.h" nogil:
    struct softmax_job:
        Image input, output, y

    int (*softmax_forward[])(const softmax_job *job) noexcept nogil
    int (*softmax_backward[])(const softmax_job *job) noexcept nogil
    int (*softmax_of_few[])(const softmax_job *job) noexcept nogil

    struct softmax_planes_job:
        const float *input
        const float *y
        float *output
        int64_t outer, classes, inner

    int (*softmax_planes[])(const softmax_planes_job *job) noexcept nogil

cdef enum:
    MOST_OF_FEW = 32

FEW_CLASSES = MOST_OF_FEW  # Up to this many, images and Planes give the same bits.


cdef class Forward(Call):
    cdef softmax_job job

    def __cinit__(self, x, y):
        self.job.input = self.image(x, "x", READ)
        self.job.output = self.image(y, "y", WRITE, x.shape)

    cdef int run(self) noexcept nogil:
        if 0 < self.job.input.channels <= MOST_OF_FEW:
            return softmax_of_few[self.isa](&self.job)
        return softmax_forward[self.isa](&self.job)


cdef class Backward(Call):
    cdef softmax_job job

    def __cinit__(self, y, dy, dx):
        self.job.y = self.image(y, "y", READ)
        self.job.input = self.image(dy, "dy", READ, y.shape)
        self.job.output = self.image(dx, "dx", WRITE, y.shape)

    cdef int run(self) noexcept nogil:
        if 0 < self.job.input.channels <= MOST_OF_FEW:
            return softmax_of_few[self.isa](&self.job)
        return softmax_backward[self.isa](&self.job)


cdef class Planes(Call):
    """Along the middle of three contiguous axes: from x to y, or given `y` from dy to dx."""

    cdef softmax_planes_job job

    def __cinit__(self, source, target, y=None):
        if source.ndim != 3:
            raise ShapeError(f"planes must have three axes, not shape {source.shape}")
        self.job.outer, self.job.classes, self.job.inner = source.shape
        self.job.input = self.floats(source, "source", source.size, READ)
        self.job.output = self.floats(target, "target", source.size, WRITE)
        self.job.y = self.optional_floats(y, "y", source.size, READ)

    cdef int run(self) noexcept nogil:
        return softmax_planes[self.isa](&self.job)


cdef class CrossEntropy(Call):
    """The loss of probabilities p, an image, with one float32 label per pixel.

    A label's fraction is dropped. One that is then `ignored`, or not a class, adds nothing.
    """

    cdef Image p, dx
    cdef const float *labels
    cdef const float *class_weights
    cdef double ignored

    def __cinit__(self, p, labels, ignored, class_weights, dx=None):
        self.p = self.image(p, "p", READ)
        self.dx = self.optional_image(dx, "dx", WRITE, p.shape)
        self.labels = self.floats(labels, "labels", pixel_count(&self.p), READ)
        self.class_weights = self.optional_floats(class_weights, "weights", self.p.channels, READ)
        self.ignored = NAN if ignored is None else ignored

    cdef inline int64_t class_at(self, int64_t pixel) noexcept nogil:
        """-1 if the pixel does not count."""
        cdef double label = self.labels[pixel]
        if not -1 < label < self.p.channels or <int64_t>label == self.ignored:
            return -1
        return <int64_t>label

    cdef inline float weight_of(self, int64_t label) noexcept nogil:
        return self.class_weights[label] if self.class_weights else 1

    def count_labels(self):
        """How many count, and whether each is exactly a class or the ignored label."""
        cdef int64_t pixel, label, counted = 0
        cdef bint all_valid = True
        with nogil:
            for pixel in range(pixel_count(&self.p)):
                label = self.class_at(pixel)
                counted += label >= 0
                all_valid &= <double>self.labels[pixel] == (label if label >= 0 else self.ignored)
        return counted, all_valid

    def total(self):
        """The sum of -weight * log(p[label]), with p at least FLT_MIN, as in Caffe."""
        cdef int64_t pixel, label
        cdef float chosen
        cdef double total = 0
        with nogil:
            for pixel in range(pixel_count(&self.p)):
                label = self.class_at(pixel)
                if label >= 0:
                    chosen = self.p.data[pixel * self.p.stride + label]
                    total -= self.weight_of(label) * logf(FLT_MIN if chosen < FLT_MIN else chosen)
        return total

    def write_gradient(self, float scale):
        """dx = scale * the gradient of `total` with respect to the scores that gave p."""
        cdef int64_t pixel, label, c
        cdef const float *p
        cdef float *dx
        cdef float factor
        if self.dx.data == NULL:
            raise UsageError("this CrossEntropy was made without dx")
        with nogil:
            for pixel in range(pixel_count(&self.p)):
                label = self.class_at(pixel)
                p, dx = self.p.data + pixel * self.p.stride, self.dx.data + pixel * self.dx.stride
                if label < 0:
                    memset(dx, 0, self.p.channels * sizeof(float))
                    continue
                factor = scale * self.weight_of(label)
                for c in range(self.p.channels):
                    dx[c] = factor * p[c]
                dx[label] = factor * (p[label] - 1)
