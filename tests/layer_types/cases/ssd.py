"""SSD's loss and its evaluation, in plain loops."""

import math

import numpy as np
from google.protobuf import text_format

from caffelite.proto.caffe_pb2 import MultiBoxLossParameter as Loss
from tests.kernels.test_boxes import naive_decode, naive_match, naive_suppress, overlap
from tests.layer_types.cases.case import Case, fixed

CORNER, CENTER_SIZE = 1, 2


def priors_of(count):
    def draw(rng):
        centres, sizes = rng.uniform(0.15, 0.85, (count, 2)), rng.uniform(0.2, 0.6, (count, 2))
        corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
        return np.stack([corners, np.tile([0.5, 0.6, 0.8, 0.7], (count, 1))]).reshape(1, 2, -1)

    return draw


TRUTHS = [
    [0, 1, 0, 0.11, 0.21, 0.52, 0.63, 0],
    [0, 2, 0, 0.33, 0.27, 0.94, 0.79, 1],
    [-1] * 8,
    [2, 2, 0, 0.23, 0.41, 0.68, 0.87, 0],
    [0, 1, 1, 0.57, 0.04, 0.83, 0.38, 0],
]


def encoded(box, prior, coding):
    size = np.tile(prior[2:] - prior[:2], 2)
    if coding != CENTER_SIZE:
        return (box - prior) / (1 if coding == CORNER else size)
    shift = (box[:2] + box[2:]) / 2 - (prior[:2] + prior[2:]) / 2
    return np.r_[shift / size[:2], np.log((box[2:] - box[:2]) / size[:2])]


def class_loss(scores, label, settings):
    if settings.conf_loss_type == Loss.SOFTMAX:
        return -math.log(math.exp(scores[label]) / sum(map(math.exp, scores)))
    return sum(math.log1p(math.exp(-x if c == label else x)) for c, x in enumerate(scores))


def location_loss(offset, truth, prior, variance, matched_box, settings):
    target = encoded(truth[3:7], prior, settings.code_type)
    in_target = settings.encode_variance_in_target
    residuals = (offset - target) / variance if in_target else offset - target / variance
    return sum(
        abs(d) - 0.5 if settings.loc_loss_type == Loss.SMOOTH_L1 and abs(d) >= 1 else d * d / 2
        for d, corner in zip(residuals, matched_box, strict=True)
        if 0 <= corner <= 1 or not settings.bp_inside
    )


def mined(losses, candidates, count, boxes, settings):
    if not settings.HasField("nms_param"):
        return sorted(candidates, key=lambda p: -losses[p])[:count]
    scores = np.array([losses[p] if p in candidates else -1 for p in range(len(boxes))])
    return naive_suppress(scores, boxes, -1, settings.nms_param.nms_threshold, limit=count)


def image_terms(offsets, scores, priors, variances, truths, settings):
    """One image's sum of location losses, sum of class losses, and number of positives."""
    count, background = len(priors), settings.background_label_id
    scales = np.ones_like(variances) if settings.encode_variance_in_target else variances
    threshold = math.inf if settings.match_type == Loss.BIPARTITE else settings.overlap_threshold
    located, labels = [], [background] * count
    for variant in range(offsets.shape[1]):
        steps = offsets[:, variant] * scales
        decoded = [naive_decode(steps[p], priors[p], settings.code_type) for p in range(count)]
        boxes = priors if settings.use_prior_for_matching else np.array(decoded)
        inside = [p for p in range(count) if min(boxes[p]) >= 0 and max(boxes[p]) <= 1]
        usable = inside if settings.ignore_cross_boundary_bbox else list(range(count))
        own = [t for t in truths if settings.share_location or t[1] == variant]
        rivals = truths if settings.use_prior_for_matching else own
        matches, greatest = naive_match(boxes[usable], [t[3:7] for t in rivals], threshold)
        for p, g in zip(usable, matches, strict=True):
            if g >= 0 and any(rivals[g] is t for t in own):
                labels[p] = background + 1 if settings.map_object_to_agnostic else int(rivals[g][1])
                arguments = offsets[p, variant], rivals[g], priors[p], variances[p], boxes[p]
                located.append((p, location_loss(*arguments, settings)))
    losses = [class_loss(scores[p], labels[p], settings) for p in range(count)]
    shown = priors if settings.use_prior_for_nms else np.array(decoded)
    counted = range(count)
    if settings.mining_type == Loss.MAX_NEGATIVE:
        far = [p for p, best in zip(usable, greatest, strict=True) if best < settings.neg_overlap]
        quota, negatives = int(settings.neg_pos_ratio * len(located)), set(far) - set(dict(located))
        counted = [*dict(located), *mined(losses, negatives, quota, shown, settings)]
    elif settings.mining_type == Loss.HARD_EXAMPLE:
        totals = [loss + dict(located).get(p, 0) for p, loss in enumerate(losses)]
        counted = mined(totals, usable, settings.sample_size if truths else 0, shown, settings)
    kept = [loss for p, loss in located if p in counted]
    return np.array([sum(kept), sum(losses[p] for p in counted), len(kept)])


