"""The box arithmetic against their definitions."""

import math

import numpy as np
import pytest

from caffelite._kernels.boxes import (
    Coding,
    areas,
    decode,
    encode,
    intersections,
    match,
    mine,
    overlaps,
    suppress,
    within,
)
from caffelite.errors import CaffeliteError


def random_boxes(generator, *shape):
    corners = generator.uniform(0, 20, (*shape, 2))
    return np.concatenate([corners, corners + generator.uniform(-1, 12, corners.shape)], -1)


def naive_decode(offset, prior, coding):
    x1, y1, x2, y2 = prior
    width, height = x2 - x1, y2 - y1
    if coding == Coding.CORNER:
        return prior + offset
    if coding == Coding.CORNER_SIZE:
        return prior + offset * [width, height, width, height]
    x, y = (x1 + x2) / 2 + offset[0] * width, (y1 + y2) / 2 + offset[1] * height
    width, height = width * math.exp(offset[2]), height * math.exp(offset[3])
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def overlap(a, b, pixel):
    width, height = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + pixel
    if width <= 0 or height <= 0:
        return 0
    areas = [np.prod(box[2:] - box[:2] + pixel) for box in (a, b)]
    return width * height / (sum(areas) - width * height)


def naive_suppress(scores, boxes, min_score, max_overlap, top_k=None, limit=None, eta=1, pixel=0):
    ranking = sorted(np.flatnonzero(scores > min_score), key=lambda index: -scores[index])
    kept = []
    for index in ranking[:top_k]:
        if all(overlap(boxes[index], boxes[other], pixel) <= max_overlap for other in kept):
            kept.append(index)
            max_overlap *= eta if max_overlap > 0.5 else 1
    return kept[:limit]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("coding", Coding)
@pytest.mark.parametrize("scaled", [False, True])
def test_decode(dtype, coding, scaled):
    generator = np.random.default_rng(0)
    offsets, priors = generator.normal(size=(9, 2, 4)).astype(dtype), random_boxes(generator, 9)
    priors, variances = priors.astype(dtype), generator.random((9, 4)).astype(dtype)

    boxes = decode(offsets, priors, variances if scaled else None, coding)

    for p, variant in np.ndindex(9, 2):
        offset = offsets[p, variant].astype(float) * (variances[p] if scaled else 1)
        expected = naive_decode(offset, priors[p].astype(float), coding)
        np.testing.assert_allclose(boxes[p, variant], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("variants", [1, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"min_score": -math.inf, "max_overlap": 0.3},
        {"min_score": 0.5, "max_overlap": 0},
        {"min_score": 0, "max_overlap": 0.9, "eta": 0.8, "top_k": 25},
        {"min_score": 0, "max_overlap": 0.4, "pixel": 1, "limit": 6},
        {"min_score": 0, "max_overlap": 0.4, "top_k": 0},
        {"min_score": 1, "max_overlap": 0.4},
    ],
    ids=str,
)
def test_suppress(dtype, variants, settings):
    generator = np.random.default_rng(0)
    scores = (generator.integers(0, 9, (40, 4)) / 8).astype(dtype)  # With many ties.
    scores[3] = np.nan
    boxes = random_boxes(generator, 40, variants)

    labels, indices = suppress(scores, boxes, skipped_class=2, **settings)

    assert list(zip(labels, indices, strict=True)) == [
        (label, index)
        for label in (0, 1, 3)
        for index in naive_suppress(scores[:, label], boxes[:, label % variants], **settings)
    ]


def test_boxes_that_are_not_finite_suppress_nothing_finite():
    boxes = np.array([[[np.nan] * 4], [[-np.inf, -np.inf, np.inf, np.inf]], [[0, 0, 1, 1]]])
    _, kept = suppress(np.array([[3.0], [2.0], [1.0]]), boxes, min_score=0, max_overlap=0.5)
    assert kept.tolist() == [0, 1, 2]


