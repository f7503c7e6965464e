"""The box arithmetic of all detection layers: coding, overlap, matching, mining and suppression.

A box is (x1, y1, x2, y2), in float64. Results are new arrays.
"""

from cython cimport floating
from libc.math cimport INFINITY, exp

import numpy as np

include "runtime/call.pxi"

cpdef enum Coding:  # The numbers of PriorBoxParameter.CodeType.
    CORNER = 1
    CENTER_SIZE = 2
    CORNER_SIZE = 3

cdef double LEAST_OVERLAP = 1e-6  # Boxes that overlap no more than this never match.

cdef struct Box:
    double x1, y1, x2, y2, area

cdef struct Candidate:
    double score
    int64_t index


# Coding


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


def encode(boxes, priors, Coding coding):
    """The offsets (K, 4) of which `decode`, without variances, makes these boxes (K, 4)."""
    boxes, priors = rows_of(boxes), rows_of(priors)
    if len(boxes) != len(priors):
        raise ShapeError(f"{len(boxes)} boxes need as many priors, not {len(priors)}")
    if coding == CORNER:
        return boxes - priors
    sizes = priors[:, 2:] - priors[:, :2]
    shifts = (boxes - priors) / np.tile(sizes, 2)
    if coding == CORNER_SIZE:
        return shifts
    growth = np.log((boxes[:, 2:] - boxes[:, :2]) / sizes)
    return np.hstack([(shifts[:, :2] + shifts[:, 2:]) / 2, growth])


def within(boxes, window):
    """Boxes (K, 4) as fractions of a window, which is a box too. They are not clipped."""
    x1, y1, x2, y2 = window
    return (rows_of(boxes) - (x1, y1, x1, y1)) / (x2 - x1, y2 - y1, x2 - x1, y2 - y1)


cdef rows_of(boxes):
    rows = np.ascontiguousarray(boxes, np.float64)
    if rows.ndim != 2 or rows.shape[1] != 4:
        raise ShapeError(f"boxes must have shape (K, 4), not {rows.shape}")
    return rows


# Overlap


def areas(boxes):
    """Of boxes (K, 4). One that is turned inside out has none."""
    boxes = rows_of(boxes)
    return np.maximum(boxes[:, 2:] - boxes[:, :2], 0).prod(axis=1)


def intersections(first, second):
    """The area (A, B) that each of the boxes (A, 4) has in common with each of (B, 4)."""
    return tabulate(common_area, rows_of(first), rows_of(second), 0)


def overlaps(first, second, double pixel=0):
    """Likewise the intersection over union, with `pixel` added to every width and height."""
    return tabulate(overlap, rows_of(first), rows_of(second), pixel)


ctypedef double (*measure_fn)(Box a, Box b) noexcept nogil


cdef tabulate(
    measure_fn measure, const double[:, ::1] first, const double[:, ::1] second, double pixel
):
    result = np.empty((first.shape[0], second.shape[0]))
    cdef double[:, ::1] table = result
    cdef Py_ssize_t a, b
    for a in range(first.shape[0]):
        for b in range(second.shape[0]):
            table[a, b] = measure(make_box(&first[a, 0], pixel), make_box(&second[b, 0], pixel))
    return result


cdef inline Box make_box(const double *corners, double pixel) noexcept nogil:
    cdef double x2 = corners[2] + pixel, y2 = corners[3] + pixel
    return Box(corners[0], corners[1], x2, y2, (x2 - corners[0]) * (y2 - corners[1]))


cdef inline double common_area(Box a, Box b) noexcept nogil:
    cdef double width = min(a.x2, b.x2) - max(a.x1, b.x1)
    cdef double height = min(a.y2, b.y2) - max(a.y1, b.y1)
    return width * height if (width > 0) & (height > 0) else 0


cdef inline double overlap(Box a, Box b) noexcept nogil:
    cdef double common = common_area(a, b)
    return common / (a.area + b.area - common) if common > 0 else 0


# Matching and mining


