"""The layers that make boxes.

OpenCV 5.0 crashes on an empty tensor, so a detector's graph has none, even without a detection.
"""

from __future__ import annotations

import math

import numpy as np

from caffelite._kernels.boxes import Coding
from caffelite.errors import DefinitionError
from caffelite.export.converters.conversion import Conversion, converts, fixed
from caffelite.export.graph import FLOAT, Tensor
from caffelite.layer_types.forks.detection_output import Y_FIRST, DetectionOutputLayer
from caffelite.layer_types.forks.prior_box import PriorBoxLayer
from caffelite.layer_types.forks.proposal import ProposalLayer
from caffelite.layer_types.forks.yolo import YoloDetectionOutputLayer, YoloLayer

_LARGEST = float(np.finfo(np.float32).max)
_FAR_CORNER = np.array([0, 0, 1, 1])  # Added to a box of which both corners are pixels.


@converts(PriorBoxLayer)
def prior_box(layer: PriorBoxLayer, conversion: Conversion) -> Tensor:
    for dims in conversion.bottom_dims:
        fixed(dims[2:])
    return conversion.graph.constant(layer.constant(conversion.node.bottom))


@converts(DetectionOutputLayer)
def detection_output(layer: DetectionOutputLayer, conversion: Conversion) -> Tensor:
    settings, graph, count = layer.settings, conversion.graph, layer.prior_count
    labels = [c for c in range(settings.num_classes) if c != settings.background_label_id]
    visited = count if layer.top_k < 0 else min(layer.top_k, count)
    if settings.nms_param.eta != 1 and settings.nms_param.nms_threshold > 0.5:
        raise DefinitionError("ONNX's NonMaxSuppression has no eta; remove it from nms_param")
    if not (labels and visited and settings.keep_top_k):
        raise DefinitionError("with these settings it can never detect anything")

    scores = _ssd_scores(layer, conversion).transpose(0, 2, 1).take(labels, axis=1)
    scores, order = graph.ops("TopK", 2, scores, [visited], axis=2)  # (N, labels, visited)
    boxes = _ssd_boxes(layer, conversion)
    if settings.share_location:
        boxes = boxes.reshape(0, count, 4).op("GatherND", order.unsqueeze([3]), batch_dims=1)
    else:
        boxes = boxes.take(labels, axis=1).op("GatherND", order.unsqueeze([3]), batch_dims=2)

    kept = _mark_survivors(
        (boxes + _FAR_CORNER if layer.pixel else boxes).reshape(-1, visited, 4),
        scores.reshape(-1, 1, visited),
        visited,
        min(settings.nms_param.nms_threshold, 1.0),
        layer.min_score,
    ).reshape(-1, len(labels) * visited)
    label_column = graph.op("Expand", np.array(labels, np.float32)[:, None], scores.op("Shape"))
    rows = graph.concat([label_column.unsqueeze([3]), scores.unsqueeze([3]), boxes], 3)
    return _detections(*_best_rows(layer, rows.reshape(0, -1, 6), kept, len(labels) * visited))


def _best_rows(layer: DetectionOutputLayer, rows: Tensor, kept: Tensor, total: int) -> list[Tensor]:
    """The rows in the top's order, and their scores if they are among the `keep_top_k` best."""
    limit = layer.settings.keep_top_k
    values, best = kept.graph.ops("TopK", 2, kept, [limit if 0 <= limit < total else total], axis=1)
    if layer.orders_by_class:
        return [rows, _nothing_like(kept).op("ScatterElements", best, values, axis=1)]
    return [rows.op("GatherND", best.unsqueeze([2]), batch_dims=1), values]


def _ssd_scores(layer: DetectionOutputLayer, conversion: Conversion) -> Tensor:
    """Of shape (N, priors, classes)."""
    settings, scores = layer.settings, conversion.inputs[1].reshape(0, layer.prior_count, -1)
    if not layer.has_first_stage:
        return scores
    objectness = conversion.inputs[3].reshape(0, -1, 2).slice(2, 1)
    is_refused = objectness.op("Less", settings.objectness_score)
    return is_refused.op("Where", np.eye(1, settings.num_classes), scores)


def _ssd_boxes(layer: DetectionOutputLayer, conversion: Conversion) -> Tensor:
    """Of shape (N, boxes per prior, priors, 4)."""
    settings, priors = layer.settings, conversion.inputs[2].take(0).reshape(0, -1, 4)
    boxes = priors.take(0)
    for stage in (*conversion.inputs[4:], conversion.x):
        offsets = stage.reshape(0, layer.prior_count, -1, 4).transpose(0, 2, 1, 3)
        if settings.loc_pred_transposed:
            offsets = offsets.take(Y_FIRST, axis=3)
        if not settings.variance_encoded_in_target:
            offsets *= priors.take(1)
        if layer.pixel and int(settings.code_type) == Coding.CENTER_SIZE:
            boxes += _FAR_CORNER
        boxes = _decode(offsets, boxes, settings.code_type)
    if settings.clip:
        return boxes.op("Max", 0.0).op("Min", layer.largest_corners.astype(np.float32))
    return boxes


def _mark_survivors(
    boxes: Tensor, scores: Tensor, count: int, overlap: float, min_score: float
) -> Tensor:
    """Falling scores (B, 1, count), with -inf for the boxes (B, count, 4) that are dropped."""
    # Each list's best box always passes here, and meets the threshold only afterwards.
    raised = scores.op("Max", np.where(np.arange(count) == 0, _LARGEST, -math.inf))
    kept = boxes.op("NonMaxSuppression", raised, [count], overlap, min_score)
    marked = _nothing_like(scores).op("ScatterND", kept, scores.op("GatherND", kept))
    return marked.op("Greater", min_score).op("Where", marked, -math.inf)


