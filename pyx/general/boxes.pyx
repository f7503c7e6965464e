"""Box decoding and non-maximum suppression. A box is (x1, y1, x2, y2), in float64."""

from cython cimport floating
from libc.math cimport exp

import numpy as np

include "runtime/call.pxi"

cpdef enum Coding:  # The numbers of PriorBoxParameter.CodeType.
    CORNER = 1
    CENTER_SIZE = 2
    CORNER_SIZE = 3


def decode(
    const floating[:, :, ::1] offsets not None,
    const floating[:, ::1] priors not None,
    const floating[:, ::1] variances,
    Coding coding,
):
    """The boxes (P, L, 4) that offsets (P, L, 4) make of priors (P, 4).

    With d = offset * variance (or the offset alone, for None), and a prior of centre c and size s:
    CORNER is prior + d; CORNER_SIZE is prior + d * s; CENTER_SIZE has centre c + d[:2] * s and
    size s * exp(d[2:]).
    """
    cdef Py_ssize_t count = offsets.shape[0], p, variant, i
    cdef bint scaled = variances is not None
    if offsets.shape[2] != 4 or priors.shape[0] != count or priors.shape[1] != 4:
        raise ShapeError(f"offsets must be ({count}, L, 4), and priors ({count}, 4)")
    if scaled and (variances.shape[0] != count or variances.shape[1] != 4):
        raise ShapeError(f"variances must be ({count}, 4)")
    result = np.empty((count, offsets.shape[1], 4))
    cdef double[:, :, ::1] boxes = result
    cdef double prior[4]
    cdef double d[4]
    with nogil:
        for p in range(count):
            for variant in range(offsets.shape[1]):
                for i in range(4):
                    prior[i] = priors[p, i]
                    d[i] = offsets[p, variant, i] * (variances[p, i] if scaled else 1.0)
                decode_box(prior, d, coding, &boxes[p, variant, 0])
    return result


cdef inline void decode_box(
    const double *prior, const double *d, Coding coding, double *box
) noexcept nogil:
    cdef double size, centre, half
    cdef int low, high
    for low in range(2):
        high = low + 2
        size = 1 if coding == CORNER else prior[high] - prior[low]
        if coding == CENTER_SIZE:
            centre, half = prior[low] + size * (0.5 + d[low]), size * exp(d[high]) / 2
            box[low], box[high] = centre - half, centre + half
        else:
            box[low], box[high] = prior[low] + size * d[low], prior[high] + size * d[high]


cdef struct Candidate:
    double score
    int64_t index

cdef struct Box:
    double x1, y1, x2, y2, area

cdef struct SuppressionJob:
    const void *scores
    bint scores_are_double
    const double *boxes
    int64_t count, classes, variants, skipped_class, top_k, limit
    double min_score, max_overlap, eta, pixel
    int64_t *kept  # (classes, limit), filled with -1.


cdef class Suppression(Call):
    cdef SuppressionJob job

    cdef int run(self) noexcept nogil:
        cdef size_t scratch = self.job.count * sizeof(Candidate) + self.job.limit * sizeof(Box)
        return parallel_for(suppress_class, &self.job, self.job.classes, scratch)


