"""Batches of whole images and labels: from a database of Datums, or from a list of files."""

from __future__ import annotations

import os

import numpy as np

from caffelite._kernels.image_blob import ImageToPlanes
from caffelite.core.storage import Array
from caffelite.data.database import Database, KeyStream
from caffelite.data.datums import parse_datums, record_name
from caffelite.data.lists import listed_at, read_image_list
from caffelite.data.order import Batch, Deal, Order
from caffelite.data.prefetch import decode_all
from caffelite.data.transform import Samples, Transform
from caffelite.errors import CaffeliteError, DefinitionError, located
from caffelite.formats.files import read_bytes
from caffelite.formats.images import check_resize, decode_image, decode_planes
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import DataParameter, ImageDataParameter


class DatumSource:
    def __init__(self, param: DataParameter, transform: Transform, color: bool | None) -> None:
        backend = DataParameter.DB.Name(param.backend).lower()
        self._database = Database(param.source, backend)
        self._transform, self._color, self._rand_skip = transform, color, param.rand_skip
        self._stream = KeyStream(self._database)
        # Only a shuffle needs every key at hand.
        shuffle = param.cursor == DataParameter.SHUFFLING
        self._all_keys = list(self._database.all_keys()) if shuffle else []
        self._order = Order(len(self._all_keys), shuffle)
        self.unlabelled: str | None = None  # The name of a record that was read and had no label.

    def batch(self, deal: Deal) -> Batch:
        places = deal.places(self._rand_skip)
        if self._all_keys:
            keys = [self._all_keys[record] for record in self._order.records(places, deal.key)]
        else:
            keys = self._stream.keys(places)
        values = self._database.values(keys)
        samples, labels = parse_datums(self._database.name, keys, values, self._color)
        if self.unlabelled is None and None in labels:
            self.unlabelled = record_name(self._database.name, keys[labels.index(None)])
        return [self._transform.apply(samples, deal), np.array([label or 0 for label in labels])]


class ImageFileSource:
    def __init__(self, param: ImageDataParameter, transform: Transform) -> None:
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
        self._order = Order(len(self._list.paths), param.shuffle)

    def batch(self, deal: Deal) -> Batch:
        records = self._order.records(deal.places(self._rand_skip), deal.key)
        images = decode_all(self._read, records)
        shapes = [image.shape for image in images]
        samples = Samples([*images], shapes, lambda index: self._name(records[index]))
        labels = self._list.labels[records]
        return [
            self._transform.apply(samples, deal),
            labels[:, 0] if labels.shape[1] == 1 else labels,
        ]

    def _name(self, record: int) -> str:
        return f'"{self._list.paths[record]}" ({self._list.place(record)})'

    def _read(self, record: int) -> Array:
        path = os.path.join(self._folder, self._root + self._list.paths[record])
        try:
            return self._planes(read_bytes(path, "image"), path)
        except CaffeliteError:
            # Only now: for a small image, these two would add a tenth to the time.
            with listed_at(self._list.place(record)), located(file=path):
                raise

    def _planes(self, content: bytes, path: str) -> Array:
        if not all(self._size):
            return decode_planes(content, self._color, path)
        image = decode_image(content, self._color, path)
        check_resize(image, *self._size)
        planes = np.empty((image.shape[2], *self._size), np.float32)
        ImageToPlanes(image, planes, (), (1,), False, False)()
        return planes