def multibox(text, *, priors=6, images=3, divisor=None, more=""):
    settings = text_format.Parse(f"num_classes: 3 {text}", Loss())
    variants = 1 if settings.share_location else 3

    def reference(offsets, scores, prior_blob, rows):
        rows = [row for row in rows[0, 0] if settings.use_difficult_gt or not row[7]]
        location, classes, positives = sum(
            image_terms(
                offsets[n].reshape(priors, variants, 4),
                scores[n].reshape(priors, 3),
                *prior_blob.reshape(2, priors, 4),
                [row for row in rows if row[0] == n],
                settings,
            )
            for n in range(images)
        )
        return (settings.loc_weight * location + classes) / (divisor or max(positives, 1))

    def offsets(rng):
        return rng.normal(size=(images, priors * variants * 4)) / 10

    bottoms = [offsets, (images, priors * 3), priors_of(priors), fixed([[TRUTHS]])]
    block = f"multibox_loss_param {{ num_classes: 3 {text} }} {more}"
    return Case("MultiBoxLoss", block, bottoms, reference)


def verdicts(detections, truths, evaluates_difficult):
    truths = [row for row in truths[0, 0] if row[0] >= 0]
    counted = [row[1] for row in truths if evaluates_difficult or not row[7]]
    rows, taken = [[-1, label, counted.count(label), -1, -1] for label in (1, 2)], []
    for found in sorted(detections[0, 0], key=lambda row: (row[0], row[1], -row[2])):
        own = [g for g, row in enumerate(truths) if tuple(row[:2]) == tuple(found[:2])]
        best = max(own, key=lambda g: overlap(found[3:], truths[g][3:7], 0), default=None)
        if best is None or overlap(found[3:], truths[best][3:7], 0) < 0.5:
            verdict = 0, 1
        elif truths[best][7] and not evaluates_difficult:
            verdict = 0, 0
        else:
            verdict = (0, 1) if best in taken else (1, 0)
            taken.append(best)
        rows += [[*found[:3], *verdict]] if found[1] >= 0 else []
    return [[rows]]


def detections(rng):
    """Near the truths, some with another label or image, in no order."""
    rows = np.repeat(TRUTHS, 6, axis=0)[:, :7]
    rows[:, 2] = rng.random(len(rows))
    rows[:, 3:] += rng.normal(0, 0.05, (len(rows), 4))
    rows[[0, 7], :2] = [0, 2], [1, 2]
    return rng.permutation(rows)[None, None]


def evaluation(difficult):
    block = f"detection_evaluate_param {{ num_classes: 3 evaluate_difficult_gt: {difficult} }}"
    bottoms = [detections, fixed([[TRUTHS]])]
    return Case("DetectionEvaluate", block, bottoms, lambda *blobs: verdicts(*blobs, difficult))


# In these, no step of the gradient checker changes which priors count.
CASES = [
    multibox("code_type: CENTER_SIZE neg_pos_ratio: 9 loc_weight: 0.5"),
    multibox("conf_loss_type: LOGISTIC loc_loss_type: L2 mining_type: NONE overlap_threshold: 0.2"),
    evaluation(True),
    evaluation(False),
]
