"""List files: a path on each line, with or without labels after it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from caffelite import system
from caffelite.errors import CaffeliteError, DataError, FileError, located
from caffelite.formats.files import read_text
from caffelite.logs import logger

NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_WRONG_SEPARATOR = "a space or a tab must come before a label, not a comma or a semicolon"


class Line(NamedTuple):
    number: int
    text: str  # Without blanks around it.

    def fault(self, problem: str) -> DataError:
        shown = self.text if len(self.text) <= 120 else f"{self.text[:60]}...{self.text[-57:]}"
        return DataError(f'line {self.number} ("{shown}"): {problem}')


def read_lines(path: str, what: str) -> Iterator[Line]:
    """The lines that are not blank, of which there must be some."""
    text = read_text(path, what)
    if not text.strip():
        with located(file=path):
            raise FileError(f"the {what} is empty")
    for number, line in enumerate(text.split("\n"), 1):
        if stripped := line.lstrip("\ufeff").strip():  # Joined lists keep their byte-order marks.
            yield Line(number, stripped)


@contextmanager
def listed_at(place: str) -> Iterator[None]:
    """Add to an error about a file where that file is listed."""
    try:
        yield
    except CaffeliteError as error:
        error.args = (f"{error.args[0].rstrip('.')} (listed on {place})",)
        raise


def _unquoted(text: str) -> str:
    """Spreadsheets put quotes around a cell, and Windows' "Copy as path" around a path."""
    return text[1:-1] if len(text) > 2 and text[0] == '"' == text[-1] else text


def listed_path(text: str) -> str:
    """The path with the very bytes that the list has, whatever the locale's encoding."""
    return system.path_from_bytes(_unquoted(text).encode(errors="surrogateescape"))


def read_path_list(path: str, what: str) -> list[tuple[Line, str]]:
    """The files of a list without labels. As in Caffe, one line may name several."""
    files: list[tuple[Line, str]] = []
    for line in read_lines(path, what):
        whole, words = listed_path(line.text), list(map(listed_path, line.text.split()))
        several = not os.path.exists(whole) and all(map(os.path.exists, words))
        files += [(line, name) for name in (words if several else [whole])]
    return files


@dataclass(frozen=True)
class ImageList:
    name: str
    paths: list[str]  # As written, without the root.
    labels: NDArray[np.float64]  # A row per image.
    line_numbers: list[int]

    def place(self, index: int) -> str:
        return f'line {self.line_numbers[index]} of "{self.name}"'


def read_image_list(name: str, root: str) -> ImageList:
    """Lines of a path and equally many numbers. `root` is put before each path as it stands."""
    lines = list(read_lines(name, "image list"))
    with located(file=name):
        numbers = [_trailing_numbers(line.text) for line in lines]
        count = _label_count(lines, numbers, root)
        paths = [_path(line, count) for line in lines]
        for line, path, found in zip(lines, paths, numbers, strict=True):
            if len(found) != count or path[-1] in ",;":
                _require_odd_path(line, root + path, len(found), count)
        labels = np.array([found[-count:] if count else [0] for found in numbers], np.float64)
        for index in np.flatnonzero((np.abs(labels) > np.finfo(np.float32).max).any(axis=1)):
            raise lines[index].fault("the label is too large")
    if count == 0:
        logger.warning('The image list "%s" has no labels; every image gets label 0', name)
    return ImageList(name, paths, labels, [line.number for line in lines])


def _require_odd_path(line: Line, path: str, numbers: int, label_count: int) -> None:
    """A path may end in a number, as "scan 12" does, or in a comma. Only the disk can tell."""
    if numbers < label_count or not os.path.isfile(path):
        counts = f"it has {numbers} label(s), but other lines have {label_count}"
        raise line.fault(_WRONG_SEPARATOR if numbers == label_count else counts)


def _trailing_numbers(text: str) -> list[float]:
    """The numbers that end a line. The first word is always part of the path."""
    numbers = []
    for word in map(_unquoted, text.split()[:0:-1]):
        if not NUMBER.fullmatch(word):
            break
        numbers.append(float(word))
    return numbers[::-1]


def _path(line: Line, label_count: int) -> str:
    return listed_path(line.text.rsplit(None, label_count)[0])


def _label_count(lines: list[Line], numbers: list[list[float]], root: str) -> int:
    """How many labels each line has, judged by a line with the commonest count of numbers."""
    found = list(map(len, numbers))
    if 0 in found:
        _require_unlabelled(lines, numbers, root)
        return 0
    usual = Counter(found).most_common(1)[0][0]
    line = lines[found.index(usual)]
    counts = [n for n in range(1, usual + 1) if os.path.isfile(root + _path(line, n))]
    if len(counts) > 1:
        first, second = (_path(line, n) for n in counts[:2])
        raise line.fault(f'both "{first}" and "{second}" exist; put the path in double quotes')
    return counts[0] if counts else usual


def _require_unlabelled(lines: list[Line], numbers: list[list[float]], root: str) -> None:
    """A line lacks a number. That is no mistake only in a list of bare paths."""
    bare = [line for line, found in zip(lines, numbers, strict=True) if not found]
    if len(bare) < len(lines) or not os.path.isfile(root + _path(bare[0], 0)):
        raise bare[0].fault(_why_no_label(bare[0], is_first=bare[0] is lines[0]))


def _why_no_label(line: Line, *, is_first: bool) -> str:
    *rest, last = line.text.split()
    if rest and re.fullmatch(r"[+-]?\d+,\d+", last):
        return f'the label "{last}" has a comma; write a decimal point, or a space between labels'
    if re.search(r"[,;]\"?[+-]?[\d.]+\"?$", last):
        return _WRONG_SEPARATOR
    advice = " If this line is a heading, remove it." if is_first else ""
    if rest:
        return f'the label "{last}" is not a number.{advice}'
    return f"it has no label. Write the image's path, a space and a number.{advice}"
