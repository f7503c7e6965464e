"""Checks a layer's settings against those that its class reads. The schema accepts many more."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from google.protobuf.message import Message

from caffelite.errors import DefinitionError
from caffelite.proto.caffe_pb2 import FillerParameter, LayerParameter

_FIRST_FORK_FIELD = 10000
_BLOCKS = {  # Each with the type that it is named after, in lower case.
    field.name: field.name.removesuffix("_param").replace("_", "")
    for field in LayerParameter.DESCRIPTOR.fields
    if field.name.endswith("_param")
}


class UnbuiltError(DefinitionError):
    """A fork's layer type or setting is known, but caffelite does not implement it."""


@functools.lru_cache(maxsize=256)
def blocks_read_by(layer_type: str, declared: tuple[str, ...]) -> tuple[str, ...]:
    """The block that is named after the type, and those among its class's `reads_settings`."""
    own = layer_type.lower()
    return tuple(block for block, owner in _BLOCKS.items() if owner == own or block in declared)


def refuse_unapplied_fork_fields(
    param: LayerParameter, declared: Collection[str], refused: Mapping[str, str]
) -> None:
    """To go on without what the fork does would give other results unnoticed."""
    read = blocks_read_by(param.type, tuple(declared))
    for block, settings in _filled_blocks(param):
        for field, value in settings.ListFields():
            name = f"{block}.{field.name}"
            unapplied = block in read and field.number >= _FIRST_FORK_FIELD and name not in declared
            if (unapplied or block in refused) and not _is_default(field, value):
                advice = refused.get(name) or "Remove it, or do that work in a Python layer."
                raise UnbuiltError(
                    f"{name} comes from a fork of Caffe, and this layer does not apply it. {advice}"
                )


def _is_default(field: Any, value: object) -> bool:
    """A list or a block that is there at all is not the default."""
    return isinstance(value, int | float | str) and value == field.default_value


def idle_settings(param: LayerParameter, declared: Collection[str]) -> Iterator[str]:
    """A sentence for each setting that Caffe, or the fork, would ignore in silence."""
    read = blocks_read_by(param.type, tuple(declared))
    for block, settings in _filled_blocks(param):
        if block in read:
            yield from _untyped_fillers(settings)
        else:
            others = f", which reads {' and '.join(read)}" if read else ""
            yield f"{block} has no effect on this type of layer{others}."
    if param.loss_param.class_weighting and not param.loss_param.weight_by_label_freqs:
        yield "class_weighting has no effect without weight_by_label_freqs: true."


def _untyped_fillers(settings: Message) -> Iterator[str]:
    for field, value in settings.ListFields():
        if field.message_type is FillerParameter.DESCRIPTOR:
            for filler in [value] if isinstance(value, Message) else value:
                given = [each.name for each, _ in filler.ListFields() if each.name != "value"]
                if given and not filler.HasField("type"):
                    yield f"{field.name} has no type, so it is constant and ignores {given[0]}."


def _filled_blocks(param: LayerParameter) -> Iterator[tuple[str, Message]]:
    for field, value in param.ListFields():
        if field.name.endswith("_param") and value.ListFields():
            yield field.name, value
