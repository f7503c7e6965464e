"""SSD's last layer."""

from __future__ import annotations

import math

import numpy as np

from caffelite._kernels import boxes
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types.forks._common import (
    DetectionLayer,
    image_shape,
    require_between,
    require_numbers,
    require_positive,
)
from caffelite.layer_types.forks._ssd import count_priors, require_per_prior
from caffelite.proto.caffe_pb2 import PriorBoxParameter

Y_FIRST = [1, 0, 3, 2]
_SAMPLE_SIZE = 4096  # Of the scores from which a floor for the best ones is estimated.
_MARGIN = 2  # So many times more candidates are tried than seem to be needed.


@register("DetectionOutput")
class DetectionOutputLayer(DetectionLayer):
    """Decodes boxes and keeps the best of those that overlap. From SSD.

    The bottoms are offsets (N, P * L * 4), with L = 1 if `share_location` or else `num_classes`;
    scores (N, P * `num_classes`); and priors (1, 2, P * 4). The top is (1, 1, K, 7), with rows
    (image, label, score, x1, y1, x2, y2) by image, label and falling score. If the whole batch
    has no detection, each image gets the row (image, -1, -1, -1, -1, -1, -1).

    For each class but the background, the `top_k` best scores above `confidence_threshold` go
    through non-maximum suppression; then each image keeps its `keep_top_k` best.
    `save_output_param` and `visualize` are ignored.

    OpenCV adds settings. With `normalized_bbox: false`, boxes are in pixels and a side is
    x2 - x1 + 1. `clip` cuts boxes to [0, 1], or to the image, a fourth bottom, if they are in
    pixels. `loc_pred_transposed` offsets have y before x. `group_by_classes: false` orders an
    image's rows by score alone. With `variance_encoded_in_target`, priors may be (1, 1, P * 4).

    Five bottoms, or four and an `objectness_score`, make it RefineDet's layer. The fourth has a
    first stage's scores (N, P * 2); a prior whose second score is below `objectness_score` counts
    as class 0. The fifth has that stage's offsets (N, P * 4), which first move the priors.
    """

    num_bottoms = 3, 5
    reads_settings = (
        "transform_param",  # Published SSDs give one for the fork's `visualize`; it is no mistake.
        "detection_output_param.clip",
        "detection_output_param.normalized_bbox",
        "detection_output_param.loc_pred_transposed",
        "detection_output_param.group_by_classes",
        "detection_output_param.objectness_score",
    )

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.detection_output_param
        nms = settings.nms_param
        require_positive(num_classes=settings.num_classes, eta=nms.eta)
        require_between(0, 1, eta=nms.eta)
        require_between(0, math.inf, nms_threshold=nms.nms_threshold)
        require_numbers(
            confidence_threshold=settings.confidence_threshold,
            objectness_score=settings.objectness_score,
        )
        has_threshold = settings.HasField("confidence_threshold")
        self.min_score: float = settings.confidence_threshold if has_threshold else -math.inf
        self.top_k: int = nms.top_k if nms.HasField("top_k") else -1
        self.boxes_per_prior: int = 1 if settings.share_location else settings.num_classes
        self.pixel = 0 if settings.normalized_bbox else 1  # What a side has beyond x2 - x1.
        self.has_first_stage = len(bottom) > (3 if settings.HasField("objectness_score") else 4)
        if settings.clip and self.pixel and (len(bottom) < 4 or self.has_first_stage):
            raise DefinitionError("to clip boxes in pixels, it needs the image as a fourth bottom")
        self.size_tops(top, 1)

    @property
    def orders_by_class(self) -> bool:
        stated = self.settings.HasField("group_by_classes")
        return self.settings.group_by_classes if stated else not self.like_opencv

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        needs_variances = not self.settings.variance_encoded_in_target
        self.prior_count = count = count_priors(bottom[2].shape, needs_variances=needs_variances)
        per_prior = [
            ("offsets", bottom[0], self.boxes_per_prior * 4),
            ("scores", bottom[1], self.settings.num_classes),
        ]
        if self.has_first_stage:
            roles = "first-stage scores", "first-stage offsets"
            per_prior += zip(roles, bottom[3:], (2, 4), strict=False)
        require_per_prior(count, per_prior)
        self.largest_corners = np.ones(4)
        if self.settings.clip and self.pixel:
            height, width = image_shape(bottom[3], "the image")[2:]
            self.largest_corners = np.array([width, height] * 2) - 1

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        num = bottom[0].shape[0]
        found = [self._detect(self._scores(bottom, n), self._boxes(bottom, n)) for n in range(num)]
        self.write_rows(top, found, num * self.settings.keep_top_k)

    def _scores(self, bottom: Blobs, image: int) -> Array:
        scores: Array = bottom[1].read()[image].reshape(self.prior_count, self.settings.num_classes)
        if self.has_first_stage:
            objectness = bottom[3].read()[image].reshape(self.prior_count, 2)[:, 1:]
            certain_class_0 = np.eye(1, self.settings.num_classes, dtype=scores.dtype)
            return np.where(objectness < self.settings.objectness_score, certain_class_0, scores)
        return scores

    def _boxes(self, bottom: Blobs, image: int) -> Array:
        count, settings = self.prior_count, self.settings
        priors = bottom[2].read()[0].reshape(bottom[2].shape[1], count, 4)
        corners = priors[0]
        variances = None if settings.variance_encoded_in_target else priors[1]
        if len(bottom) == 5:
            first = bottom[4].read()[image].reshape(count, 1, 4)
            corners = self._decode(first, corners, variances)[:, 0].astype(self.dtype)
        offsets = bottom[0].read()[image].reshape(count, self.boxes_per_prior, 4)
        decoded = self._decode(offsets, corners, variances)
        return decoded.clip(0, self.largest_corners) if settings.clip else decoded

    def _decode(self, offsets: Array, corners: Array, variances: Array | None) -> Array:
        coding = self.settings.code_type
        if self.settings.loc_pred_transposed:
            offsets = offsets.take(Y_FIRST, axis=2)
        if self.pixel and coding == PriorBoxParameter.CENTER_SIZE:
            corners = corners + np.array([0, 0, 1, 1], corners.dtype)
        return boxes.decode(offsets, corners, variances, coding)

    def _enough_boxes(self, scores: Array, decoded: Array) -> tuple[Array, Array]:
        """No box suppresses a better one, so once enough are kept, lower scores cannot matter."""
        keep, step = self.settings.keep_top_k, scores.size // _SAMPLE_SIZE | 1
        sample = self._rising_candidates(scores[::step]) if keep > 0 and step > 1 else np.empty(0)
        rank = _MARGIN * keep // step + 1
        while 0 < _MARGIN * rank < len(sample):
            labels, indices = self._suppress(scores, decoded, float(sample[-rank]))
            if len(labels) >= keep:
                return labels, indices
            rank = rank * _MARGIN * keep // max(len(labels), 1)
        return self._suppress(scores, decoded, self.min_score)

    def _rising_candidates(self, scores: Array) -> Array:
        counts = scores > self.min_score
        if 0 <= self.settings.background_label_id < self.settings.num_classes:
            counts[:, self.settings.background_label_id] = False
        return np.sort(scores[counts])

    def _suppress(self, scores: Array, decoded: Array, floor: float) -> tuple[Array, Array]:
        settings = self.settings
        return boxes.suppress(
            scores,
            decoded,
            min_score=floor,
            max_overlap=settings.nms_param.nms_threshold,
            top_k=self.top_k,
            limit=settings.keep_top_k,  # No class can keep more than the image does.
            eta=settings.nms_param.eta,
            pixel=self.pixel,
            skipped_class=settings.background_label_id,
        )

    def _detect(self, scores: Array, decoded: Array) -> Array:
        settings = self.settings
        labels, indices = self._enough_boxes(scores, decoded)
        best = np.argsort(-scores[indices, labels], kind="stable")
        if settings.keep_top_k >= 0:
            best = best[: settings.keep_top_k]
        if self.orders_by_class:
            best.sort()
        labels, indices = labels[best], indices[best]
        corners = decoded[indices, 0 if settings.share_location else labels]
        return np.column_stack([labels, scores[indices, labels], corners])
