"""DeepLab's scores for a segmentation."""

from __future__ import annotations

import numpy as np

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.layer_types._axes import around, require_axes
from caffelite.layer_types._indices import ClassLabels


@register("SegAccuracy")
class SegAccuracyLayer(Layer):
    """Pixel accuracy, mean recall and mean IoU, in a top (1, 1, 1, 3). From DeepLab.

    The bottoms are scores (N, C, H, W) and labels (N, 1, H, W), of which each `ignore_label` is
    left out. The mean recall is over the classes that occur as labels. The mean IoU is over all C
    classes, and one that is neither a label nor predicted counts as 1. With `reset: false`, the
    counts grow from pass to pass. Of equal scores, the higher class wins. There is no gradient.
    """

    num_bottoms, num_tops = 2, 1
    is_metric = True
    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.labels = ClassLabels(self, *self.param.seg_accuracy_param.ignore_label)
        self._counts = np.zeros((3, 0), np.int64)  # By class: pixels right, labelled and predicted.

    def allows_force_backward(self, bottom_index: int) -> bool:
        return False

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 2, name="the scores")
        self.labels.match(bottom[0].shape, 1, bottom[1])
        top[0].reshape(1, 1, 1, 3)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        classes, counted = self.labels.per_position(bottom[1])
        best = self.labels.classes - 1 - around(bottom[0].read(), 1)[:, ::-1].argmax(1)
        truth, guess = classes[counted], best[counted[:, 0]]
        kinds = truth[truth == guess], truth, guess
        counts = np.array([np.bincount(kind, minlength=self.labels.classes) for kind in kinds])
        if not self.param.seg_accuracy_param.reset:
            if self._counts.shape == counts.shape:  # Other classes start a new count.
                counts += self._counts
            self._counts = counts
        top[0].overwrite()[...] = _scores(*counts)

    def snapshot_state(self) -> dict[str, Array]:
        return {"counts": self._counts}

    def restore_state(self, state: dict[str, Array]) -> None:
        self._counts = state.get("counts", self._counts).astype(np.int64)


def _scores(right: Array, labelled: Array, predicted: Array) -> tuple[float, float, float]:
    recalls = right / np.maximum(labelled, 1)
    unions = labelled + predicted - right
    return (
        right.sum() / max(labelled.sum(), 1),
        recalls.sum() / max(np.count_nonzero(labelled), 1),
        np.where(unions > 0, right / np.maximum(unions, 1), 1).mean(),
    )
