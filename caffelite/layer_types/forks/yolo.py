"""The last layers of the YOLO ports."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite._kernels import boxes
from caffelite.core.layer import BlobCount, Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.activations import sigmoid
from caffelite.layer_types.forks._common import (
    DetectionLayer,
    image_shape,
    require_between,
    require_numbers,
    require_positive,
)
from caffelite.proto.caffe_pb2 import YoloDetectionOutputParameter, Yolov3DetectionOutputParameter


class YoloLayer(DetectionLayer):
    """Only a box's best class is a candidate: it would suppress the others, which have its box."""

    num_bottoms: BlobCount = (1, None)
    settings: YoloDetectionOutputParameter | Yolov3DetectionOutputParameter
    anchors: list[Array]  # For each map, the widths and heights (A, 2) in cells.
    min_score: float  # A candidate scores more than this.

    def best_class_score(self, logits: Array) -> Array:
        """For logits (A, classes, H, W)."""
        raise NotImplementedError

    def _check_settings(self, top: Blobs) -> None:
        settings = self.settings
        require_positive(num_classes=settings.num_classes, num_box=settings.num_box)
        require_between(0, 1, nms_threshold=settings.nms_threshold)
        require_numbers(confidence_threshold=settings.confidence_threshold)
        self.size_tops(top, 1)

    def _biases(self, pairs: Sequence[int]) -> Array:
        biases = self.settings.biases
        if 2 * max(pairs) + 2 > len(biases):
            raise DefinitionError(
                f"anchor {max(pairs)} lacks its two biases; there are {len(biases)}"
            )
        return np.array([biases[2 * pair : 2 * pair + 2] for pair in pairs])

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        per_cell, classes = self.settings.num_box, self.settings.num_classes
        wanted = *bottom[0].shape[:1], per_cell * (5 + classes)
        for index, blob in enumerate(bottom):
            shape = image_shape(blob, f"bottom {index}")
            if shape[:2] != wanted:
                raise ShapeError(
                    f"bottom {index} has shape {shape}, but num_box {per_cell} and num_classes "
                    f"{classes} need one that begins with {wanted}"
                )

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        found = []
        for image in range(bottom[0].num):
            maps = [blob.read()[image] for blob in bottom]
            rows = np.concatenate(list(map(self._candidates, maps, self.anchors)))
            _, kept = boxes.suppress(
                np.ascontiguousarray(rows[:, 1:2]),
                np.ascontiguousarray(rows[:, None, 2:]),
                min_score=-math.inf,
                max_overlap=math.nextafter(self.settings.nms_threshold, 0),  # Equal is too much.
            )
            found.append(rows[kept])
        self.write_rows(top, found)

    def _candidates(self, channels: Array, anchors: Array) -> Array:
        """Rows (label, score, x1, y1, x2, y2), cell by cell."""
        height, width = channels.shape[1:]
        x = channels.reshape(len(anchors), 5 + self.settings.num_classes, height, width)
        scores = sigmoid(x[:, 4]) * self.best_class_score(x[:, 5:])
        row, column, anchor = np.nonzero(scores.transpose(1, 2, 0) > self.min_score)
        chosen = x[anchor, :, row, column].astype(np.float64)
        centres = np.column_stack([column, row]) + sigmoid(chosen[:, :2])
        halves = np.exp(chosen[:, 2:4]) * anchors[anchor] / 2
        corners = np.hstack([centres - halves, centres + halves]) / ([width, height] * 2)
        return np.column_stack([chosen[:, 5:].argmax(1) + 1, scores[anchor, row, column], corners])


@register("Yolov3DetectionOutput")
class Yolov3DetectionOutputLayer(YoloLayer):
    """Decodes YOLOv3's boxes, and keeps the best of those that overlap, whatever their classes.

    Each bottom is a map (N, `num_box` * (5 + `num_classes`), H, W), with the channels tx, ty, tw,
    th, objectness and the classes for each anchor. The centre in cell (i, j) is
    ((j + sigmoid(tx)) / W, (i + sigmoid(ty)) / H), and the width exp(tw) * bw / (W * scale). Each
    map takes its scale from `anchors_scale`, and its pairs (bw, bh) from `biases` by its share of
    `mask`. The score, sigmoid(objectness) * sigmoid(class), must exceed `confidence_threshold`.

    The top is as in DetectionOutput, with each image's rows by falling score. Labels start at 1.
    From MobileNet-YOLO.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.yolov3_detection_output_param
        self._check_settings(top)
        if settings.gaussian_box:
            raise DefinitionError("gaussian_box is not built in: the fork's CPU and GPU disagree")
        require_positive(mask_group_num=settings.mask_group_num)
        per_map = len(settings.mask) // settings.mask_group_num
        if per_map < settings.num_box or not (
            len(bottom) <= min(settings.mask_group_num, len(settings.anchors_scale))
        ):
            raise DefinitionError(
                f"{len(bottom)} maps of {settings.num_box} anchors need as large a mask_group_num, "
                f"an anchors_scale each and a mask for each anchor, but these are "
                f"{settings.mask_group_num}, {settings.anchors_scale} and {settings.mask}"
            )
        self.anchors, self.min_score = [], settings.confidence_threshold
        for index, scale in enumerate(settings.anchors_scale[: len(bottom)]):
            require_positive(anchors_scale=scale)
            mask = settings.mask[index * per_map :][: settings.num_box]
            self.anchors.append(self._biases(mask) / scale)

    def best_class_score(self, logits: Array) -> Array:
        return sigmoid(logits.max(1))


@register("YoloDetectionOutput")
class YoloDetectionOutputLayer(YoloLayer):
    """Like Yolov3DetectionOutput, for YOLOv2. From MobileNet-YOLO.

    Anchor a takes pair a of `biases`, which are in cells. The classes go through a softmax, and a
    score may equal `confidence_threshold`. `side`, `coords` and `label_map_file` are ignored.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.yolo_detection_output_param
        self._check_settings(top)
        self._biases([settings.num_box - 1])  # Before a huge num_box is counted through.
        self.anchors = [self._biases(range(settings.num_box))] * len(bottom)
        threshold = self.dtype.type(settings.confidence_threshold)
        self.min_score = float(np.nextafter(threshold, self.dtype.type(-math.inf)))

    def best_class_score(self, logits: Array) -> Array:
        score: Array = 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)
        return score
