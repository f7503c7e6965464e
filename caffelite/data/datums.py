"""Datum, the message in which a database holds one image and its label."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from google.protobuf.message import DecodeError

from caffelite._kernels.raw_datum import raw_image
from caffelite.core.storage import Array, Shape
from caffelite.data.backend import Value, key_text
from caffelite.data.prefetch import decode_all
from caffelite.data.transform import Pixels, Samples, dimensions
from caffelite.errors import CaffeliteError, DataError
from caffelite.formats.images import decode_image, decode_planes
from caffelite.proto.caffe_pb2 import AnnotatedDatum, Datum


def record_name(source: str, key: bytes) -> str:
    return f'record "{key_text(key)}" of "{source}"'


def parse_datums(
    source: str, keys: list[bytes], values: Sequence[Value], color: bool | None = None
) -> tuple[Samples, list[int | None]]:
    """The images and any labels of a database's records. `color` applies to encoded images."""
    samples = Samples([], [], lambda index: record_name(source, keys[index]))
    labels: list[int | None] = []
    encoded: list[int] = []
    for index, value in enumerate(values):
        pixels, shape, label = raw_image(value) or _parse(bytes(value), samples.name, index)
        if not shape:
            encoded.append(index)
        samples.pixels.append(pixels)
        samples.shapes.append(shape)
        labels.append(label)
    if encoded:
        _decode_in_place(samples, encoded, color)
    return samples, labels


def _parse(
    value: bytes, name: Callable[[int], str], index: int
) -> tuple[Pixels, Shape, int | None]:
    """Pixels, shape and label. An encoded image has no shape yet."""
    datum = parse_datum(value, name(index))
    if datum.encoded:
        return datum.data, (), label_of(datum)
    shape = datum.channels, datum.height, datum.width
    return _pixels(datum, name(index)), shape, label_of(datum)


def parse_datum(value: bytes, name: str) -> Datum:
    try:
        datum = Datum.FromString(value)
    except DecodeError as error:
        raise DataError(f"{name} {_why_no_datum(value)}") from error
    if not (datum.encoded or datum.channels):
        with suppress(DecodeError):
            if AnnotatedDatum.FromString(value).HasField("datum"):
                raise DataError(f"{name} is an AnnotatedDatum; read it with an AnnotatedData layer")
    return datum


def label_of(datum: Datum) -> int | None:
    return datum.label if datum.HasField("label") else None


def picture_of(datum: Datum, color: bool | None, name: str) -> Array:
    """Height x width x channels. `color` applies to an encoded image."""
    if not datum.encoded:
        shape = datum.channels, datum.height, datum.width
        return sample_array(_pixels(datum, name), shape).transpose(1, 2, 0)
    with faults_of(name):
        return decode_image(datum.data, color, name)


@contextmanager
def faults_of(name: str) -> Iterator[None]:
    """Put a record's name before an error about it."""
    try:
        yield
    except CaffeliteError as error:
        raise type(error)(f"{name}: {error}") from error


def _why_no_datum(value: bytes) -> str:
    try:
        decode_image(value)
    except CaffeliteError:
        return f"is damaged, or is not a Datum ({len(value):,} bytes)"
    return "is a bare image file, not a Datum; make the database with convert_imageset -encoded"


def _pixels(datum: Datum, name: str) -> Pixels:
    shape = channels, height, width = datum.channels, datum.height, datum.width
    content: bytes = datum.data
    if min(shape) > 0 and len(content) == channels * height * width:
        return content
    if min(shape) < 1:
        raise DataError(f"{name} has the size {dimensions(shape)}; it is damaged, or not a Datum")
    if content or len(datum.float_data) != channels * height * width:
        held = f"{len(content)} bytes" if content else f"{len(datum.float_data)} floats"
        raise DataError(
            f"{name} is {dimensions(shape)}, which needs {channels * height * width} values, "
            f"but it holds {held}"
        )
    return np.array(datum.float_data, np.float32)


def _decode_in_place(samples: Samples, indices: list[int], color: bool | None) -> None:
    def decode(index: int) -> Array:
        with faults_of(name := samples.name(index)):
            return decode_planes(bytes(samples.pixels[index]), color, name)

    for index, image in zip(indices, decode_all(decode, indices), strict=True):
        samples.pixels[index], samples.shapes[index] = image, image.shape


def sample_array(pixels: Pixels, shape: Shape) -> Array:
    """One of `Samples` as an array of its shape."""
    return np.reshape(
        pixels if isinstance(pixels, np.ndarray) else np.frombuffer(pixels, np.uint8), shape
    )


def raw_datum(image: Array, label: int) -> Datum:
    """Of a uint8 image, channels first."""
    channels, height, width = image.shape
    return Datum(channels=channels, height=height, width=width, data=image.tobytes(), label=label)
