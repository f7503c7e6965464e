"""Prototxt to messages.

Protobuf's `text_format` builds the message. A walk over the text comes first, to do what it does
not: enforce limits, note the line of each layer, keep parameter blocks that have unknown names,
respell what only the C++ parser accepts, and explain the mistakes that people really make.
"""

from __future__ import annotations

import re
import unicodedata
from typing import Any, NoReturn, TypeAlias

from google.protobuf import text_format
from google.protobuf.message import Message

from caffelite.errors import DefinitionError, LimitError, suggestion
from caffelite.limits import MAX_LAYERS, MAX_PROTOTXT_NESTING
from caffelite.proto.caffe_pb2 import UnknownBlock

__all__ = ["parse_text", "suggestion"]

_Token: TypeAlias = re.Match[str]
_Descriptor: TypeAlias = Any  # Each implementation of protobuf has descriptor classes of its own.

_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
      | (?P<word>[A-Za-z0-9_.+-]+)
      | (?P<string>"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*')
      | (?P<mark>[:{}<>\[\]])
      | (?P<stray>[^\s,;])
      | (?P<end>\Z)""",
    re.VERBOSE,
)
_CLOSERS = {"{": "}", "<": ">"}
_ESCAPE = re.compile(r"""\\(?:[abfnrtv\\'"0-7]|x[0-9a-fA-F]|u[0-9a-fA-F]{4}|U000|(.))""")
_PADDED_DIGIT = re.compile(r"0[xX]?0*([0-7])")
_UNDECODED_BYTE = re.compile("[\ud800-\udfff]")
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
_LAYER_MESSAGES = ("LayerParameter", "V1LayerParameter")


def parse_text(text: str, message: Message) -> list[int]:
    """Fill an empty message from prototxt. Returns the line on which each layer begins."""
    walk = _Walk(text)
    try:
        walk.block(message.DESCRIPTOR)
        text_format.Parse(walk.edited_text(), message)
    except _UnknownField as error:
        raise DefinitionError(str(error)) from None
    except text_format.ParseError as error:
        # Its message repeats the position and the whole line, which may be the whole file.
        cause = re.sub(r"\A\d+:\d+ : ('.*': )?", "", str(error))
        raise DefinitionError(f"line {error.GetLine()}: {_shortened(cause, 200)}") from None
    return walk.layer_lines


def _shortened(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def _shown(token: _Token) -> str:
    return _shortened(token[0]) or "the end of the text (is it cut short?)"


class _UnknownField(Exception):
    """A typo, or a fork's addition; only whoever builds the layer can tell."""


class _Walk:
    """Follows the text and the schema together. Checking the values is left to `text_format`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.layer_lines: list[int] = []
        self._edits: list[tuple[int, int, str]] = []
        self._counted, self._line = 0, 1
        self._go_to(0)

    def _go_to(self, position: int) -> None:
        tokens = _TOKEN.finditer(self.text, position)
        self._tokens = (token for token in tokens if token.lastgroup != "comment")

    def edited_text(self) -> str:
        pieces, position = [], 0
        for start, end, replacement in self._edits:
            newlines = "\n" * self.text.count("\n", start, end)  # Later lines keep their numbers.
            pieces += [self.text[position:start], replacement, newlines]
            position = end
        return "".join([*pieces, self.text[position:]])

    def block(self, message: _Descriptor, opener: _Token | None = None) -> None:
        """Walk the fields up to the bracket that matches `opener`, or to the end of the text."""
        closer = _CLOSERS[opener[0]] if opener else ""
        while (token := self._next())[0] != closer:
            if token.lastgroup == "word":
                self._field(message, token)
            elif token.lastgroup == "string":  # Adjacent strings are joined.
                self._string(token)
            elif token.lastgroup == "end" and opener:
                self._fail_unclosed(opener)
            elif token[0] in "}>" and not opener:
                self._fail(token, f"this {token[0]} closes nothing")
            else:
                self._fail(token, f"expected a field name, but found {_shown(token)}")

    def _field(self, message: _Descriptor, name: _Token) -> None:
        token = self._next()
        if token[0] == ":":
            token = self._next()
        if token[0] in _CLOSERS and message.name in _LAYER_MESSAGES and name[0].endswith("_param"):
            self._parameter_block(message, name, token)
        else:
            self._values(message, name, token)

    def _parameter_block(self, layer: _Descriptor, name: _Token, opener: _Token) -> None:
        edit_count = len(self._edits)
        try:
            self._values(layer, name, opener)
        except _UnknownField as error:
            del self._edits[edit_count:]
            self._go_to(opener.end())
            self._keep_block(name, opener, problem=str(error))

    def _values(self, message: _Descriptor, name: _Token, token: _Token) -> None:
        field = message.fields_by_name.get(name[0])
        if field is None:
            self._unknown_field(message, name, token)
        elif token[0] == "[":
            while (token := self._next())[0] != "]":
                self._value(field, token)
        else:
            self._value(field, token)

    def _value(self, field: _Descriptor, token: _Token) -> None:
        if field.message_type:
            if token[0] not in _CLOSERS:
                self._fail_value(field, token, "a block in { }")
            if field.message_type.name in _LAYER_MESSAGES:
                self._note_layer(token)
            self.block(field.message_type, token)
        elif field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            if token.lastgroup != "string":
                self._fail_value(field, token, "text in quotes")
            self._string(token)
        elif field.enum_type:
            self._enum(field, token)
        elif token.lastgroup != "word":
            self._fail_value(field, token, "a number, true or false, without quotes")
        else:
            self._number(token)

    def _note_layer(self, token: _Token) -> None:
        self.layer_lines.append(self._line_of(token))
        if len(self.layer_lines) > MAX_LAYERS:
            raise LimitError(f"line {self._line_of(token)}: more than {MAX_LAYERS:,} layers")

    def _string(self, token: _Token) -> None:
        if _UNDECODED_BYTE.search(token[0]):
            self._fail(token, "this string is not UTF-8. Save the file as UTF-8.")
        if "\\" not in token[0]:
            return
        for escape in _ESCAPE.finditer(self.text, *token.span()):
            if escape[1] == "?":
                self._edits.append((*escape.span(), "?"))
            elif escape[1]:
                self._fail(token, f"{escape[0]} is no escape sequence. In a path, write / or \\\\.")

    def _enum(self, field: _Descriptor, token: _Token) -> None:
        names = field.enum_type.values_by_name
        if token[0] in names:
            return
        if token[0][:1].isdigit():
            self._number(token)
            return
        if field.enum_type.name == "LayerType" and token.lastgroup == "string":
            self._fail(token, f"type: {_shown(token)} belongs in layer {{ }}, not in layers {{ }}")
        advice = suggestion(token[0].strip("\"'"), names).replace('"', "")
        choices = ", ".join(names) if len(names) <= 8 else "Caffe's layer types of 2014"
        self._fail(token, f"{field.name} takes one of {choices}, not {_shown(token)}.{advice}")

    def _number(self, token: _Token) -> None:
        """Caffe allows blanks after a minus sign, 1.5F, and 0x1 or 01 for a flag or constant."""
        last = self._next() if token[0] == "-" else token
        spelling = token[0] if last is token else f"-{last[0]}"
        if padded := _PADDED_DIGIT.fullmatch(spelling):
            spelling = padded[1]
        elif spelling.endswith("F") and spelling != "F":
            spelling = spelling.lower()
        if spelling != token[0]:
            self._edits.append((token.start(), last.end(), spelling))

    def _unknown_field(self, message: _Descriptor, name: _Token, first: _Token) -> None:
        if first[0] in _CLOSERS and name[0] in ("layer", "layers") and self.layer_lines:
            self._fail(name, f"the layer that begins on line {self.layer_lines[-1]} lacks a }}")
        elif not name[0][0].isalpha():
            self._fail(name, f"expected a field name, but found {_shown(name)}")
        else:
            advice = suggestion(name[0], message.fields_by_name) or _homes(message, name[0])
            cause = f'{message.name} has no field "{_shown(name)}".{advice}'
            raise _UnknownField(f"line {self._line_of(name)}: {cause}")

    def _keep_block(self, name: _Token, opener: _Token, problem: str) -> None:
        closer = self._skip_block(opener, depth=1)
        inside = _UNDECODED_BYTE.sub("?", self.text[opener.end() : closer.start()]).strip()
        block = UnknownBlock(name=name[0], text=inside, problem=problem)
        fields = text_format.MessageToString(block, as_one_line=True)
        self._edits.append((name.start(), closer.end(), f"unknown_block {{ {fields} }}"))

    def _skip_block(self, opener: _Token, depth: int) -> _Token:
        """Nesting needs a limit only here: no message of the schema can contain itself."""
        if depth > MAX_PROTOTXT_NESTING:
            raise LimitError(
                f"line {self._line_of(opener)}: blocks nest more than {MAX_PROTOTXT_NESTING} deep"
            )
        while (token := self._next())[0] != _CLOSERS[opener[0]]:
            if token[0] in _CLOSERS:
                self._skip_block(token, depth + 1)
            elif token.lastgroup == "end":
                self._fail_unclosed(opener)
        return token

    def _next(self) -> _Token:
        token = next(self._tokens, None) or _TOKEN.match(self.text, len(self.text))
        assert token is not None  # The pattern matches the end of any text.
        if token.lastgroup == "stray":
            self._fail(token, _stray_cause(token[0]))
        return token

    def _line_of(self, token: _Token) -> int:
        """Counts on from the last token asked about, so that the whole walk stays linear."""
        if token.start() < self._counted:
            self._counted, self._line = 0, 1
        self._line += self.text.count("\n", self._counted, token.start())
        self._counted = token.start()
        return self._line

    def _fail(self, token: _Token, cause: str) -> NoReturn:
        raise DefinitionError(f"line {self._line_of(token)}: {cause}")

    def _fail_value(self, field: _Descriptor, token: _Token, expected: str) -> NoReturn:
        self._fail(token, f"{field.name} takes {expected}, but found {_shown(token)}")

    def _fail_unclosed(self, opener: _Token) -> NoReturn:
        self._fail(opener, f"this {opener[0]} is never closed. Is the text cut short?")


def _homes(message: _Descriptor, name: str) -> str:
    """Name the blocks, one level down, in which a misplaced field would be right."""
    homes = [
        field.name
        for field in message.fields
        if field.message_type and name in field.message_type.fields_by_name
    ]
    return f" It belongs inside a block such as {', '.join(homes[:4])}." if homes else ""


def _stray_cause(character: str) -> str:
    if character in "\"'":
        return f"the string that begins with {character} does not end on this line"
    if character in _CURLY_QUOTES:
        return f'{character} is a typographic (curly) quote. Use straight quotes: ".'
    if character == "/":
        return "unexpected /. Comments begin with #, and paths go in quotes."
    if _UNDECODED_BYTE.match(character):
        return "a byte here is not UTF-8. Save the file as UTF-8."
    name = unicodedata.name(character, "control character").lower()
    return f"unexpected character {character!r} ({name})"
