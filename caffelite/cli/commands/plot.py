"""Draw the loss, accuracy and learning-rate curves of training logs, caffelite's or Caffe's.

Keep a log with `caffelite train ... 2> train.log`. Several logs are drawn on the same axes.
"""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from caffelite.cli.commands._training_log import LOSS, RATE, SCORE, read_curves
from caffelite.cli.flags import Parser
from caffelite.errors import FileError, UsageError, import_extra, located
from caffelite.formats.files import atomic_write, read_text
from caffelite.logs import logger, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMATS = ("png", "svg", "pdf")
_PLAIN_TEXT = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}

Lines = list[tuple[str, dict[int, float]]]


def add_arguments(parser: Parser) -> None:
    parser.add_argument("logs", nargs="+", metavar="LOG")
    parser.add_argument(
        "--output", metavar="FILE", help="a .png, .svg or .pdf (default: the first log + .png)"
    )


def run(args: Namespace) -> None:
    output = args.output or f"{args.logs[0]}.png"
    file_format = Path(output).suffix[1:].lower()
    if file_format not in _FORMATS:
        raise UsageError(f'-output must end in .{", .".join(_FORMATS)}; "{output}" does not')
    panels = _panels(args.logs)
    matplotlib = import_extra("matplotlib", "plot", "caffelite plot")
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_PLAIN_TEXT), atomic_write(output) as temporary:
        figure = Figure(figsize=(8, 3 * len(panels)), layout="constrained")
        column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (kind, lines) in zip(column, panels.items(), strict=True):
            _draw(axes, kind, lines)
        column[-1].set_xlabel("iteration")
        figure.savefig(temporary, format=file_format, dpi=120)
    logger.info("Wrote %s", output)


def _panels(logs: list[str]) -> dict[str, Lines]:
    panels: dict[str, Lines] = defaultdict(list)
    for log in logs:
        curves = read_curves(read_text(log, "training log").split("\n"))
        if not curves:
            with located(file=log):
                raise FileError(
                    'it has no lines such as "Iteration 100, loss = 0.5". The log is written to '
                    "stderr, and needs display or test_interval in the solver."
                )
        for (kind, label), points in curves.items():
            panels[kind].append((f"{log}: {label}" if len(logs) > 1 else label, points))
    return {kind: panels[kind] for kind in (LOSS, SCORE, RATE) if kind in panels}


def _draw(axes: Axes, kind: str, lines: Lines) -> None:
    for _, points in lines:
        axes.plot(list(points), list(points.values()), marker="." if len(points) < 50 else "")
    axes.set_ylabel(kind)
    axes.grid(alpha=0.3)
    # Labels are set afterwards, since a legend would leave out any that begin with "_".
    legend = axes.legend(axes.get_lines(), ["curve"] * len(lines))
    for text, (label, _) in zip(legend.get_texts(), lines, strict=True):
        text.set_text(printable(label))
