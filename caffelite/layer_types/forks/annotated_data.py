"""SSD's data layer."""

from __future__ import annotations

from typing import ClassVar

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.data.annotated_source import AnnotatedSource
from caffelite.data.order import Source
from caffelite.layer_types.data import DataLayer
from caffelite.proto.applicability import UnbuiltError
from caffelite.proto.caffe_pb2 import AnnotatedDatum


@register("AnnotatedData")
class AnnotatedDataLayer(DataLayer):
    """Images (N, C, H, W) and their boxes, from a database that `convert_annoset` made. From SSD.

    The second top is (1, 1, G, 8), with rows (image, label, instance, x1, y1, x2, y2, difficult) in
    fractions of the image, or one row of -1 if the batch has no box. If the records are for
    classification, it is their labels, (N, 1, 1, 1).

    In both phases, an image is distorted, put on a larger canvas, cut to the window of one
    `batch_sampler`, resized, filtered, cropped and mirrored, as far as the settings ask for that.
    """

    reads_settings: ClassVar[tuple[str, ...]] = (
        *DataLayer.reads_settings,
        "data_param",
        "transform_param.expand_param",
        "transform_param.emit_constraint",
    )

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        if self._has_boxes:
            self._shapes[1] = (1, *self._shapes[1][1:])

    def _open_source(self) -> Source:
        settings = self.param.annotated_data_param
        if settings.yolo_data_type or settings.anno_type != AnnotatedDatum.BBOX:
            raise UnbuiltError(
                "yolo_data_type, and any anno_type but BBOX, come from the MobileNet-YOLO fork. "
                "This layer gives SSD's boxes only."
            )
        source = AnnotatedSource(self.param, self._transform(), self._forced_color())
        self._has_boxes = source.has_boxes
        return source
