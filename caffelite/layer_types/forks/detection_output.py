"""SSD's last layer."""

from __future__ import annotations

import math

import numpy as np

from caffelite._kernels import boxes
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.forks._common import BoxLayer, require_between, require_positive

_COLUMNS = 7


@register("DetectionOutput")
class DetectionOutputLayer(BoxLayer):
    """Decodes boxes and keeps the best of those that overlap. From SSD.

    The bottoms are offsets (N, P * L * 4), with L = 1 if `share_location` or else `num_classes`;
    scores (N, P * `num_classes`); and priors (1, 2, P * 4). The top is (1, 1, K, 7), with rows
    (image, label, score, x1, y1, x2, y2) by image, label and falling score. If the whole batch
    has no detection, each image gets the row (image, -1, -1, -1, -1, -1, -1).

    For each class but the background, the `top_k` best scores above `confidence_threshold` go
    through non-maximum suppression; then each image keeps its `keep_top_k` best.
    `save_output_param`, `visualize` and a fourth bottom, the image to draw on, are ignored.
    """

    num_bottoms, num_tops = (3, 4), 1
    shapes_depend_on_values = True
    # Published SSDs give one for the fork's `visualize`; it is no mistake.
    reads_settings = ("transform_param",)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.detection_output_param
        nms = settings.nms_param
        require_positive(num_classes=settings.num_classes, eta=nms.eta)
        require_between(0, 1, eta=nms.eta)
        require_between(0, math.inf, nms_threshold=nms.nms_threshold)
        if math.isnan(settings.confidence_threshold):
            raise DefinitionError("confidence_threshold must be a number, not nan")
        has_threshold = settings.HasField("confidence_threshold")
        self.min_score: float = settings.confidence_threshold if has_threshold else -math.inf
        self.top_k: int = nms.top_k if nms.HasField("top_k") else -1
        self.boxes_per_prior: int = 1 if settings.share_location else settings.num_classes
        self.size_tops(top, 1)

    def size_tops(self, top: Blobs, count: int) -> None:
        top[0].reshape(1, 1, count, _COLUMNS)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        offsets, scores, priors = (blob.shape for blob in bottom[:3])
        if len(priors) < 3 or priors[0] < 1 or priors[1] != 2 or math.prod(priors[2:]) % 4:
            raise ShapeError(f"the priors must have shape (1, 2, 4 * their number), not {priors}")
        self.prior_count = count = math.prod(priors[2:]) // 4
        for role, shape, each in (
            ("offsets", offsets, self.boxes_per_prior * 4),
            ("scores", scores, self.settings.num_classes),
        ):
            if not shape or math.prod(shape[1:]) != count * each:
                raise ShapeError(
                    f"{count} priors need {count} x {each} {role} per image, not shape {shape}. "
                    "Check num_classes, share_location and the PriorBox layers."
                )
        if offsets[0] != scores[0]:
            raise ShapeError(f"has offsets for {offsets[0]} images, but scores for {scores[0]}")

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        num, count = bottom[0].shape[0], self.prior_count
        offsets = bottom[0].read().reshape(num, count, self.boxes_per_prior, 4)
        scores = bottom[1].read().reshape(num, count, self.settings.num_classes)
        priors = bottom[2].read()[0].reshape(2, count, 4)
        found = [self._detect(n, offsets[n], scores[n], priors) for n in range(num)]
        rows = np.concatenate([np.empty((0, _COLUMNS)), *found])
        length = len(rows)
        if self.like_opencv:
            length = max(length, num * self.settings.keep_top_k, 1)
        elif not length:
            rows, length = np.full((num, _COLUMNS), -1.0), num
            rows[:, 0] = np.arange(num)
        self.size_tops(top, length)
        y = top[0].overwrite()[0, 0]
        y[: len(rows)], y[len(rows) :] = rows, 0

    def _detect(self, image: int, offsets: Array, scores: Array, priors: Array) -> Array:
        settings = self.settings
        variances = None if settings.variance_encoded_in_target else priors[1]
        decoded = boxes.decode(offsets, priors[0], variances, settings.code_type)
        labels, indices = boxes.suppress(
            scores,
            decoded,
            min_score=self.min_score,
            max_overlap=settings.nms_param.nms_threshold,
            top_k=self.top_k,
            limit=settings.keep_top_k,  # No class can keep more than the image does.
            eta=settings.nms_param.eta,
            skipped_class=settings.background_label_id,
        )
        best = np.argsort(-scores[indices, labels], kind="stable")
        if settings.keep_top_k >= 0:
            best = best[: settings.keep_top_k]
        if not self.like_opencv:
            best.sort()
        labels, indices = labels[best], indices[best]
        rows = np.empty((len(labels), _COLUMNS))
        rows[:, 0], rows[:, 1], rows[:, 2] = image, labels, scores[indices, labels]
        rows[:, 3:] = decoded[indices, 0 if settings.share_location else labels]
        return rows
