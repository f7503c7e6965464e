"""A layer's settings as OpenCV sees them: one list of names, whichever block each stands in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.proto.tokens import CLOSERS, Tokens


def flat_settings(param: LayerParameter) -> dict[str, list[str]]:
    """The values of each name in the `..._param` blocks, as text without quotes."""
    known = [str(value) for field, value in param.ListFields() if field.name.endswith("_param")]
    settings = defaultdict(list)
    for text in (*known, *(block.text for block in param.unknown_block)):
        for name, value in _scalars(Tokens(text)):
            settings[name].append(value)
    return dict(settings)


def block_texts(param: LayerParameter) -> dict[str, str]:
    """What stands inside each `..._param` block, whether or not the schema knows the block."""
    known = [(field.name, value) for field, value in param.ListFields()]
    texts: dict[str, str] = {}
    for name, value in (*known, *((block.name, block.text) for block in param.unknown_block)):
        if name.endswith("_param"):
            texts[name] = f"{texts.get(name, '')}\n{value}".strip()
    return texts


def unknown_settings(param: LayerParameter) -> set[str]:
    """The names among those that the schema has no place for."""
    return {name for block in param.unknown_block for name, _ in _scalars(Tokens(block.text))}


def _scalars(tokens: Tokens) -> Iterator[tuple[str, str]]:
    while (name := tokens.next()).lastgroup != "end":
        if name.lastgroup == "word" and (value := tokens.value())[0] not in CLOSERS:
            text = tokens.text[value.start() : tokens.skip_value(value).end()]
            yield from ((name[0], item) for item in _items(Tokens(text)))


def _items(tokens: Tokens) -> Iterator[str]:
    while (token := tokens.next()).lastgroup != "end":
        if token.lastgroup == "string":
            yield token[0][1:-1]
        elif token.lastgroup == "word":
            yield f"-{tokens.next()[0]}" if token[0] == "-" else token[0]
