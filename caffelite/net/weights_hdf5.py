"""Weights in HDF5: one dataset at data/<layer name>/<index> for each parameter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from caffelite.errors import FileError, UsageError
from caffelite.formats.files import StrPath
from caffelite.formats.hdf5 import create_hdf5
from caffelite.net.weights_types import WHAT, NamedBlobs, StoredArray, StoredLayer

if TYPE_CHECKING:
    import h5py


def hdf5_layers(file: h5py.File) -> list[StoredLayer]:
    """The layers that have weights. A name with slashes is a path of nested groups."""
    import h5py

    if not isinstance(file.get("data", getlink=True), h5py.HardLink) or not isinstance(
        file["data"], h5py.Group
    ):
        raise FileError(f"cannot use this HDF5 file as the {WHAT}: {_what_else(file)}")
    layers: dict[str, dict[int, StoredArray]] = defaultdict(dict)

    def note(path: str, item: h5py.HLObject) -> None:
        name, _, index = path.rpartition("/")
        if isinstance(item, h5py.Dataset) and index.isdecimal():
            layers[name][int(index)] = StoredArray(item.shape, False, partial(read_dataset, item))

    file["data"].visititems(note)  # It follows no links, so it never leaves the file.
    return [StoredLayer(name, arrays, complete=False) for name, arrays in layers.items()]


def _what_else(file: h5py.File) -> str:
    if "history" in file:
        return "it appears to be a solverstate. Its weights are in the .caffemodel.h5 beside it."
    return f'it has no group "data" of layers. It holds {list(file)[:8]}.'


def read_dataset(dataset: h5py.Dataset) -> NDArray[Any]:
    if dataset.dtype.kind not in "fiu":
        raise FileError(f"the dataset {dataset.name} holds {dataset.dtype}, not numbers")
    if dataset.external or dataset.is_virtual:
        raise FileError(f"the dataset {dataset.name} takes its values from other files")
    return np.asarray(dataset[()])


def save_weights_hdf5(path: StrPath, layers: Sequence[NamedBlobs], diffs: bool = False) -> None:
    """Write HDF5 weights atomically. A shared blob is stored under its first layer only."""
    _check_names([layer for layer in layers if layer[1]])
    stored = set()
    with create_hdf5(path) as file:
        file.create_group("data")
        for name, blobs in layers:
            for index, blob in enumerate(blobs):
                if id(blob.data_storage) not in stored:
                    stored.add(id(blob.data_storage))
                    file[f"data/{name}/{index}"] = blob.read()
                if diffs:
                    file[f"diff/{name}/{index}"] = blob.read_diff()


def _check_names(layers: Sequence[NamedBlobs]) -> None:
    """Refuse names that HDF5 would change or confuse, since their weights could not be found."""
    datasets = {f"{name}/{index}" for name, blobs in layers for index in range(len(blobs))}
    seen = set()
    for name, _ in layers:
        parts = name.split("/")
        groups = {"/".join(parts[: depth + 1]) for depth in range(len(parts))}
        if name in seen or groups & datasets or {"", "."} & set(parts) or "\0" in name:
            raise UsageError(
                f'layer "{name}" cannot be stored in HDF5, where its name must be a path that no '
                "other layer uses. Rename it, or save a binary .caffemodel."
            )
        seen.add(name)
