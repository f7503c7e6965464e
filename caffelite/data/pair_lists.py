"""List files with two paths on each line: an image, and the file that describes it."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from caffelite.data.lists import Line, listed_path, read_lines
from caffelite.errors import located

_WORD = re.compile(r'"[^"]+"(?!\S)|\S+')


class Pair(NamedTuple):
    image: str  # As written, without the root.
    other: str
    place: str  # Such as 'line 3 of "train.txt"'.


def read_pair_list(name: str, root: str, other: str, *, optional: bool = False) -> list[Pair]:
    """`other` says what the second file is, for messages. If `optional`, a line may lack it.

    `root` is put before each path as it stands. A path may hold spaces.
    """
    lines = list(read_lines(name, "image list"))
    with located(file=name):
        if _is_heading(lines[0], root):
            raise lines[0].fault("it names no file. If this line is a heading, remove it.")
        pairs = [_split(line, root, other, optional) for line in lines]
    return [
        Pair(*pair, f'line {line.number} of "{name}"')
        for line, pair in zip(lines, pairs, strict=True)
    ]


def _ways(text: str) -> list[tuple[str, str]]:
    """The text in two parts, cut after each word in turn."""
    return [
        (listed_path(text[: word.end()]), listed_path(text[word.end() :].lstrip()))
        for word in _WORD.finditer(text)
    ]


def _is_heading(line: Line, root: str) -> bool:
    paths = (path for way in _ways(line.text) for path in way)
    return not any(os.path.splitext(path)[1] or os.path.isfile(root + path) for path in paths)


def _split(line: Line, root: str, other: str, optional: bool) -> tuple[str, str]:
    ways = _ways(line.text)
    is_plain = len(ways) == 2 and not optional and line.text.split()[0][-1] not in ",;"
    if is_plain:
        return ways[0]
    # Only the disk can tell which space parts the paths.
    found = [way for way in ways[: None if optional else -1] if os.path.isfile(root + way[0])]
    if len(found) > 1:
        first, second = (way[0] for way in found[:2])
        raise line.fault(f'both "{first}" and "{second}" exist; put each path in double quotes')
    if found:
        if not optional:
            _refuse_third_column(line, root, found[0][1])
        return found[0]
    if re.search("[,;]", line.text):
        raise line.fault("a space or a tab must part the two paths, not a comma or a semicolon")
    if len(ways) > 2:
        raise line.fault(f"it must name an image and its {other}, but no such image exists")
    if not optional:
        raise line.fault(f"it names no {other}. Write the image's path, a space and that file's.")
    return ways[0]  # Reading the image will say that it is missing.


def _refuse_third_column(line: Line, root: str, rest: str) -> None:
    if os.path.isfile(root + rest):
        return
    for path, extra in _ways(rest)[:-1]:
        if os.path.isfile(root + path):
            raise line.fault(f'it must have only two paths; remove "{extra}"')
