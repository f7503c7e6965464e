"""Copying weights between a net's layers and a file, matched by layer name."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from caffelite.core.blob import Blob
from caffelite.core.buffers import aligned_zeros
from caffelite.core.layer import Layer
from caffelite.errors import ShapeError, located
from caffelite.formats.files import StrPath, file_name, open_span, read_bytes, read_head
from caffelite.formats.hdf5 import is_hdf5, open_hdf5
from caffelite.logs import logger
from caffelite.net.weights_binary import binary_layers, save_weights
from caffelite.net.weights_hdf5 import hdf5_layers, save_weights_hdf5
from caffelite.net.weights_types import WHAT, NamedBlobs, StoredLayer

__all__ = ["Content", "load_weights", "save_weights", "save_weights_hdf5", "stored_layers"]

_NAMES_SHOWN = 8


class Content(NamedTuple):
    """Weights that have been read already, and the file that messages are to name."""

    data: bytes
    file: str | None
    layers: list[StoredLayer] | None = None  # Of a binary file, if they have been found already.


def load_weights(
    source: StrPath | bytes | Content,
    layers: Sequence[NamedBlobs],
    owners: Mapping[str, Layer] = {},
) -> None:
    """Copy a binary or HDF5 weights file, or its content, into the layers of the same names.

    Everything is read and checked first, so after an error the blobs are as they were. `owners`
    has the layers by name, so that weights in a vendor's form can be adapted to them.
    """
    if isinstance(source, bytearray | memoryview):
        source = bytes(source)
    source, file, known = source if isinstance(source, Content) else (source, None, None)
    with located(file=file), nullcontext(known) if known else stored_layers(source) as stored:
        origin = (file or "the given weights") if isinstance(source, bytes) else os.fspath(source)
        copies, spoiled = [], []
        for (name, blobs), found in _pairs(layers, stored, origin):
            with located(layer=f'layer "{name}"'):
                own = _checked_copies(blobs, _in_own_form(found, owners.get(name)))
            copies += own
            if any(np.isnan(values.max(initial=0)) for _, values in own):
                spoiled.append(name)
    loaded = {id(blob.data_storage) for blob, _ in copies}
    _store(copies)
    if spoiled:
        logger.warning(
            "The weights of %s in %s hold NaNs. The run that saved them may have diverged.",
            *(_listed(spoiled), origin),
        )
    _report_unmatched(layers, stored, loaded, origin)


def _in_own_form(found: StoredLayer, owner: Layer | None) -> StoredLayer:
    if owner is None or not owner.has_vendor_weights:
        return found
    from caffelite.net.weights_vendors import adapted

    return adapted(found, owner)


def _store(copies: list[tuple[Blob, NDArray[Any]]]) -> None:
    """An array that was read from a file becomes its blob's memory, if the blob has none yet."""
    copies.reverse()
    adopted: set[int] = set()
    while copies:  # Each array is let go of before the next blob takes memory.
        blob, values = copies.pop()
        owner = id(values if values.base is None else values.base)
        if owner not in adopted and blob.data_storage.adopt(values):
            adopted.add(owner)
            continue
        with np.errstate(over="ignore"):  # A double past float32's range becomes inf, as in Caffe.
            blob.overwrite()[...] = values


@contextmanager
def stored_layers(
    source: StrPath | bytes, *, all_layers: bool = False
) -> Iterator[list[StoredLayer]]:
    """The layers that have weights in a file. Their arrays can be read until the block ends.

    With `all_layers`, a binary file's other layers come too.
    """
    file = None if isinstance(source, bytes) else file_name(source, WHAT)
    if file is not None and not os.path.isfile(file):
        source = read_bytes(file, WHAT)  # A pipe can be read only once.
    with located(file=file):
        if is_hdf5(source if isinstance(source, bytes) else read_head(source, WHAT)):
            with open_hdf5(source, WHAT) as hdf5:
                yield hdf5_layers(hdf5)
        elif isinstance(source, bytes):
            yield binary_layers(source, all_layers)
        else:
            with open_span(source, WHAT, partial(aligned_zeros, dtype=np.uint8)) as span:
                yield binary_layers(span, all_layers)


def _pairs(
    layers: Sequence[NamedBlobs], stored: list[StoredLayer], origin: str
) -> Iterator[tuple[NamedBlobs, StoredLayer]]:
    """Layers without weights do not count, so a ReLU may bear its Convolution's name."""
    targets: dict[str, list[NamedBlobs]] = defaultdict(list)
    sources: dict[str, list[StoredLayer]] = defaultdict(list)
    for layer in layers:
        targets[layer[0]].append(layer)
    for found in stored:
        sources[found.name].append(found)
    for name, namesakes in targets.items():
        if name not in sources:
            continue
        takers = [layer for layer in namesakes if layer[1]] or namesakes[:1]
        if len(takers) > 1 or len(sources[name]) > 1:
            logger.warning(
                'The layer name "%s" is ambiguous: with weights, it occurs %d time(s) in the net '
                "and %d time(s) in %s. They are matched in order.",
                *(name, len(takers), len(sources[name]), origin),
            )
        yield from zip(takers, sources[name], strict=False)


def _checked_copies(blobs: Sequence[Blob], found: StoredLayer) -> list[tuple[Blob, NDArray[Any]]]:
    count = max(found.arrays) + 1
    if count > len(blobs) or (count < len(blobs) and found.complete):
        raise ShapeError(
            f"the file has {count} weight blob(s) for this layer, but the net needs {len(blobs)}. "
            "Check its type and bias_term, or give it a new name to train it afresh."
        )
    copies = []
    for index, array in found.arrays.items():
        blob = blobs[index]
        if not array.fits(blob.shape):
            raise ShapeError(
                f"weight blob {index} has shape {array.shape} in the file, but the net needs "
                f"{blob.shape}. Give the layer and its input the sizes that it was trained with, "
                "or give it a new name to train it afresh."
            )
        copies.append((blob, array.read().reshape(blob.shape)))
    return copies


def _report_unmatched(
    layers: Sequence[NamedBlobs], stored: list[StoredLayer], loaded: set[int], origin: str
) -> None:
    known = {name for name, _ in layers}
    unused = [found.name for found in stored if found.name not in known]
    for name in unused:
        logger.info("Ignoring source layer %s", name)
    unfilled = [
        name for name, blobs in layers if any(id(blob.data_storage) not in loaded for blob in blobs)
    ]
    spare = f" It has unused weights for {_listed(unused)}." if unused else ""
    if not loaded and (unfilled or unused):
        needs = f" The net needs weights for {_listed(unfilled)}." if unfilled else ""
        logger.warning(
            "Nothing was loaded from %s: no layer name matches.%s%s", origin, needs, spare
        )
    elif unfilled:
        logger.warning(
            "There are no weights in %s for %s; they keep the values they had.%s",
            *(origin, _listed(unfilled), spare),
        )


def _listed(names: Iterable[str]) -> str:
    quoted = [f'"{name}"' for name in names]
    more = len(quoted) - _NAMES_SHOWN
    return ", ".join(quoted[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
