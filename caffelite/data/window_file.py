"""R-CNN's window file: images, each with boxes that overlap an object more or less.

For each image it holds `# index`, the path, channels, height, width, the number of windows, and
then for each window: label, overlap, x1, y1, x2, y2.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from caffelite.data.lists import NUMBER, Line, listed_path, read_lines
from caffelite.errors import DataError, located

_LARGEST = 2**24  # Of coordinates, which are worked on in float32.


class LabelledBox(NamedTuple):
    path: str
    line_number: int
    label: int
    overlap: float
    box: tuple[int, int, int, int]  # x1, y1, x2, y2, all inside the window.


def read_window_file(name: str) -> tuple[int, list[LabelledBox]]:
    """The number of channels, and the windows of all images."""
    lines = read_lines(name, "window file")
    windows: list[LabelledBox] = []
    channels = 0
    with located(file=name):
        for heading in lines:
            if not heading.text.startswith("#"):
                raise heading.fault('expected "# index", which starts each image')
            path = listed_path(_next_line(lines, heading).text)
            channels, _, _, count = _whole_numbers(lines, heading, 4)
            if channels not in (1, 3):
                raise heading.fault(f"the image must have 1 or 3 channels, not {channels}")
            windows += [_window(_next_line(lines, heading), path) for _ in range(count)]
    return channels, windows


def _next_line(lines: Iterator[Line], heading: Line) -> Line:
    line = next(lines, None)
    if line is None:
        raise DataError(f"the file ends within the image that starts on line {heading.number}")
    return line


def _whole_numbers(lines: Iterator[Line], heading: Line, count: int) -> list[int]:
    """The next numbers, on one line or on several."""
    numbers: list[int] = []
    while len(numbers) < count:
        line = _next_line(lines, heading)
        words = line.text.split()
        if len(numbers) + len(words) > count or not all(map(_is_whole, words)):
            raise line.fault("expected channels, height, width and the number of windows")
        numbers += [int(float(word)) for word in words]
    return numbers


def _is_whole(word: str) -> bool:
    return bool(NUMBER.fullmatch(word)) and float(word).is_integer() and abs(float(word)) < _LARGEST


def _window(line: Line, path: str) -> LabelledBox:
    words = line.text.split()
    wholes = words[:1] + words[2:]
    if len(words) != 6 or not NUMBER.fullmatch(words[1]) or not all(map(_is_whole, wholes)):
        raise line.fault("expected label, overlap, x1, y1, x2, y2; all but overlap whole numbers")
    label, x1, y1, x2, y2 = (int(float(word)) for word in wholes)
    if x2 < x1 or y2 < y1:
        raise line.fault("the window ends before it starts")
    return LabelledBox(path, line.number, label, float(words[1]), (x1, y1, x2, y2))
