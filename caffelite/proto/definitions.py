"""Net, solver and layer definitions, from whatever form a user has them in."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from caffelite.errors import DefinitionError, FileError, LimitError, UsageError, located
from caffelite.formats import file_kinds
from caffelite.formats.files import StrPath, decode_text, read_bytes
from caffelite.limits import MAX_LAYERS, MAX_PROTOTXT_BYTES
from caffelite.proto.caffe_pb2 import LayerParameter, NetParameter, SolverParameter
from caffelite.proto.text import parse_text
from caffelite.proto.upgrade import upgrade_layer, upgrade_net, upgrade_solver

__all__ = ["Definition", "LoadedNet", "load_layer", "load_net", "load_solver"]


class MakesProto(Protocol):
    def to_proto(self) -> Message: ...


Definition: TypeAlias = StrPath | bytes | Message | MakesProto
"""A path, prototxt as str or bytes, a message of any pool or its bytes, or a NetSpec."""


class _Role(NamedTuple):
    what: str
    text_kind: file_kinds.Kind
    binary_kind: file_kinds.Kind | None


_ROLES = {
    "NetParameter": _Role("net definition", file_kinds.NET, file_kinds.CAFFEMODEL),
    "SolverParameter": _Role("solver definition", file_kinds.SOLVER, None),
    "LayerParameter": _Role("layer definition", file_kinds.NET, None),
}
_WRAPPED_LAYER = re.compile(r"\ufeff?(?:\s|#[^\n]*\n)*layers?\b")


@dataclass(frozen=True)
class LoadedNet:
    """A private, fully upgraded copy of a net definition, and where it came from."""

    param: NetParameter
    file: str | None
    _lines: list[int | None]
    lenient: bool = False

    def line_of(self, layer_index: int) -> int | None:
        """The line on which `param.layer[layer_index]` begins, if it came from text."""
        return self._lines[layer_index]


def load_net(source: Definition, *, lenient: bool = False) -> LoadedNet:
    """If `lenient`, fields that the schema lacks get a warning, not an error, as in OpenCV."""
    net, file = NetParameter(), _file_of(source)
    with located(file=file):
        lines = _fill(net, source, file, lenient)
        if (count := len(net.layer) + len(net.layers)) > MAX_LAYERS:
            raise LimitError(f"the net has {count:,} layers; the limit is {MAX_LAYERS:,}")
        origins = upgrade_net(net)
        for layer in net.layer:
            _check_required_fields(layer)
    own_lines = [lines[i] if lines and i is not None else None for i in origins]
    return LoadedNet(net, file, own_lines, lenient)


def load_solver(source: Definition) -> tuple[SolverParameter, str | None]:
    """A private, upgraded copy of a solver definition, and its file if it has one."""
    solver, file = SolverParameter(), _file_of(source)
    with located(file=file):
        _fill(solver, source, file)
        upgrade_solver(solver)
    return solver, file


def load_layer(source: str | Message) -> LayerParameter:
    """A private copy of one layer, from a message or from text with or without `layer { }`."""
    layer = LayerParameter()
    if isinstance(source, str) and _WRAPPED_LAYER.match(source):
        layers = load_net(source).param.layer
        if len(layers) != 1:
            raise DefinitionError(f"expected one layer, but the text has {len(layers)}")
        layer.CopyFrom(layers[0])
    else:
        _fill(layer, source, None)
        upgrade_layer(layer)
        _check_required_fields(layer)
    return layer


def parse_binary(data: bytes, message: Message, what: str) -> None:
    """Fill an empty message from its binary form, refusing what would be lost or misread."""
    kind = _ROLES[message.DESCRIPTOR.name].binary_kind
    if not data:
        raise FileError(file_kinds.mismatch(data, what))
    try:
        message.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise FileError(file_kinds.mismatch(data, what, kind or "")) from error
    size = len(message.SerializePartialToString())
    message.DiscardUnknownFields()
    if len(message.SerializePartialToString()) != size or _has_undecoded_text(message):
        if file_kinds.kind_of(data) not in (kind, None):
            raise FileError(file_kinds.mismatch(data, what))
        raise FileError(
            f"the {what} is damaged, or has fields that a fork of Caffe added, "
            "which can be read only from prototxt text"
        )


def _has_undecoded_text(message: Message) -> bool:
    """Proto2 does not check UTF-8; a string field that fails it reads as bytes."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            for item in [value] if isinstance(value, str | bytes | Message) else value:
                if isinstance(item, bytes) or (
                    isinstance(item, Message) and _has_undecoded_text(item)
                ):
                    return True
    return False