def test_no_boxes():
    boxes = decode(np.empty((0, 1, 4)), np.empty((0, 4)), None, Coding.CORNER)
    assert suppress(np.empty((0, 3)), boxes, min_score=0, max_overlap=0.5)[1].size == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda: decode(np.ones((3, 1, 4)), np.ones((2, 4)), None, Coding.CORNER),
        lambda: decode(np.ones((3, 1, 3)), np.ones((3, 4)), None, Coding.CORNER),
        lambda: decode(np.ones((3, 1, 4)), np.ones((3, 4)), np.ones((1, 4)), Coding.CORNER),
        lambda: suppress(np.ones((3, 3)), np.ones((3, 2, 4)), min_score=0, max_overlap=0),
        lambda: suppress(np.ones((3, 1)), np.ones((2, 1, 4)), min_score=0, max_overlap=0),
        lambda: suppress(np.ones((3, 1)), np.ones((3, 1, 4), "f"), min_score=0, max_overlap=0),
    ],
)
def test_arrays_that_do_not_fit_are_refused(call):
    with pytest.raises(CaffeliteError):
        call()


def naive_match(priors, truths, min_overlap):
    table = {
        (p, g): value
        for p, g in np.ndindex(len(priors), len(truths))
        if (value := overlap(priors[p], truths[g], 0)) > 1e-6
    }
    matches, free = [-1] * len(priors), dict(table)
    while free:
        prior, truth = max(free, key=free.get)
        matches[prior] = truth
        free = {
            pair: value for pair, value in free.items() if pair[0] != prior and pair[1] != truth
        }
    rows = [[table.get((p, g), 0) for g in range(len(truths))] for p in range(len(priors))]
    greatest = [max(row, default=0) for row in rows]
    for p, row in enumerate(rows):
        if matches[p] < 0 and greatest[p] and greatest[p] >= min_overlap:
            matches[p] = row.index(greatest[p])
    return matches, greatest


@pytest.mark.parametrize("min_overlap", [0, 0.3, math.inf])
@pytest.mark.parametrize(("priors", "truths"), [(0, 2), (3, 0), (5, 30), (60, 9)])
def test_match(priors, truths, min_overlap):
    """Whole numbers make ties, and truths that want the same prior."""
    generator = np.random.default_rng(priors)
    priors, truths = (random_boxes(generator, count) // 3 for count in (priors, truths))
    matches, greatest = match(priors, truths, min_overlap)
    assert (matches.tolist(), greatest.tolist()) == naive_match(priors, truths, min_overlap)


def test_a_box_of_nan_matches_nothing():
    box, nan = [0, 0, 1, 1], [0, 0, 1, math.nan]
    assert match([nan, box], [nan, box], 0)[0].tolist() == [-1, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [-1, 0, 7, 1000])
def test_mine(dtype, count):
    losses = np.random.default_rng(0).integers(9, size=50).astype(dtype)
    losses[[3, 20, 21]] = math.nan, -math.inf, math.inf
    ranking = sorted((i for i in range(50) if i not in (3, 20)), key=lambda i: -losses[i])
    assert mine(losses, count).tolist() == ranking[: max(count, 0)]


@pytest.mark.parametrize("coding", Coding)
def test_encode_undoes_decode(coding):
    generator = np.random.default_rng(0)
    priors, offsets = random_boxes(generator, 9), generator.normal(size=(9, 4))
    priors[:, 2:] += 2
    decoded = [naive_decode(*pair, coding) for pair in zip(offsets, priors, strict=True)]
    np.testing.assert_allclose(encode(decoded, priors, coding), offsets, rtol=0, atol=1e-12)


@pytest.mark.parametrize("pixel", [0, 1])
def test_overlaps(pixel):
    first, second = (random_boxes(np.random.default_rng(count), count) for count in (20, 7))
    expected = [[overlap(a, b, pixel) for b in second] for a in first]
    np.testing.assert_allclose(overlaps(first, second, pixel), expected, rtol=1e-12)


def test_areas_intersections_and_windows():
    boxes = [[1, 2, 4, 4], [3, 3, 2, 2]]
    assert areas(boxes).tolist() == [6, 0]
    assert intersections(boxes, [[0, 3, 3, 9]]).tolist() == [[2], [0]]
    assert within(boxes[:1], [2, 0, 6, 8]).tolist() == [[-0.25, 0.25, 0.5, 0.5]]
    with pytest.raises(CaffeliteError, match=r"\(K, 4\), not \(1, 3\)"):
        overlaps([[1, 2, 3]], boxes)
