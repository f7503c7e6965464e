"""Reads the curves out of a training log, caffelite's or Caffe's."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

LOSS, SCORE, RATE = "loss", "score", "learning rate"

_NUMBER = r"([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf))"
_ITERATION = re.compile(
    r"Iteration (\d{1,10})(?: \([^()]*\))?, "
    rf"(?:(loss|lr) = {_NUMBER}|Testing net(?: \(#(\d+)\))?)"
)
_OUTPUT = re.compile(rf"(Train|Test) net output #\d+: (.*?) = {_NUMBER}( \(\* \S+ = \S+ loss\))?$")
_PREFIX = re.compile(r"[IWEF]\d{4,8} [\d:.]+ +\d+ \S+\] +")


class Curve(NamedTuple):
    kind: str
    label: str


class _Point(NamedTuple):
    curve: Curve
    iteration: int
    value: float


def read_curves(lines: Iterable[str]) -> dict[Curve, dict[int, float]]:
    """Values by iteration. Where a resumed run repeats an iteration, its value counts."""
    curves: dict[Curve, dict[int, float]] = defaultdict(dict)
    for report in _reports(lines):
        # An output of several elements has a line for each, and makes no one curve.
        counts = Counter(point.curve for point in report)
        for curve, iteration, value in report:
            if counts[curve] == 1:
                curves[curve][iteration] = value
    return {curve: dict(sorted(points.items())) for curve, points in curves.items()}


def _reports(lines: Iterable[str]) -> Iterator[list[_Point]]:
    """The points from each "Iteration" line to the next."""
    iteration, test_name = 0, "test"
    report: list[_Point] = []
    for line in lines:
        prefix = _PREFIX.search(line)
        message = line[prefix.end() if prefix else 0 :].strip()
        if match := _ITERATION.match(message):
            yield report
            iteration, report = int(match[1]), []
            test_name = "test" if match[4] in (None, "0") else f"test #{match[4]}"
            if match[2]:
                curve = Curve(LOSS, "train loss") if match[2] == "loss" else Curve(RATE, "rate")
                report.append(_Point(curve, iteration, float(match[3])))
        elif (match := _OUTPUT.match(message)) and not (match[1] == "Train" and match[4]):
            label = f"{test_name if match[1] == 'Test' else 'train'} {match[2]}"
            curve = Curve(LOSS if match[4] else SCORE, label)
            report.append(_Point(curve, iteration, float(match[3])))
    yield report
