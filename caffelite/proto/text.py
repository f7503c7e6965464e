"""Prototxt to messages.

Unless the text is plain, protobuf's `text_format` builds the message. A walk over the text comes
first, to do what it does not: enforce limits, note the line of each layer, keep parameter blocks
that have unknown names, respell what only the C++ parser or a fork accepts, and explain the
mistakes that people make.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from google.protobuf import text_format
from google.protobuf.message import Message

from caffelite.errors import DefinitionError, LimitError, suggestion
from caffelite.limits import MAX_LAYERS
from caffelite.logs import logger
from caffelite.proto import vendor_settings
from caffelite.proto.caffe_pb2 import UnknownBlock
from caffelite.proto.plain_text import FIRST_YIELDING_FIELD, LAYER_MESSAGES, parse_plain
from caffelite.proto.tokens import CLOSERS, UNDECODED_BYTE, Token, Tokens, shortened, shown

__all__ = ["parse_text", "suggestion"]

_Descriptor: TypeAlias = Any  # Each implementation of protobuf has descriptor classes of its own.

is_supplied: Callable[[str], bool] | None = None
"""Whether a program has a class of its own for a layer type. It may have its own meaning for the
names of vendors' settings and of fields from `FIRST_YIELDING_FIELD`, so those stay text."""

_ESCAPE = re.compile(r"""\\(?:[abfnrtv\\'"0-7]|x[0-9a-fA-F]|u[0-9a-fA-F]{4}|U000|(.))""")
_PATH_FIELD = re.compile(r"source|file|folder|directory|prefix|net$|weights")
# Protobuf itself writes these in a path: \\, quotes, and UTF-8 as a lead byte and what follows it.
_PATH_ESCAPE = re.compile(r"""\\(?:[\\'"]|3[0-7]{2}(?:\\2[0-7]{2})+|u[0-9a-fA-F]{4}|(.))""")
_PADDED_DIGIT = re.compile(r"0[xX]?0*([0-7])")
_POOLING_SIZES = ("kernel_size", "stride", "pad")


def parse_text(
    text: str, message: Message, *, lenient: bool = False, origin: str | None = None
) -> list[int]:
    """Fill an empty message from prototxt. Returns the line on which each layer begins.

    If `lenient`, an unknown field is no error, as in OpenCV. `origin` names the file in the log.
    """
    if (layer_lines := parse_plain(text, message)) is not None:
        return layer_lines
    tokens = Tokens(text)
    walk = _Walk(tokens, lenient, f"{origin}: " if origin else "")
    try:
        walk.block(message.DESCRIPTOR)
        text_format.Parse(tokens.edited_text(), message)
    except _UnknownField as error:
        raise DefinitionError(str(error)) from None
    except text_format.ParseError as error:
        # Its message repeats the position and the whole line, which may be the whole file.
        cause = re.sub(r"\A\d+:\d+ : ('.*': )?", "", str(error))
        raise DefinitionError(f"line {error.GetLine()}: {shortened(cause, 200)}") from None
    if walk.vendor_names:
        names = ", ".join(sorted(walk.vendor_names))
        logger.info("%sIgnoring settings that do not change the model: %s", walk.origin, names)
    return walk.layer_lines


class _UnknownField(Exception):
    """A typo, or a fork's addition; only whoever builds the layer can tell."""


