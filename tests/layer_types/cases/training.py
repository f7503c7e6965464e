"""The forks' losses and scores whose backward is the true gradient, or that have none."""

import itertools
import math

import numpy as np

from tests.layer_types.cases.case import Case, fixed, labels, spaced, tabulate


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def focal(alpha, gamma, ignored=None):
    def reference(x, label):
        p = softmax(x, 1)
        own = [p[n, int(label[n, i]), i] for n, i in np.ndindex(2, 2) if label[n, i] != ignored]
        return np.mean([-alpha * (1 - q) ** gamma * math.log(q) for q in own])

    return reference


def mined_softmax(x, label):
    return np.mean([-math.log(p[int(c)]) for p, c in zip(softmax(x, 1), label, strict=True) if c])


def mined_smooth_l1(divisor):
    def reference(a, b):
        return sum(d * d / 2 if abs(d) < 1 else abs(d) - 0.5 for d in (a - b).flat) / divisor

    return reference


def hardest_two(regions, losses, label, weights):
    def is_kept(r):
        return sum(regions[q, 0] == regions[r, 0] and losses[q] > losses[r] for q in range(6)) < 2

    return (
        tabulate((6, 1, 1, 1), lambda r, *_: label[r] if is_kept(r) else -1),
        tabulate((6, 2, 1, 1), lambda r, d, *_: weights[r, d] * is_kept(r)),
    )


def margin_added(bias):
    def reference(x, label):
        return tabulate(x.shape, lambda n, c: x[n, c] + bias * (c == label[n] and x[n, c] > -bias))

    return reference


def spelled(path, blank):
    return [each for each, _ in itertools.groupby(path) if each != blank]


def ctc(blank, divisor, steps=4):
    """By trying every path."""

    def reference(x, rows):
        p, total = softmax(x, 2), 0
        for n, row in enumerate(rows):
            paths = itertools.product(range(x.shape[2]), repeat=steps)
            right = [path for path in paths if spelled(path, blank) == list(row[row != blank])]
            total -= math.log(sum(p[range(steps), n, path].prod() for path in right))
        return total / divisor

    return reference


def one_hot(classes, count):
    return np.eye(count)[classes]


REGIONS = fixed([[image, 0, 0, 4, 4] for image in (1, 0, 1, 1, 3, 1)])
PATHS = fixed(one_hot([[1, 1, 0, 1], [1, 1, 2, 2], [0, 0, 0, 0], [2, 0, 2, 1]], 3))
GUESSES = fixed(one_hot([[[0, 0, 1, 1, 2, 2, 0]]], 4).transpose(0, 3, 1, 2))

CASES = [
    Case("FocalLoss", "", [(2, 3, 2), labels(3, 2, 2)], focal(0.25, 2)),
    Case(
        "FocalLoss",
        "focal_loss_param { alpha: 2 gamma: 0.5 } loss_param { ignore_label: 1 }",
        [(2, 3, 2), labels(3, 2, 2)],
        focal(2, 0.5, ignored=1),
    ),
    Case(
        "SoftmaxWithLossOHEM",
        "loss_param { ignore_label: 0 }",
        [(4, 3), labels(3, 4)],
        mined_softmax,
    ),
    Case(
        "SmoothL1LossOHEM",
        "loss_weight: 1",
        [spaced(2, 4, 3), fixed(np.zeros((2, 4, 3)))],
        mined_smooth_l1(6),
    ),
    Case(
        "SmoothL1LossOHEM",
        "loss_weight: 1 loss_param { normalization: PRE_FIXED pre_fixed_normalizer: 5 }",
        [spaced(6, 4), fixed(np.zeros((6, 4)))],
        mined_smooth_l1(5),
    ),
    Case(
        "BoxAnnotatorOHEM",
        "box_annotator_ohem_param { roi_per_img: 2 }",
        [REGIONS, (6,), labels(4, 6), (6, 2)],
        hardest_two,
        tops=2,
    ),
    Case(
        "LabelSpecificAdd",
        "label_specific_add_param { bias: -0.5 }",
        [fixed([[0.9, 0.7], [0.8, 0.3], [-0.4, 0.6]]), fixed([0, 1, 1])],
        margin_added(-0.5),
    ),
    Case(
        "LabelSpecificAdd",
        "label_specific_add_param { bias: 9 }",
        [(3, 2), labels(2, 3)],
        margin_added(0),
        phase="TEST",
    ),
    Case(
        "CtcLoss",
        "ctc_loss_param { blank_label: 2 } loss_param { normalization: BATCH_SIZE }",
        [(4, 4, 3), fixed([[0, 1, 0], [1, 1, 2], [2, 2, 2], [2, 0, 2]])],
        ctc(2, 4),
    ),
    Case(
        "WarpCTCLoss",
        "ctc_loss_param { time_step: 3 alphabet_size: 3 } loss_param { normalization: NONE }",
        [(4, 2, 3), fixed([[1, 1], [2, 0]])],
        ctc(0, 1, steps=3),
    ),
    Case(
        "LabelsequenceAccuracy",
        "",
        [PATHS, fixed([[1, 1, 0], [1, 0, 2], [0, 0, 0], [2, 1, 0]])],
        lambda x, rows: 3 / 4,
    ),
    Case(
        "SegAccuracy",
        "seg_accuracy_param { ignore_label: [255, -1] }",
        [GUESSES, fixed([[[[0, 1, 1, 1, 0, 255, -1]]]])],
        lambda x, label: [[[[3 / 5, (1 / 2 + 2 / 3) / 2, (1 / 3 + 2 / 3 + 0 + 1) / 4]]]],
    ),
]
