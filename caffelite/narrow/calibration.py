"""What int8 needs to know of a net's values, and the file that holds it."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffelite.core.storage import Array
from caffelite.errors import FileError, located
from caffelite.formats.files import StrPath, atomic_write, read_text, wrong_file
from caffelite.narrow.encoding import Range

_FORMAT, _VERSION = "caffelite calibration", 1
_WHAT = "calibration file"
_MOST_BYTES = 1 << 28
_LARGEST = float(np.finfo(np.float32).max)


class LayerRecord(NamedTuple):
    """A layer with parameters, as it was calibrated."""

    name: str
    net: str  # A digest of the layer and of all that leads to it.
    weights: str  # A digest of its parameters.
    float32: bool = False  # It does too much harm in int8.


class Contents(NamedTuple):
    layers: Sequence[LayerRecord]
    ranges: Mapping[str, Range]  # By the names that `Lineage` gives to values.
    file: str | None = None


class Calibration:
    """The ranges of a net's blobs, and the layers that are to stay in float32.

    `Net.calibrate` makes one, and `Net.set_precision` takes it. It fits any batch size, image size
    and CPU, but only the weights that it was made with.
    """

    def __init__(self, _contents: Contents, /) -> None:
        self._contents = _contents

    def __repr__(self) -> str:
        blobs = len(self._contents.ranges)
        return f"<Calibration of {blobs} blobs; in float32: {self.float32_layers}>"

    @property
    def float32_layers(self) -> list[str]:
        """The layers that cause too much of the error in int8, for the time that it saves."""
        return [layer.name for layer in self._contents.layers if layer.float32]

    def save(self, path: StrPath) -> None:
        """Write JSON, with a line for each layer and each blob."""
        import json

        layers = ",\n".join(f"  {json.dumps(layer._asdict())}" for layer in self._contents.layers)
        blobs = ",\n".join(
            f"  {json.dumps(name)}: {json.dumps(_plain(found), separators=(',', ':'))}"
            for name, found in self._contents.ranges.items()
        )
        text = (
            f'{{\n "format": "{_FORMAT}",\n "version": {_VERSION},\n'
            f' "layers": [\n{layers}\n ],\n "blobs": {{\n{blobs}\n }}\n}}\n'
        )
        with atomic_write(path) as temporary:
            temporary.write_bytes(text.encode("ascii"))

    @classmethod
    def load(cls, path: StrPath) -> Calibration:
        """Read what `save` wrote, in this release or an earlier one."""
        import json

        text = read_text(path, _WHAT, _MOST_BYTES)
        if _FORMAT not in text:
            raise wrong_file(path, _WHAT)
        with located(file=os.fspath(path)):
            try:
                return cls(Contents(*_parse(json.loads(text)), os.fspath(path)))
            except KeyError as error:
                raise FileError(f"the {_WHAT} is damaged: it lacks a field {error}") from None
            except (
                ArithmeticError,
                AttributeError,
                RecursionError,
                TypeError,
                ValueError,
            ) as error:
                raise FileError(f"the {_WHAT} is cut short or damaged: {error}") from None


def contents(calibration: Calibration) -> Contents:
    """A function, so that they stay out of the public API."""
    return calibration._contents


def to_three_digits(values: Array) -> Array:
    """Exactly the numbers that a short text will give back."""
    return np.array([float(f"{value:.3g}") for value in np.ravel(values)])


def _plain(found: Range) -> dict[str, Any]:
    return {
        name: values[0].item() if (values == values[0]).all() else values.tolist()
        for name, values in found._asdict().items()
    }


def _parse(document: Any) -> tuple[list[LayerRecord], dict[str, Range]]:
    version = document["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its version must be a whole number from 1 up, not {version!r}")
    if version > _VERSION:
        raise FileError(
            f"the {_WHAT} has format {version}, but this release reads only up to {_VERSION}. "
            "Upgrade caffelite, or calibrate again."
        )
    if not (isinstance(document["layers"], list) and isinstance(document["blobs"], dict)):
        raise ValueError('"layers" must be a list, and "blobs" an object')
    layers = [
        LayerRecord(*(each[key] for key in LayerRecord._fields)) for each in document["layers"]
    ]
    for layer in layers:
        if [type(field) for field in layer] != [str, str, str, bool]:
            raise ValueError(f'layer "{layer.name}" needs three texts, and true or false')
    return layers, {name: _range(name, each) for name, each in document["blobs"].items()}


def _range(name: str, fields: Mapping[str, Any]) -> Range:
    try:
        found = Range(*(np.array(fields[key], np.float64, ndmin=1) for key in Range._fields))
    except (KeyError, OverflowError, TypeError, ValueError):
        raise ValueError(f'blob "{name}" needs numbers for "low", "high" and "mean"') from None
    sizes = {field.size for field in found} - {1}
    if len(sizes) > 1 or any(field.ndim > 1 or not field.size for field in found):
        raise ValueError(f'the lists of blob "{name}" differ in length')
    largest = max(math.inf if np.isnan(each).any() else np.abs(each).max() for each in found)
    if largest > _LARGEST or found.low.max() > 0 or found.high.min() < 0:
        raise ValueError(f'blob "{name}" needs finite numbers, with low <= 0 <= high')
    return found