def _nothing_like(scores: Tensor) -> Tensor:
    return scores.graph.filled(scores.op("Shape"), -math.inf)


def _detections(rows: Tensor, scores: Tensor) -> Tensor:
    """The top, of those rows (N, P, 6) whose scores (N, P) are not -inf, or of placeholders."""
    graph, chosen = rows.graph, scores.op("Greater", -math.inf).cast(FLOAT)
    is_empty = chosen.op("ReduceMax") * -1 + 1
    chosen = graph.concat([chosen, is_empty.op("Expand", graph.concat([rows.size(0), [1]]))], 1)
    places = chosen.op("NonZero").transpose(1, 0)
    found = rows.op("Pad", [0, 0, 0, 0, 1, 0], -1.0).op("GatherND", places)
    return graph.concat([places.slice(1, 0, 1).cast(FLOAT), found], 1).unsqueeze([0, 1])


@converts(YoloLayer)
def yolo(layer: YoloLayer, conversion: Conversion) -> Tensor:
    graph = conversion.graph
    rows = graph.concat(
        (_yolo_rows(layer, conversion, index) for index in range(len(conversion.inputs))), 1
    )
    count = layer.settings.num_box * sum(
        math.prod(fixed(dims[2:])) for dims in conversion.bottom_dims
    )
    scores, order = graph.ops("TopK", 2, rows.take(1, axis=2), [count], axis=1)
    rows = rows.op("GatherND", order.unsqueeze([2]), batch_dims=1)
    overlap = float(np.nextafter(np.float32(layer.settings.nms_threshold), np.float32(0)))
    kept = _mark_survivors(rows.slice(2, 2), scores.unsqueeze([1]), count, overlap, layer.min_score)
    return _detections(rows, kept.reshape(0, -1))


def _yolo_rows(layer: YoloLayer, conversion: Conversion, index: int) -> Tensor:
    """(label, score, x1, y1, x2, y2) for each box of each image, cell by cell."""
    anchors, (height, width) = layer.anchors[index], fixed(conversion.bottom_dims[index][2:])
    x = conversion.inputs[index].transpose(0, 2, 3, 1).reshape(0, height * width, len(anchors), -1)
    cells = np.indices((height, width))[::-1].reshape(2, -1, 1).transpose(1, 2, 0)
    centres = x.slice(3, 0, 2).op("Sigmoid") + cells
    halves = x.slice(3, 2, 4).op("Exp") * (anchors / 2)
    corners = x.graph.concat([centres - halves, centres + halves], 3) / np.tile([width, height], 2)
    logits, is_v2 = x.slice(3, 5), isinstance(layer, YoloDetectionOutputLayer)
    classes = logits.op("Softmax", axis=3) if is_v2 else logits.op("Sigmoid")
    scores = x.slice(3, 4, 5).op("Sigmoid") * classes.op("ReduceMax", axes=[3])
    labels = logits.op("ArgMax", axis=3).cast(FLOAT) + 1
    return x.graph.concat([labels, scores, corners], 3).reshape(0, -1, 6)


@converts(ProposalLayer)
def proposal(layer: ProposalLayer, conversion: Conversion) -> list[Tensor]:
    settings, graph = layer.settings, conversion.graph
    _, channels, height, width = fixed(conversion.bottom_dims[0])
    scores = conversion.x.slice(1, channels // 2).transpose(0, 2, 3, 1).reshape(-1)
    offsets, info = (
        conversion.inputs[1].transpose(0, 2, 3, 1).reshape(-1, 4),
        conversion.inputs[2].reshape(-1),
    )
    anchors = layer.anchors(height, width)
    boxes = _decode(offsets, graph.constant(anchors), Coding.CENTER_SIZE)
    boxes = boxes.op("Max", 0.0).op("Min", info.take([1, 0, 1, 0]) - 1)

    least = info.take(layer.scale_indices(conversion.node.bottom[2].count)) * settings.min_size
    is_large = (_sizes(boxes) + 1).op("GreaterOrEqual", least)
    is_large = is_large.take(0, axis=1).op("And", is_large.take(1, axis=1))
    scores = is_large.op("Where", scores, layer.small_box_score)
    scores, order = graph.ops("TopK", 2, scores, [min(settings.pre_nms_topn, len(anchors))])
    boxes = boxes.take(order)
    kept = graph.op(
        "NonMaxSuppression",
        (boxes + _FAR_CORNER).unsqueeze([0]),
        scores.unsqueeze([0, 1]),
        [settings.post_nms_topn],
        min(settings.nms_thresh, 1.0),
        -math.inf,
    ).take(2, axis=1)
    tops = [boxes.take(kept).op("Pad", [0, 1, 0, 0]), scores.take(kept)]
    return [conversion.as_top(tops[index], index) for index in range(len(conversion.top_dims))]


def _sizes(boxes: Tensor) -> Tensor:
    return boxes.slice(-1, 2) - boxes.slice(-1, 0, 2)


def _decode(offsets: Tensor, priors: Tensor, coding: int) -> Tensor:
    graph = offsets.graph
    if coding == Coding.CORNER:
        return priors + offsets
    sizes = _sizes(priors)
    if coding == Coding.CORNER_SIZE:
        return priors + offsets * graph.concat([sizes, sizes], -1)
    centres = priors.slice(-1, 0, 2) + sizes * (offsets.slice(-1, 0, 2) + 0.5)
    halves = sizes * offsets.slice(-1, 2).op("Exp") / 2
    return graph.concat([centres - halves, centres + halves], -1)
