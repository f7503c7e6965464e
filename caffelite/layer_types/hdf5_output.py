"""The layer that writes what passes through a net to an HDF5 file."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import numpy as np

from caffelite.core import context
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.data.order import stored_count
from caffelite.errors import DefinitionError, FileError, ShapeError
from caffelite.formats.hdf5 import create_hdf5, extend_hdf5

if TYPE_CHECKING:
    import h5py

_DATASETS = ("data", "label")
_VALUES_PER_CHUNK = 2**14


@register("HDF5Output")
class Hdf5OutputLayer(Layer):
    """Appends the rows of its two bottoms to the datasets "data" and "label" of a file.

    The first pass replaces any older file. As in Caffe, shapes are padded with 1s to four axes.
    """

    num_bottoms = 2
    num_tops = 0

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        name = self.param.hdf5_output_param.file_name
        if not name or "\0" in name:
            raise DefinitionError("hdf5_output_param needs a file_name")
        self._path = os.path.realpath(name)
        if not os.path.isdir(os.path.dirname(self._path)):
            raise FileError(f'cannot write "{name}": its folder does not exist')
        self._rows = 0

    def allows_force_backward(self, bottom_index: int) -> bool:
        return False

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        arrays = [blob.read().reshape(blob.shape + (1,) * (4 - len(blob.shape))) for blob in bottom]
        if len(arrays[0]) != len(arrays[1]):
            raise ShapeError(f"data has {len(arrays[0])} rows, but label has {len(arrays[1])}")
        if context.rank != 0 or not all(array.size for array in arrays):
            return
        # Closed after each pass, so that it is whole and others can read it.
        if self._rows:
            extend_hdf5(self._path, lambda file: self._append(file, arrays))
        else:
            with create_hdf5(self._path) as file:
                self._append(file, arrays)
        self._rows += len(arrays[0])

    def _append(self, file: h5py.File, arrays: list[Array]) -> None:
        datasets = [self._dataset(file, *pair) for pair in zip(_DATASETS, arrays, strict=True)]
        for dataset, array in zip(datasets, arrays, strict=True):
            dataset.resize(self._rows + len(array), axis=0)  # It shrinks after a resume.
            dataset[self._rows :] = array

    def _dataset(self, file: h5py.File, name: str, array: Array) -> h5py.Dataset:
        row = array.shape[1:]
        if self._rows == 0:
            chunks = (max(1, _VALUES_PER_CHUNK // array[0].size), *row)
            return file.create_dataset(
                name, (0, *row), array.dtype, maxshape=(None, *row), chunks=chunks
            )
        dataset = file.get(name)
        if not getattr(dataset, "shape", None):
            raise FileError(f'"{self._path}" has been changed: it has no rows of "{name}"')
        if dataset.shape[1:] != row or len(dataset) < self._rows:
            raise ShapeError(
                f'"{name}" in "{self._path}" has shape {dataset.shape}, so rows of shape {row} '
                f"cannot follow its row {self._rows}"
            )
        return dataset

    def snapshot_state(self) -> dict[str, Array]:
        return {"rows": np.array(self._rows, np.int64)}

    def restore_state(self, state: dict[str, Array]) -> None:
        self._rows = stored_count(state, "rows") if os.path.exists(self._path) else 0