def _file_of(source: Definition) -> str | None:
    """The path that a source stands for. A string is text only if no file name looks like it."""
    if isinstance(source, os.PathLike):
        return os.fspath(source)
    if not isinstance(source, str) or "\n" in source.rstrip():
        return None
    has_syntax = ":" in source or "{" in source
    has_extension = re.search(r"\.[A-Za-z]\w*\Z", source[-100:])
    return source if not has_syntax or has_extension or os.path.exists(source) else None


def _fill(message: Message, source: object, file: str | None, lenient: bool = False) -> list[int]:
    """Fill an empty message. Returns the lines of its layers, if the source is text."""
    what = _ROLES[message.DESCRIPTOR.name].what
    if file is not None:
        return _fill_from_text(message, read_bytes(file, what, MAX_PROTOTXT_BYTES), file, lenient)
    if isinstance(source, str):
        return _fill_from_text(message, source.encode("utf-8", "surrogatepass"), None, lenient)
    if isinstance(source, bytes | bytearray | memoryview):
        if file_kinds.is_text(data := bytes(source)):
            return _fill_from_text(message, data, None, lenient)
        parse_binary(data, message, what)
    else:
        _copy(message, source.to_proto() if hasattr(source, "to_proto") else source)
    return []


def _fill_from_text(message: Message, data: bytes, file: str | None, lenient: bool) -> list[int]:
    what, expected, _ = _ROLES[message.DESCRIPTOR.name]
    if len(data) > MAX_PROTOTXT_BYTES:
        raise LimitError(f"the {what} is larger than the limit of {MAX_PROTOTXT_BYTES:,} bytes")
    if not data or data.isspace():
        raise FileError(file_kinds.mismatch(data, what))
    try:
        return parse_text(decode_text(data, what), message, lenient=lenient, origin=file)
    except DefinitionError as error:
        kind = file_kinds.kind_of(data)
        if kind in (expected, file_kinds.TEXT, file_kinds.EMPTY, None):
            raise
        cause = f" As a {what}, it fails on {error}" if kind is _other_prototxt(expected) else ""
        raise FileError(file_kinds.mismatch(data, what) + cause) from None


def _other_prototxt(kind: file_kinds.Kind) -> file_kinds.Kind:
    return file_kinds.SOLVER if kind is file_kinds.NET else file_kinds.NET


def _copy(message: Message, source: object) -> None:
    wanted = message.DESCRIPTOR.name
    if not isinstance(source, Message) or source.DESCRIPTOR.name != wanted:
        raise UsageError(
            f"a {_ROLES[wanted].what} must be a path, prototxt text or a {wanted}, "
            f"not {type(source).__name__}"
        )
    if source.DESCRIPTOR is message.DESCRIPTOR:
        # Not CopyFrom: in protobuf 4 it fails on a missing required field, which we report better.
        message.MergeFromString(source.SerializePartialToString())
    else:  # Another caffe_pb2 may be a fork's: its field names agree with ours, its numbers not.
        parse_text(text_format.MessageToString(source), message)


def _check_required_fields(layer: LayerParameter) -> None:
    if not layer.IsInitialized():
        missing = ", ".join(layer.FindInitializationErrors())  # type: ignore[attr-defined]
        raise DefinitionError(f'layer "{layer.name}" ({layer.type}): {missing} must be set')
