import math

import numpy as np

from tests.layer_types.cases.case import Case, fixed, labels, spaced, uniform
from tests.layer_types.cases.normalization import softmax

SCORES, LABELS = (2, 4, 2, 3), labels(4, 2, 1, 2, 3)  # 12 positions, 3 of each class.
PAIRS = [uniform(-0.6, 0.6, 6, 3), uniform(-0.6, 0.6, 6, 3, 1, 1), labels(2, 6)]


def positions(scores, classes, axis=1, ignored=None):
    """The vector of scores and the label at each position that counts."""
    rows = np.moveaxis(scores, axis, -1).reshape(classes.size, -1)
    return [(row, int(c)) for row, c in zip(rows, classes.flat, strict=True) if c != ignored]


def cross_entropy(divisor, axis=1, ignored=None, matrix=None):
    """Without a matrix, or a third bottom to be one, the identity."""

    def reference(scores, classes, weights=matrix):
        count = scores.shape[axis]
        weights = np.eye(count) if weights is None else weights.reshape(count, count)
        terms = positions(softmax(axis)(scores), classes, axis, ignored)
        return -sum(weights[label] @ np.log(p) for p, label in terms) / divisor

    return reference


def softmax_loss(settings, *args, **options):
    settings = f"loss_param {{ {settings} }}"
    return Case("SoftmaxWithLoss", settings, [SCORES, LABELS], cross_entropy(*args, **options))


def sigmoid_loss(settings, targets, divisor):
    def reference(x, t):
        pairs = zip(1 / (1 + np.exp(-x.ravel())), t.flat, strict=True)
        return (
            -sum(t * math.log(p) + (1 - t) * math.log(1 - p) for p, t in pairs if t != 2) / divisor
        )

    return Case(
        "SigmoidCrossEntropyLoss", f"loss_param {{ {settings} }}", [(3, 4), targets], reference
    )


def hinge(power):
    def reference(x, classes):
        signed = (x[n, k] if k == classes[n] else -x[n, k] for n, k in np.ndindex(x.shape))
        return sum(max(0, 1 - value) ** power for value in signed) / len(x)

    return reference


def contrastive(apart):
    def reference(a, b, similar):
        distances = map(math.dist, a, b.reshape(a.shape))
        terms = (d**2 if s else apart(d) for d, s in zip(distances, similar, strict=True))
        return sum(terms) / (2 * len(a))

    return reference


def accuracy(top_k=1, axis=1, ignored=None, per_class=False):
    def reference(scores, classes):
        terms = positions(scores, classes, axis, ignored)
        hits = [(c, row[c] >= sorted(row)[-top_k]) for row, c in terms]
        overall = np.mean([hit for _, hit in hits])
        each = [np.mean([h for c, h in hits if c == k] or 0) for k in range(scores.shape[axis])]
        return (overall, each) if per_class else overall

    return reference


CASES = [
    Case("SoftmaxWithLoss", "", [(5, 3), labels(3, 5)], cross_entropy(5)),
    Case(
        "SoftmaxWithLoss",
        "softmax_param { axis: -1 }",
        [(2, 3, 4), labels(4, 6)],
        cross_entropy(6, -1),
    ),
    Case(
        "SoftmaxWithLoss",
        "",
        [SCORES, LABELS],
        lambda x, classes: (cross_entropy(12)(x, classes), softmax(1)(x)),
        tops=2,
    ),
    softmax_loss("ignore_label: 1", 9, ignored=1),
    softmax_loss("ignore_label: 1 normalization: FULL", 12, ignored=1),
    softmax_loss("normalization: BATCH_SIZE normalize: true", 2),
    softmax_loss("normalization: NONE", 1),
    softmax_loss("normalize: false", 2),
    softmax_loss("normalization: PRE_FIXED pre_fixed_normalizer: 7", 7),
    softmax_loss(
        "weight_by_label_freqs: true class_weighting: [0.5,2,0,1]",
        12,
        matrix=np.diag([0.5, 2, 0, 1]),
    ),
    Case("InfogainLoss", "", [SCORES, LABELS, uniform(0, 1, 1, 1, 4, 4)], cross_entropy(12)),
    Case(
        "InfogainLoss",
        "infogain_loss_param { axis: 2 } loss_param { ignore_label: 0 }",
        [(2, 2, 3, 3), labels(3, 12), uniform(0, 1, 3, 3)],
        cross_entropy(8, axis=2, ignored=0),
    ),
    Case(
        "MultinomialLogisticLoss",
        "",
        [uniform(0.3, 1, 5, 3), labels(3, 5)],
        lambda p, classes: -sum(math.log(row[c]) for row, c in positions(p, classes)) / 5,
    ),
    sigmoid_loss("", uniform(0, 1, 3, 4), 3),
    sigmoid_loss("ignore_label: 2 normalization: VALID", labels(3, 3, 4, 1), 8),
    sigmoid_loss("ignore_label: 2 normalization: FULL", labels(3, 3, 4), 12),
    Case("HingeLoss", "", [spaced(6, 5), labels(5, 6)], hinge(1)),
    Case("HingeLoss", "hinge_loss_param { norm: L2 }", [spaced(6, 5), labels(5, 6)], hinge(2)),
    Case("EuclideanLoss", "", [(3, 4), (3, 2, 2)], lambda a, b: math.dist(a.flat, b.flat) ** 2 / 6),
    Case("EuclideanLoss", "", [(), fixed(2)], lambda a, b: (a - b) ** 2 / 2),
    Case("ContrastiveLoss", "", PAIRS, contrastive(lambda d: max(1 - d, 0) ** 2)),
    Case(
        "ContrastiveLoss",
        "contrastive_loss_param { margin: 0.75 legacy_version: true }",
        PAIRS,
        contrastive(lambda d: max(0.75 - d * d, 0)),
    ),
    Case("Accuracy", "", [(20, 3), labels(3, 20)], accuracy()),
    Case(
        "Accuracy",
        "accuracy_param { top_k: 2 axis: 2 }",
        [(4, 3, 5), labels(5, 12)],
        accuracy(2, 2),
    ),
    Case(
        "Accuracy",
        "accuracy_param { ignore_label: 1 top_k: 2 }",
        [SCORES, LABELS],
        accuracy(2, ignored=1, per_class=True),
        tops=2,
    ),
]