def suppress(
    scores,
    boxes,
    *,
    double min_score,
    double max_overlap,
    int64_t top_k=-1,
    int64_t limit=-1,
    double eta=1,
    double pixel=0,
    int64_t skipped_class=-1,
):
    """Greedy non-maximum suppression, for each class apart, of scores (P, C) and boxes (P, L, 4).

    L is 1, or C if each class has its own boxes. Of the scores above `min_score`, which excludes
    NaN, the `top_k` best are visited, ties in rising index. A box is kept unless its intersection
    over union with a kept one exceeds t, until `limit` are kept; a negative count means all.
    t starts at `max_overlap`, and is multiplied by `eta` after each kept box while above 0.5.
    `pixel` is added to every width and height.

    Returns the classes and the indices of the kept boxes, by class and then by falling score.
    """
    if scores.ndim != 2 or boxes.ndim != 3 or boxes.shape[1] not in (1, scores.shape[1]):
        raise ShapeError(f"scores of shape {scores.shape} do not fit boxes of shape {boxes.shape}")
    cdef Suppression call = Suppression()
    cdef SuppressionJob *job = &call.job
    job.count, job.classes = scores.shape
    job.variants = boxes.shape[1]
    job.scores = call.elements(scores, "scores", "fd", scores.size, READ)
    job.scores_are_double = scores.itemsize == sizeof(double)
    job.boxes = <double *>call.elements(boxes, "boxes", "d", job.count * job.variants * 4, READ)
    job.top_k = job.count if top_k < 0 else min(top_k, job.count)
    job.limit = job.top_k if limit < 0 else min(limit, job.top_k)
    job.min_score, job.max_overlap, job.eta, job.pixel = min_score, max_overlap, eta, pixel
    job.skipped_class = skipped_class
    kept = np.full((job.classes, job.limit), -1, np.int64)
    job.kept = <int64_t *>call.elements(kept, "kept", "lq", kept.size, WRITE)
    if kept.size:
        call()
    found = kept >= 0
    return found.nonzero()[0], kept[found]


cdef void suppress_class(const void *arguments, int64_t label, void *scratch) noexcept nogil:
    cdef const SuppressionJob *job = <const SuppressionJob *>arguments
    if label == job.skipped_class:
        return
    # A heap, not a sort: most candidates are never visited.
    cdef Candidate *heap = <Candidate *>scratch
    cdef Box *kept = <Box *>(heap + job.count)
    cdef int64_t size = gather_candidates(job, label, heap), found = 0, index, i
    cdef int64_t unvisited = max(size - job.top_k, 0), variant = label if job.variants > 1 else 0
    cdef double threshold = job.max_overlap
    for i in range(size // 2 - 1, -1, -1):
        sift_down(heap, size, i)
    while size > unvisited and found < job.limit:
        index = heap[0].index
        size -= 1
        heap[0] = heap[size]
        sift_down(heap, size, 0)
        kept[found] = make_box(job.boxes + (index * job.variants + variant) * 4, job.pixel)
        if not overlaps_any(kept[found], kept, found, threshold):
            job.kept[label * job.limit + found] = index
            found += 1
            if threshold > 0.5:
                threshold *= job.eta


cdef int64_t gather_candidates(
    const SuppressionJob *job, int64_t label, Candidate *candidates
) noexcept nogil:
    cdef int64_t size = 0, index, at
    cdef double score
    for index in range(job.count):
        at = index * job.classes + label
        if job.scores_are_double:
            score = (<const double *>job.scores)[at]
        else:
            score = (<const float *>job.scores)[at]
        if score > job.min_score:
            candidates[size] = Candidate(score, index)
            size += 1
    return size


cdef inline bint precedes(Candidate a, Candidate b) noexcept nogil:
    return (a.score > b.score) | ((a.score == b.score) & (a.index < b.index))


cdef inline void sift_down(Candidate *heap, int64_t size, int64_t at) noexcept nogil:
    cdef Candidate sinking = heap[at]
    cdef int64_t child = 2 * at + 1
    while child < size:
        if child + 1 < size:
            child += precedes(heap[child + 1], heap[child])
        if not precedes(heap[child], sinking):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = sinking


cdef inline Box make_box(const double *corners, double pixel) noexcept nogil:
    cdef double x2 = corners[2] + pixel, y2 = corners[3] + pixel
    return Box(corners[0], corners[1], x2, y2, (x2 - corners[0]) * (y2 - corners[1]))


cdef inline bint overlaps_any(
    Box box, const Box *others, int64_t count, double threshold
) noexcept nogil:
    cdef double width, height, common
    cdef int64_t i
    for i in range(count):
        width = min(box.x2, others[i].x2) - max(box.x1, others[i].x1)
        height = min(box.y2, others[i].y2) - max(box.y1, others[i].y1)
        common = width * height
        # One branch, rarely taken, instead of three that cannot be predicted.
        if (width > 0) & (height > 0) & (common > threshold * (box.area + others[i].area - common)):
            return True
    return False
