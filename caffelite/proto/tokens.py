"""Prototxt as a stream of tokens, with line numbers for messages and a list of edits to make."""

from __future__ import annotations

import re
import unicodedata
from typing import NoReturn, TypeAlias

from caffelite.errors import DefinitionError, LimitError
from caffelite.limits import MAX_PROTOTXT_NESTING

Token: TypeAlias = re.Match[str]

CLOSERS = {"{": "}", "<": ">"}
UNDECODED_BYTE = re.compile("[\ud800-\udfff]")

_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
      | (?P<word>[A-Za-z0-9_.+-]+)
      | (?P<string>"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*')
      | (?P<mark>[:{}<>\[\]])
      | (?P<stray>[^\s,;])
      | (?P<end>\Z)""",
    re.VERBOSE,
)
_SEPARATOR = re.compile(r"(?:\s*[,;])?")
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"


def shortened(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[:limit] + "..."


def shown(token: Token) -> str:
    return shortened(token[0]) or "the end of the text (is it cut short?)"


class Tokens:
    """Comments, commas and semicolons are left out."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.edits: list[tuple[int, int, str]] = []
        self._counted, self._line = 0, 1
        self.go_to(0)

    def go_to(self, position: int) -> None:
        tokens = _TOKEN.finditer(self.text, position)
        self._tokens = (token for token in tokens if token.lastgroup != "comment")

    def next(self) -> Token:
        token = next(self._tokens, None) or _TOKEN.match(self.text, len(self.text))
        assert token is not None  # The pattern matches the end of any text.
        if token.lastgroup == "stray":
            self.fail(token, _stray_cause(token[0]))
        return token

    def value(self) -> Token:
        """The first token of the value that follows a field's name."""
        token = self.next()
        return self.next() if token[0] == ":" else token

    def skip_value(self, first: Token, depth: int = 1) -> Token:
        """Pass a scalar, list or block without a schema. Returns its last token."""
        closer = "]" if first[0] == "[" else CLOSERS.get(first[0])
        if closer is None:
            if first.lastgroup not in ("word", "string"):
                self.fail(first, f"expected a value, but found {shown(first)}")
            return self.next() if first[0] == "-" else first
        # Nesting needs a limit only here: no message of the schema can contain itself.
        if depth > MAX_PROTOTXT_NESTING:
            raise LimitError(
                f"line {self.line_of(first)}: blocks nest more than {MAX_PROTOTXT_NESTING} deep"
            )
        while (token := self.next())[0] != closer:
            if token[0] in CLOSERS:
                self.skip_value(token, depth + 1)
            elif token.lastgroup == "end":
                self.fail_unclosed(first)
        return token

    def remove(self, first: Token, last: Token) -> None:
        """Take a field out of the text, with any comma or semicolon after it."""
        separator = _SEPARATOR.match(self.text, last.end())
        assert separator is not None  # It may be empty.
        self.edits.append((first.start(), separator.end(), " "))

    def edited_text(self) -> str:
        pieces, position = [], 0
        for start, end, replacement in sorted(self.edits):
            newlines = "\n" * self.text.count("\n", start, end)  # Later lines keep their numbers.
            pieces += [self.text[position:start], replacement, newlines]
            position = end
        return "".join([*pieces, self.text[position:]])

    def line_of(self, token: Token) -> int:
        """Counts from the last token asked about, so that a whole walk stays linear."""
        position = token.start()
        self._line += self.text.count("\n", self._counted, position)
        self._line -= self.text.count("\n", position, self._counted)
        self._counted = position
        return self._line

    def fail(self, token: Token, cause: str) -> NoReturn:
        raise DefinitionError(f"line {self.line_of(token)}: {cause}")

    def fail_unclosed(self, opener: Token) -> NoReturn:
        self.fail(opener, f"this {opener[0]} is never closed. Is the text cut short?")


def _stray_cause(character: str) -> str:
    if character in "\"'":
        return f"the string that begins with {character} does not end on this line"
    if character in _CURLY_QUOTES:
        return f'{character} is a typographic (curly) quote. Use straight quotes: ".'
    if character == "/":
        return "unexpected /. Comments begin with #, and paths go in quotes."
    if UNDECODED_BYTE.match(character):
        return "a byte here is not UTF-8. Save the file as UTF-8."
    name = unicodedata.name(character, "control character").lower()
    return f"unexpected character {character!r} ({name})"
