"""Batches of augmented images and their boxes, from a database of AnnotatedDatums."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from caffelite._kernels import boxes
from caffelite.core.storage import Array
from caffelite.data.augmentation import Augmentation, require_bytes
from caffelite.data.augmentation.common import to_bytes
from caffelite.data.augmentation.resizing import WHOLE, on_canvas
from caffelite.data.augmentation.windows import Cutter, Expansion, Region, Samplers
from caffelite.data.backend import Value
from caffelite.data.datums import faults_of, picture_of, record_name
from caffelite.data.image_sources import Records
from caffelite.data.order import Batch, Deal
from caffelite.data.prefetch import decode_all
from caffelite.data.transform import Samples, Transform, channels_first
from caffelite.errors import DataError
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import AnnotatedDatum, LayerParameter

_CORNERS = slice(3, 7)  # Of a row (image, label, instance, x1, y1, x2, y2, difficult).
_MOST_WARNINGS = 10


class _Sample(NamedTuple):
    planes: Array
    rows: Array
    label: int


class AnnotatedSource:
    def __init__(self, param: LayerParameter, transform: Transform, color: bool | None) -> None:
        changes, settings = param.transform_param, param.annotated_data_param
        self._transform, self._augmentation = transform, Augmentation(changes)
        expands, constrains = changes.HasField("expand_param"), changes.HasField("emit_constraint")
        self._expansion = Expansion(changes.expand_param) if expands else None
        self._cutter = Cutter(changes.emit_constraint if constrains else None)
        self._samplers = Samplers(settings.batch_sampler)
        self._records = Records(param.data_param)
        self._warned_of: set[str] = set()

        (key,), (value,) = self._records.read(Deal(0, 1))
        first = _parse(value, name := record_name(self._records.name, key))
        self.has_boxes = first.HasField("type") or settings.HasField("anno_type")
        # Data sets in colour have a few grey files, so one choice is made for all records.
        self._color = color is not False
        self._expects_grey = (
            color is None
            and len(transform.mean.values) <= 1
            and picture_of(first.datum, None, name).shape[2] == 1
        )

    def batch(self, deal: Deal) -> Batch:
        keys, values = self._records.read(deal)
        names = [record_name(self._records.name, key) for key in keys]
        jobs = list(zip(values, names, deal.generators(), strict=True))
        found = decode_all(lambda job: self._sample(*job), jobs)
        samples = Samples.of_planes([each.planes for each in found], names.__getitem__)
        windows = self._transform.windows(samples, deal)
        images = self._transform.cut(samples, windows)
        if not self.has_boxes:
            return [images, np.array([each.label for each in found]).reshape(-1, 1, 1, 1)]
        rows = np.vstack([self._placed(each.rows, n, windows[n]) for n, each in enumerate(found)])
        return [images, (rows if len(rows) else np.full((1, 8), -1))[None, None]]

    def _sample(self, value: Value, name: str, generator: np.random.Generator) -> _Sample:
        record = _parse(value, name)
        image = picture_of(record.datum, self._color, name)
        with faults_of(name):
            image = _without_colour(image) if self._expects_grey else image
            region, rows = self._choose_view(image, self._rows(record, name), generator)
            view = self._view(image, region, generator)
            view, frame = self._augmentation.finish(view, generator)
        rows[:, _CORNERS] = boxes.within(rows[:, _CORNERS], frame)
        return _Sample(channels_first(view), rows, record.datum.label)

    def _rows(self, record: AnnotatedDatum, name: str) -> Array:
        rows = np.reshape(list(_stored_rows(record)), (-1, 8))
        if len(rows) and not self.has_boxes:
            raise DataError(
                "it has boxes, but the first record has no type. Set anno_type: BBOX in "
                "annotated_data_param."
            )
        corners = rows[:, _CORNERS]
        is_usable = np.isfinite(corners).all(1) & (boxes.areas(corners.clip(0, 1)) > 0)
        if not is_usable.all() and len(self._warned_of) < _MOST_WARNINGS:
            self._warn_of(name, corners[is_usable.argmin()])
        return np.asarray(rows[is_usable], np.float64)

    def _warn_of(self, name: str, corners: Array) -> None:
        if name not in self._warned_of:
            self._warned_of.add(name)
            logger.warning(
                "%s: the box (%g, %g, %g, %g) is left out, since it is turned inside out or has no "
                "area in the image, which spans 0 to 1.%s",
                *(name, *corners),
                " More such records go unnamed." * (len(self._warned_of) == _MOST_WARNINGS),
            )

    def _choose_view(
        self, image: Array, rows: Array, generator: np.random.Generator
    ) -> tuple[Region, Array]:
        """Expansion and sampling together pick one region. Returns it and the boxes in it."""
        height, width = image.shape[:2]
        canvas = Region(0, 0, height, width)
        if self._expansion:
            canvas = self._expansion.canvas(height, width, generator)
        rows = self._cut(rows, WHOLE)
        on_the_canvas = boxes.within(rows[:, _CORNERS], canvas.as_window(height, width))
        region = canvas.part(self._samplers.window(on_the_canvas, generator))
        return region, self._cut(rows, region.as_window(height, width))

    def _view(self, image: Array, region: Region, generator: np.random.Generator) -> Array:
        """Only the pixels that will be seen are distorted, and only that much canvas is made."""
        top, left, height, width = region
        rows, columns = np.clip([(top, top + height), (left, left + width)], 0, None)
        visible = self._augmentation.distort(image[slice(*rows), slice(*columns)], generator)
        if visible.shape[:2] == (height, width):
            return visible
        require_bytes(image, "expand_param")
        colour = to_bytes(self._transform.mean.for_channels(image.shape[2]).mean((1, 2)))
        return on_canvas(visible, (height, width), (max(-top, 0), max(-left, 0)), colour)

    def _placed(self, rows: Array, index: int, window: Array) -> Array:
        """One image's rows after the transform's crop and mirror."""
        height, width, top, left, is_mirrored = window.tolist()
        if self._transform.crop:
            rows = self._cut(
                rows, Region(top, left, *self._transform.crop).as_window(height, width)
            )
        if is_mirrored:
            rows[:, [3, 5]] = 1 - rows[:, [5, 3]]
        rows[:, 0] = index
        return rows

    def _cut(self, rows: Array, window: Array) -> Array:
        corners, stays = self._cutter.cut(rows[:, _CORNERS], window)
        rows = rows[stays]
        rows[:, _CORNERS] = corners[stays]
        return rows


def _stored_rows(record: AnnotatedDatum) -> Iterator[tuple[float, ...]]:
    for group in record.annotation_group:
        for each in group.annotation:
            corners = each.bbox.xmin, each.bbox.ymin, each.bbox.xmax, each.bbox.ymax
            yield 0, group.group_label, each.instance_id, *corners, each.bbox.difficult


def _without_colour(image: Array) -> Array:
    """One grey file at the front must not take the colour out of a whole data set unnoticed."""
    if (image != image[:, :, :1]).any():
        raise DataError(
            "it is in colour, but the first record is grey. Set force_color or force_gray in "
            "transform_param."
        )
    return image[:, :, :1]


def _parse(value: Value, name: str) -> AnnotatedDatum:
    try:
        record = AnnotatedDatum.FromString(bytes(value))
    except DecodeError:
        record = AnnotatedDatum()
    if not record.HasField("datum"):
        raise DataError(
            f"{name} is damaged, or is not an AnnotatedDatum ({len(value):,} bytes). "
            "convert_annoset makes those; what convert_imageset makes is for a Data layer."
        )
    return record