def match(priors, truths, double min_overlap):
    """Give each of the priors (P, 4) at most one of the truths (G, 4), as SSD does.

    First the free prior and the free truth that overlap most are paired, again and again. Then each
    prior that is still free takes its best truth, if they overlap by `min_overlap` or more. No pair
    has an overlap of 1e-6 or less, or NaN. Ties go to the lower prior, then to the lower truth.

    Returns each prior's truth, or -1, and its greatest overlap with any truth.
    """
    cdef const double[:, ::1] prior_rows = rows_of(priors), truth_rows = rows_of(truths)
    cdef Py_ssize_t p, count = prior_rows.shape[0]
    matches, greatest = np.full(count, -1, np.int64), np.zeros(count)
    cdef int64_t[::1] truth_of = matches, nearest = matches.copy()
    cdef double[::1] greatest_of = greatest
    cdef Candidate[::1] wishes = np.zeros(truth_rows.shape[0], "f8,i8")
    with nogil:
        find_nearest(prior_rows, truth_rows, nearest, greatest_of, wishes)
        pair_off(prior_rows, truth_rows, wishes, truth_of)
        for p in range(count):
            if truth_of[p] < 0 and greatest_of[p] >= min_overlap:
                truth_of[p] = nearest[p]
    return matches, greatest


cdef void find_nearest(
    const double[:, ::1] priors,
    const double[:, ::1] truths,
    int64_t[::1] nearest,
    double[::1] greatest,
    Candidate[::1] wishes,
) noexcept nogil:
    """Each prior's best truth, and each truth's best prior, which is its wish. All start at 0."""
    cdef Py_ssize_t p, g
    cdef double score
    for g in range(truths.shape[0]):
        for p in range(priors.shape[0]):
            score = overlap(make_box(&priors[p, 0], 0), make_box(&truths[g, 0], 0))
            if score > LEAST_OVERLAP:
                if score > greatest[p]:
                    greatest[p], nearest[p] = score, g
                if score > wishes[g].score:
                    wishes[g] = Candidate(score, p)


cdef void pair_off(
    const double[:, ::1] priors,
    const double[:, ::1] truths,
    Candidate[::1] wishes,
    int64_t[::1] truth_of,
) noexcept nogil:
    """Grant the strongest wish. Only a truth whose prior has gone meanwhile has to look again."""
    cdef Py_ssize_t g, first
    while wishes.shape[0]:
        first = 0
        for g in range(1, wishes.shape[0]):
            if precedes(wishes[g], wishes[first]):
                first = g
        if wishes[first].score <= LEAST_OVERLAP:
            return
        if truth_of[wishes[first].index] < 0:
            truth_of[wishes[first].index] = first
            wishes[first].score = 0
        else:
            wishes[first] = best_free_prior(priors, make_box(&truths[first, 0], 0), truth_of)


cdef Candidate best_free_prior(
    const double[:, ::1] priors, Box truth, const int64_t[::1] truth_of
) noexcept nogil:
    cdef Candidate best = Candidate(0, 0)
    cdef Py_ssize_t p
    cdef double score
    for p in range(priors.shape[0]):
        score = overlap(make_box(&priors[p, 0], 0), truth)
        if score > best.score and truth_of[p] < 0:
            best = Candidate(score, p)
    return best


def mine(const floating[::1] losses not None, int64_t count):
    """The indices of at most `count` of the highest losses, in that order, ties in rising index.

    Minus infinity and NaN are never taken.
    """
    cdef Candidate[::1] heap = np.empty(losses.shape[0] + 1, "f8,i8")
    result = np.empty(max(min(count, losses.shape[0]), 0), np.int64)
    cdef int64_t[::1] hardest = result
    cdef int64_t size = 0, found = 0, i
    with nogil:
        for i in range(losses.shape[0]):
            if losses[i] > -INFINITY:
                heap[size] = Candidate(losses[i], i)
                size += 1
        make_heap(&heap[0], size)
        while size and found < hardest.shape[0]:
            hardest[found] = pop(&heap[0], &size)
            found += 1
    return result[:found]


# Suppression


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
    job.kept = <int64_t *>call.elements(kept, "kept", "q", kept.size, WRITE)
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
    cdef int64_t size = gather_candidates(job, label, heap), found = 0, index
    cdef int64_t unvisited = max(size - job.top_k, 0), variant = label if job.variants > 1 else 0
    cdef double threshold = job.max_overlap
    make_heap(heap, size)
    while size > unvisited and found < job.limit:
        index = pop(heap, &size)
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


# A heap of candidates, with the best on top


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


cdef inline void make_heap(Candidate *heap, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size // 2 - 1, -1, -1):
        sift_down(heap, size, i)


cdef inline int64_t pop(Candidate *heap, int64_t *size) noexcept nogil:
    cdef int64_t index = heap[0].index
    size[0] -= 1
    heap[0] = heap[size[0]]
    sift_down(heap, size[0], 0)
    return index
