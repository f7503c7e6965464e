"""Batches of whole images and labels: from a database of Datums, or from a list of files."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from caffelite.core.storage import Array
from caffelite.data.augmentation import Augmentation
from caffelite.data.augmentation.resizing import linear_planes, resize
from caffelite.data.backend import Value
from caffelite.data.database import Database, KeyStream
from caffelite.data.datums import (
    faults_of,
    label_of,
    parse_datum,
    parse_datums,
    picture_of,
    record_name,
)
from caffelite.data.lists import listed_at, read_image_list
from caffelite.data.order import Batch, Deal, Order
from caffelite.data.prefetch import decode_all
from caffelite.data.transform import Samples, Transform, channels_first
from caffelite.errors import CaffeliteError, DefinitionError, located
from caffelite.formats.files import read_bytes
from caffelite.formats.images import decode_image, decode_planes
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import DataParameter, ImageDataParameter


class Records:
    """A database's records, in the order in which a layer reads them."""

    def __init__(self, param: DataParameter) -> None:
        self._database = Database(param.source, DataParameter.DB.Name(param.backend).lower())
        self.name, self._rand_skip = self._database.name, param.rand_skip
        self._stream = KeyStream(self._database)
        # Only a shuffle needs every key at hand.
        shuffle = param.cursor == DataParameter.SHUFFLING
        self._all_keys = list(self._database.all_keys()) if shuffle else []
        self._order = Order(len(self._all_keys), shuffle)

    def read(self, deal: Deal) -> tuple[list[bytes], Sequence[Value]]:
        """Keys and values."""
        places = deal.places(self._rand_skip)
        if self._all_keys:
            keys = [self._all_keys[record] for record in self._order.records(places, deal.key)]
        else:
            keys = self._stream.keys(places)
        return keys, self._database.values(keys)


class DatumSource:
    def __init__(
        self,
        param: DataParameter,
        augmentation: Augmentation,
        transform: Transform,
        color: bool | None,
    ) -> None:
        self._records = Records(param)
        self._augmentation, self._transform, self._color = augmentation, transform, color
        self.unlabelled: str | None = None  # The name of a record that was read and had no label.

    def batch(self, deal: Deal) -> Batch:
        keys, values = self._records.read(deal)
        if self._augmentation:
            names = [record_name(self._records.name, key) for key in keys]
            jobs = list(zip(values, names, deal.generators(), strict=True))
            images, labels = zip(*decode_all(lambda job: self._augmented(*job), jobs), strict=True)
            samples = Samples.of_planes(images, names.__getitem__)
        else:
            samples, found = parse_datums(self._records.name, keys, values, self._color)
            labels = tuple(found)
        if self.unlabelled is None and None in labels:
            self.unlabelled = samples.name(labels.index(None))
        return [self._transform.apply(samples, deal), np.array([label or 0 for label in labels])]

    def _augmented(
        self, value: Value, name: str, generator: np.random.Generator
    ) -> tuple[Array, int | None]:
        datum = parse_datum(bytes(value), name)
        image = picture_of(datum, self._color, name)
        with faults_of(name):
            return channels_first(self._augmentation.apply(image, generator)), label_of(datum)


class ImageFileSource:
    def __init__(
        self, param: ImageDataParameter, augmentation: Augmentation, transform: Transform
    ) -> None:
        self._size = param.new_height, param.new_width
        if any(self._size) and not all(self._size):
            raise DefinitionError(
                f"new_height is {param.new_height} and new_width is {param.new_width}; "
                "set both, or neither"
            )
        self._list = read_image_list(param.source, param.root_folder)
        logger.info("A total of %d images.", len(self._list.paths))
        self._folder, self._root = os.getcwd(), param.root_folder
        self._transform, self._color, self._rand_skip = transform, param.is_color, param.rand_skip
        self._augmentation = augmentation
        self._order = Order(len(self._list.paths), param.shuffle)

    def batch(self, deal: Deal) -> Batch:
        records = self._order.records(deal.places(self._rand_skip), deal.key)
        generators = deal.generators() if self._augmentation else [None] * deal.size
        jobs = list(zip(records, generators, strict=True))
        images = decode_all(lambda job: self._read(*job), jobs)
        samples = Samples.of_planes(images, lambda index: self._name(records[index]))
        labels = self._list.labels[records]
        return [
            self._transform.apply(samples, deal),
            labels[:, 0] if labels.shape[1] == 1 else labels,
        ]

    def _name(self, record: int) -> str:
        return f'"{self._list.paths[record]}" ({self._list.place(record)})'

    def _read(self, record: int, generator: np.random.Generator | None) -> Array:
        path = os.path.join(self._folder, self._root + self._list.paths[record])
        try:
            return self._planes(read_bytes(path, "image"), path, generator)
        except CaffeliteError:
            # Only now: for a small image, these two would add a tenth to the time.
            with listed_at(self._list.place(record)), located(file=path):
                raise

    def _planes(self, content: bytes, path: str, generator: np.random.Generator | None) -> Array:
        if not (all(self._size) or generator):
            return decode_planes(content, self._color, path)
        image = decode_image(content, self._color, path)
        if not generator:
            return linear_planes(image, *self._size)
        image = resize(image, *self._size) if all(self._size) else image
        return channels_first(self._augmentation.apply(image, generator))
