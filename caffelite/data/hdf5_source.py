"""Batches of rows from a list of HDF5 files."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from caffelite.core.buffers import aligned_zeros
from caffelite.core.randomness import keyed_generator
from caffelite.core.storage import Array, Shape
from caffelite.data.lists import listed_at, read_path_list
from caffelite.data.order import Deal, Order, Purpose
from caffelite.errors import DataError, FileError, ShapeError
from caffelite.formats.files import read_head
from caffelite.formats.hdf5 import is_hdf5, open_hdf5
from caffelite.limits import require_blob_shape
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import HDF5DataParameter

if TYPE_CHECKING:
    import h5py

VALUES_PER_BLOCK = 2**23
_WHAT = "HDF5 data file"


class _Block(NamedTuple):
    """Rows that are read at once."""

    path: str
    start: int
    stop: int


class _File(NamedTuple):
    path: str
    rows: int


class Hdf5Source:
    """Shuffles as Caffe does: the files for each epoch, and the rows within each file.

    A shuffled file is in memory whole, any other a block at a time. No file stays open.
    """

    def __init__(
        self, param: HDF5DataParameter, names: Sequence[str], dtype: np.dtype[Any]
    ) -> None:
        self._names, self._dtype, self._shuffle = list(names), dtype, param.shuffle
        self._row_shapes: list[Shape] = []
        self._files = self._survey(param.source)
        logger.info("Number of HDF5 files: %d", len(self._files))
        self._rows = np.array([file.rows for file in self._files])
        self._total = sum(file.rows for file in self._files)
        if not 0 < self._total < 2**62:
            raise DataError(f'the files in "{param.source}" hold {self._total:,} rows')
        self._file_order = Order(len(self._files), param.shuffle)
        self._loaded: tuple[_Block, list[Array]] | None = None
        self._row_order: tuple[tuple[int, ...], Array] | None = None

    def _survey(self, source: str) -> list[_File]:
        if is_hdf5(read_head(source, "list of HDF5 files")):
            raise FileError(
                f'"{source}" is an HDF5 file, but source must be a text file that lists such files'
            )
        files = []
        for line, path in read_path_list(source, "list of HDF5 files"):
            with listed_at(f'line {line.number} of "{source}"'), open_hdf5(path, _WHAT) as file:
                files.append(_File(os.path.realpath(path), self._count_rows(file)))
        return files

    def _count_rows(self, file: h5py.File) -> int:
        shapes = [_dataset(file, name).shape for name in self._names]
        self._row_shapes = self._row_shapes or [shape[1:] for shape in shapes]
        for name, shape, row in zip(self._names, shapes, self._row_shapes, strict=True):
            if shape[0] != shapes[0][0]:
                raise ShapeError(
                    f'"{name}" has {shape[0]} rows, but "{self._names[0]}" has {shapes[0][0]}. '
                    "The first axis counts the samples; MATLAB writes axes in reverse."
                )
            if shape[1:] != row:
                raise ShapeError(f'a row of "{name}" is {shape[1:]}, but {row} in the first file')
            if self._shuffle:
                require_blob_shape(shape, f'with shuffle, "{name}" is read whole. A dataset')
            require_blob_shape(row, f'a row of "{name}"')
        return int(shapes[0][0])

    def batch(self, deal: Deal) -> list[Array]:
        batch = [self._zeros(deal.size, row) for row in self._row_shapes]
        places = deal.places()
        done = 0
        while done < deal.size:
            block, rows = self._run(places[done:], deal.key)
            for target, values in zip(batch, self._load(block), strict=True):
                target[done : done + len(rows)] = values[rows]
            done += len(rows)
        return batch

    def _run(self, places: range, key: int) -> tuple[_Block, Array]:
        """The block of the first place, and the rows in it of as many places as it holds."""
        epoch, offset = divmod(places.start, self._total)
        order = self._file_order.of_epoch(epoch, key)
        ends = np.cumsum(self._rows[order])
        turn = int(np.searchsorted(ends, offset, side="right"))
        file = self._files[order[turn]]
        row = offset - int(ends[turn]) + file.rows
        length = file.rows if self._shuffle else self._rows_per_block()
        start = row - row % length
        block = _Block(file.path, start, min(start + length, file.rows))
        rows = np.array(range(row - start, block.stop - start, places.step)[: len(places)])
        return block, self._shuffled(file.rows, key, epoch, turn)[rows] if self._shuffle else rows

    def _rows_per_block(self) -> int:
        return max(1, VALUES_PER_BLOCK // max(1, sum(map(math.prod, self._row_shapes))))

    def _shuffled(self, count: int, key: int, *visit: int) -> Array:
        if self._row_order is None or self._row_order[0] != (key, *visit):
            order = keyed_generator(key, Purpose.ROWS, *visit).permutation(count)
            self._row_order = (key, *visit), order
        return self._row_order[1]

    def _load(self, block: _Block) -> list[Array]:
        if self._loaded is None or self._loaded[0] != block:
            self._loaded = None  # Two files need not fit in memory together.
            arrays = [self._zeros(block.stop - block.start, row) for row in self._row_shapes]
            with open_hdf5(block.path, _WHAT) as file:
                if self._count_rows(file) < block.stop:
                    raise FileError("the file has lost rows since the net was made")
                for name, array in zip(self._names, arrays, strict=True):
                    array[...] = file[name][block.start : block.stop]
            self._loaded = block, arrays
        return self._loaded[1]

    def _zeros(self, rows: int, row_shape: Shape) -> Array:
        return aligned_zeros(rows * math.prod(row_shape), self._dtype).reshape(rows, *row_shape)


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    import h5py

    dataset = file.get(name)
    if not isinstance(dataset, h5py.Dataset):
        present = ", ".join(f'"{other}"' for other in itertools.islice(file, 10)) or "nothing"
        raise DataError(f'each top needs a dataset of its name, but "{name}" is not in {present}')
    if dataset.dtype.kind not in "fiub" or not dataset.shape:
        raise DataError(
            f'"{name}" must be an array of numbers, not {dataset.dtype} of shape {dataset.shape}'
        )
    return dataset
