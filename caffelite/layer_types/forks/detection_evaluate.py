"""SSD's verdict on each detection, from which a solver computes the mean average precision."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from caffelite._kernels import boxes
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.data.lists import read_lines
from caffelite.data.order import stored_count
from caffelite.errors import located
from caffelite.layer_types.forks import _ssd
from caffelite.layer_types.forks._common import BoxLayer, require_between, require_positive
from caffelite.layer_types.forks._ssd import Truths
from caffelite.limits import MAX_BLOB_COUNT
from caffelite.proto.caffe_pb2 import ResizeParameter


@register("DetectionEvaluate")
class DetectionEvaluateLayer(BoxLayer):
    """Marks each of DetectionOutput's rows as true or false, by AnnotatedData's boxes. From SSD.

    The top is (1, 1, R, 5). It starts with a row (-1, class, number of true boxes, -1, -1) for each
    class but the background. Rows (image, label, score, is true, is false) follow, by image, label
    and falling score. A detection is true if it is the first to overlap a box of its label by
    `overlap_threshold`, counting only the box that it overlaps most. Without
    `evaluate_difficult_gt`, difficult boxes are not counted, and their detections are neither.

    `name_size_file` has a line `name height width` for each image, in order. With it, overlaps are
    measured in pixels, as Pascal VOC does, and `resize_param` says how the images were padded.
    """

    num_bottoms, num_tops = 2, 1
    shapes_depend_on_values = True
    is_metric = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.detection_evaluate_param
        require_positive(num_classes=settings.num_classes)
        require_positive(overlap_threshold=settings.overlap_threshold)
        require_between(0, 1, overlap_threshold=settings.overlap_threshold)
        self._sizes = _read_sizes(settings.name_size_file) if settings.name_size_file else []
        if self._sizes and settings.HasField("resize_param"):
            resize = settings.resize_param
            require_positive(height=resize.height, width=resize.width)
        self._images_seen = 0
        has_background = settings.background_label_id < settings.num_classes
        self.size_tops(top, settings.num_classes - has_background + bottom[0].count // 7)

    def size_tops(self, top: Blobs, count: int) -> None:
        top[0].reshape(1, 1, count, 5)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        _ssd.require_rows(bottom[0], "detections", "image, label, score, x1, y1, x2, y2")
        _ssd.require_rows(bottom[1], "true boxes", _ssd.TRUTH_COLUMNS)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        settings, rows = self.settings, bottom[0].read().reshape(-1, 7).astype(np.float64)
        background, classes = settings.background_label_id, settings.num_classes
        truths = Truths.read(bottom[1], background=background, classes=classes)
        if settings.evaluate_difficult_gt:
            truths.difficult[:] = False
        found = self._sorted_detections(rows)
        verdicts = np.column_stack([found[:, :3], np.zeros(len(found)), np.ones(len(found))])
        for group, rivals in _groups(found, truths):
            verdicts[group, 3:] = self._judge(found[group, 3:], rivals)
        counts = self._count_rows(truths)
        self.size_tops(top, len(counts) + len(verdicts))
        top[0].overwrite()[0, 0] = np.vstack([counts, verdicts])
        # The bottoms do not state the batch's size.
        self._images_seen += 1 + int(np.r_[-1, rows[:, 0], truths.images].max())

    def _sorted_detections(self, rows: Array) -> Array:
        last = self.settings.num_classes - 1
        no_image = ~(_ssd.is_index(rows[:, 0], MAX_BLOB_COUNT) | (rows[:, 0] == -1))
        _ssd.refuse_rows("detection", rows, no_image, "has no image's number first")
        rows = rows[rows[:, 1] != -1]
        no_class = ~_ssd.is_index(rows[:, 1], last + 1)
        fault = f"has a label outside 0 to num_classes - 1, {last}"
        _ssd.refuse_rows("detection", rows, no_class, fault)
        ordered: Array = rows[np.lexsort((-rows[:, 2], rows[:, 1], rows[:, 0]))]
        return ordered

    def _count_rows(self, truths: Truths) -> Array:
        rows = np.full((self.settings.num_classes, 5), -1.0)
        rows[:, 1] = np.arange(len(rows))
        rows[:, 2] = np.bincount(truths.labels[~truths.difficult], minlength=len(rows))
        return np.asarray(rows[rows[:, 1] != self.settings.background_label_id])

    def _judge(self, detected: Array, truths: Truths) -> Array:
        """Whether each box is true, and whether it is false. All are of one image and label."""
        if self._sizes:
            size = self._sizes[(self._images_seen + truths.images[0]) % len(self._sizes)]
            ours, theirs = self._in_pixels(detected, *size), self._in_pixels(truths.boxes, *size)
            overlaps = boxes.overlaps(ours, theirs, pixel=1)
        else:
            overlaps = boxes.overlaps(detected, truths.boxes)
        is_near = overlaps.max(1) >= self.settings.overlap_threshold
        claims = np.where(is_near, overlaps.argmax(1), -1)
        is_first = np.zeros(len(claims), bool)
        is_first[np.unique(claims, return_index=True)[1]] = True
        is_true, counts = is_near & is_first, ~(is_near & truths.difficult[claims])
        return np.column_stack([is_true & counts, ~is_true & counts])

    def _in_pixels(self, corners: Array, height: int, width: int) -> Array:
        resize, size = self.settings.resize_param, np.array([width, height] * 2)
        scales = [resize.width_scale, resize.height_scale] * 2
        if resize.resize_mode == ResizeParameter.FIT_LARGE_SIZE_AND_PAD:
            shares = size[:2] / (resize.width, resize.height)
            margins = (1 - shares / shares.max()) / 2
            corners = boxes.within(corners, np.r_[margins, 1 - margins])
        elif resize.resize_mode == ResizeParameter.FIT_SMALL_SIZE and all(scales):
            corners = corners * scales / size
        return np.asarray(corners.clip(0, 1) * size)

    def snapshot_state(self) -> dict[str, Array]:
        return {"position": np.array(self._images_seen, np.int64)}

    def restore_state(self, state: dict[str, Array]) -> None:
        self._images_seen = stored_count(state, "position")


def _groups(found: Array, truths: Truths) -> Iterator[tuple[Array, Truths]]:
    """For each image and label that has both, the detections' indices and the true boxes."""
    for image, label in set(zip(truths.images.tolist(), truths.labels.tolist(), strict=True)):
        group = np.flatnonzero((found[:, 0] == image) & (found[:, 1] == label))
        if len(group):
            yield group, truths.select((truths.images == image) & (truths.labels == label))


def _read_sizes(path: str) -> list[tuple[int, int]]:
    sizes = []
    with located(file=path):
        for line in read_lines(path, "list of image sizes"):
            words = line.text.split()[1:][-2:]
            numbers = [int(word) for word in words if word.isdecimal() and len(word) < 10]
            if len(numbers) < 2 or 0 in numbers:
                raise line.fault("write a name, a height and a width, with spaces between them")
            sizes.append((numbers[0], numbers[1]))
    return sizes