class _Walk:
    """Follows the text and the schema together. Checking the values is left to `text_format`."""

    def __init__(self, tokens: Tokens, lenient: bool, origin: str) -> None:
        self.origin = origin
        self.layer_lines: list[int] = []
        self.vendor_names: set[str] = set()
        self._tokens, self._lenient = tokens, lenient
        # Of the layer being walked:
        self._is_supplied = False
        self._skipped: list[UnknownBlock] | None = None

    def block(self, message: _Descriptor, opener: Token | None = None) -> None:
        """Walk the fields up to the bracket that matches `opener`, or to the end of the text."""
        tokens, closer = self._tokens, CLOSERS[opener[0]] if opener else ""
        is_layer = message.name in LAYER_MESSAGES
        if is_layer:
            self._begin_layer(opener)
        fields: list[tuple[Token, Token]] = []
        while (token := tokens.next())[0] != closer:
            if token.lastgroup == "word":
                fields.append((token, first := tokens.value()))
                self._field(message, token, first)
            elif token.lastgroup == "string":  # Adjacent strings are joined.
                self._string(token)
            elif token.lastgroup == "end" and opener:
                tokens.fail_unclosed(opener)
            elif token[0] in "}>" and not opener:
                tokens.fail(token, f"this {token[0]} closes nothing")
            else:
                tokens.fail(token, f"expected a field name, but found {shown(token)}")
        if is_layer:
            self._end_layer(token)
        elif message.name == "PoolingParameter":
            self._respell_repeated_sizes(fields)

    # Layers

    def _begin_layer(self, opener: Token | None) -> None:
        self._skipped = []
        if opener:
            self.layer_lines.append(line := self._tokens.line_of(opener))
            if len(self.layer_lines) > MAX_LAYERS:
                raise LimitError(f"line {line}: more than {MAX_LAYERS:,} layers")
        if is_supplied:
            self._is_supplied = is_supplied(self._type_ahead())
            self._tokens.go_to(opener.end() if opener else 0)

    def _type_ahead(self) -> str:
        """The layer's type may stand after its blocks."""
        tokens = self._tokens
        with contextlib.suppress(DefinitionError):  # The walk will word it better.
            while (name := tokens.next()).lastgroup == "word":
                value = tokens.skip_value(tokens.value())
                if name[0] == "type":
                    return value[0][1:-1]
        return ""

    def _end_layer(self, closer: Token) -> None:
        if self._skipped:
            blocks = " ".join(map(_as_field, self._skipped))
            self._tokens.edits.append((closer.start(), closer.start(), f" {blocks} "))
        self._is_supplied, self._skipped = False, None

    def _parameter_block(self, layer: _Descriptor, name: Token, opener: Token) -> None:
        tokens, edit_count = self._tokens, len(self._tokens.edits)
        try:
            self._values(layer, name, opener)
        except _UnknownField as error:
            del tokens.edits[edit_count:]
            tokens.go_to(opener.end())
            closer = tokens.skip_value(opener)
            block = self._unknown_block(name, opener.end(), closer.start(), str(error))
            tokens.edits.append((name.start(), closer.end(), _as_field(block)))

    def _unknown_block(self, name: Token, start: int, end: int, problem: str) -> UnknownBlock:
        text = UNDECODED_BYTE.sub("?", self._tokens.text[start:end]).strip()
        block = UnknownBlock(name=name[0], text=text, problem=problem)
        if self._lenient:
            block.may_be_skipped = True
        return block

    def _respell_repeated_sizes(self, fields: list[tuple[Token, Token]]) -> None:
        """The video forks repeat these, but programs rely on their being single numbers."""
        for size in _POOLING_SIZES:
            given = [(name, first) for name, first in fields if name[0] == size]
            if len(given) > 1 or any(first[0] == "[" for _, first in given):
                self._tokens.edits += [(*name.span(), f"{size}_3d") for name, _ in given]

    # Fields

    def _field(self, message: _Descriptor, name: Token, first: Token) -> None:
        if _is_parameter_block(message, name, first):
            self._parameter_block(message, name, first)
        else:
            self._values(message, name, first)

    def _values(self, message: _Descriptor, name: Token, token: Token) -> None:
        field = message.fields_by_name.get(name[0])
        if field and self._is_supplied and field.number >= FIRST_YIELDING_FIELD:
            field = field if name[0] == "fork" else None
        if field is None or (name[0] == "engine" and token[0] in vendor_settings.ENGINES):
            self._unknown_field(message, name, token)
        elif token[0] == "[":
            while (token := self._tokens.next())[0] != "]":
                self._value(field, token)
        else:
            self._value(field, token)

    def _unknown_field(self, message: _Descriptor, name: Token, first: Token) -> None:
        tokens, is_block = self._tokens, _is_parameter_block(message, name, first)
        if first[0] in CLOSERS and name[0] in ("layer", "layers") and self.layer_lines:
            tokens.fail(name, f"the layer that begins on line {self.layer_lines[-1]} lacks a }}")
        if not name[0][0].isalpha():
            tokens.fail(name, f"expected a field name, but found {shown(name)}")
        goes_to_class = self._is_supplied and (is_block or message.name not in LAYER_MESSAGES)
        if vendor_settings.is_vendor_setting(message.name, name[0]) and not goes_to_class:
            self.vendor_names.add(name[0])
            tokens.remove(name, tokens.skip_value(first))
            return
        advice = suggestion(name[0], message.fields_by_name) or _homes(message, name[0])
        problem = (
            f'line {tokens.line_of(name)}: {message.name} has no field "{shown(name)}".{advice}'
        )
        if is_block or goes_to_class or not self._lenient:
            raise _UnknownField(problem)
        tokens.remove(name, last := tokens.skip_value(first))
        if self._skipped is None:
            logger.warning("%s%s As in OpenCV, it is ignored.", self.origin, problem)
        else:
            self._skipped.append(self._unknown_block(name, name.start(), last.end(), problem))

    # Values

    def _value(self, field: _Descriptor, token: Token) -> None:
        if field.message_type:
            if token[0] not in CLOSERS:
                self._fail_value(field, token, "a block in { }")
            self.block(field.message_type, token)
        elif field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            if token.lastgroup != "string":
                self._fail_value(field, token, "text in quotes")
            self._string(token)
            self._check_path(field, token)
        elif field.enum_type:
            self._enum(field, token)
        elif token.lastgroup != "word":
            self._fail_value(field, token, "a number, true or false, without quotes")
        else:
            self._number(token)

    def _string(self, token: Token) -> None:
        tokens = self._tokens
        if UNDECODED_BYTE.search(token[0]):
            tokens.fail(token, "this string is not UTF-8. Save the file as UTF-8.")
        if "\\" not in token[0]:
            return
        for escape in _ESCAPE.finditer(tokens.text, *token.span()):
            if escape[1] == "?":
                tokens.edits.append((*escape.span(), "?"))
            elif escape[1]:
                tokens.fail(
                    token, f"{escape[0]} is no escape sequence. In a path, write / or \\\\."
                )

    def _check_path(self, field: _Descriptor, token: Token) -> None:
        """Only a warning: the path may be in a layer that is never built."""
        escapes = [escape[0] for escape in _PATH_ESCAPE.finditer(token[0]) if escape[1]]
        if escapes and _PATH_FIELD.search(field.name):
            logger.warning(
                "%sline %d: in %s: %s, the backslash of %s starts an escape sequence, which "
                "changes the path. Write / or \\\\ between folders.",
                *(self.origin, self._tokens.line_of(token), field.name),
                *(shortened(token[0], 200), escapes[0]),
            )

    def _enum(self, field: _Descriptor, token: Token) -> None:
        names, fail = field.enum_type.values_by_name, self._tokens.fail
        if token[0] in names:
            return
        if token[0][:1].isdigit():
            self._number(token)
            return
        if field.enum_type.name == "LayerType" and token.lastgroup == "string":
            fail(token, f"type: {shown(token)} belongs in layer {{ }}, not in layers {{ }}")
        advice = suggestion(token[0].strip("\"'"), names).replace('"', "")
        choices = ", ".join(names) if len(names) <= 8 else "Caffe's layer types of 2014"
        fail(token, f"{field.name} takes one of {choices}, not {shown(token)}.{advice}")

    def _number(self, token: Token) -> None:
        """Caffe allows blanks after a minus sign, 1.5F, and 0x1 or 01 for a flag or constant."""
        last = self._tokens.next() if token[0] == "-" else token
        spelling = token[0] if last is token else f"-{last[0]}"
        if padded := _PADDED_DIGIT.fullmatch(spelling):
            spelling = padded[1]
        elif spelling.endswith("F") and spelling != "F":
            spelling = spelling.lower()
        if spelling != token[0]:
            self._tokens.edits.append((token.start(), last.end(), spelling))

    def _fail_value(self, field: _Descriptor, token: Token, expected: str) -> NoReturn:
        self._tokens.fail(token, f"{field.name} takes {expected}, but found {shown(token)}")


def _is_parameter_block(message: _Descriptor, name: Token, first: Token) -> bool:
    return first[0] in CLOSERS and message.name in LAYER_MESSAGES and name[0].endswith("_param")


def _as_field(block: UnknownBlock) -> str:
    return f"unknown_block {{ {text_format.MessageToString(block, as_one_line=True)} }}"


def _homes(message: _Descriptor, name: str) -> str:
    """Name the blocks, one level down, in which a misplaced field would be right."""
    homes = [
        field.name
        for field in message.fields
        if field.message_type and name in field.message_type.fields_by_name
    ]
    return f" It belongs inside a block such as {', '.join(homes[:4])}." if homes else ""
