"""What the `engines` command prints: one device's tables, several side by side, or JSON."""

import dataclasses
import json
from typing import Any, NamedTuple

from cudnn_ctypes._dnn.engines import Engine, hidden_engines
from cudnn_ctypes._dnn.handle import version


class Survey(NamedTuple):
    """One device's engines for each pass."""

    device: str
    is_described: bool
    tables: dict[str, list[Engine]]


def as_json(problem: dict[str, Any], surveys: list[Survey]) -> str:
    devices = [
        {
            "device": survey.device,
            "described": survey.is_described,
            "hidden_engines": hidden_engines() if survey.is_described else {},
            "engines": {
                direction: [dataclasses.asdict(row) for row in rows]
                for direction, rows in survey.tables.items()
            },
        }
        for survey in surveys
    ]
    return json.dumps({"cudnn_version": version(), **problem, "devices": devices}, indent=2)


def as_text(problem: dict[str, Any], surveys: list[Survey]) -> str:
    titles = [f"a described {s.device}" if s.is_described else s.device for s in surveys]
    is_dry = all(survey.is_described for survey in surveys)
    lines = [
        f"cuDNN {version()}, for {', '.join(titles)}{'; nothing is run' * is_dry}",
        "{input} * {filter} -> {output}, {dtype}, {layout}".format_map(problem),
    ]
    table = _in_full if len(surveys) == 1 else _side_by_side
    for direction in surveys[0].tables:
        is_offered = any(survey.tables[direction] for survey in surveys)
        body = table(surveys, direction) if is_offered else ["  cuDNN offers no engine."]
        lines += ["", direction, *body]
    if any(survey.is_described for survey in surveys):
        lines += _about_hidden_engines()
    return "\n".join(lines)


def _about_hidden_engines() -> list[str]:
    hidden = [
        [direction, " ".join(names)] for direction, names in hidden_engines().items() if names
    ]
    heading = (
        "Without a GPU, cuDNN cannot plan these FFT, Winograd and matrix-product engines.\n"
        "A real device may offer them, and may rank them first:"
    )
    return ["", heading, *_aligned(hidden, "<<")] if hidden else []


def _chosen(rows: list[Engine]) -> Engine | None:
    return next((row for row in rows if row.rejected is None), None)


def _workspace(row: Engine) -> str:
    return "-" if row.workspace_bytes is None else f"{row.workspace_bytes:,}"


def _in_full(surveys: list[Survey], direction: str) -> list[str]:
    rows, timed = surveys[0].tables[direction], not surveys[0].is_described
    lines = [["engine", "workspace", *["ms"] * timed, "notes", "verdict"]]
    for row in rows:
        time = "-" if row.milliseconds is None else f"{row.milliseconds:.3f}"
        verdict = f"rejected: {row.rejected}" if row.rejected else "chosen" * (row is _chosen(rows))
        notes = ", ".join(row.notes) or "-"
        lines.append([row.name, _workspace(row), *[time] * timed, notes, verdict])
    return _aligned(lines, f"<>{'>' * timed}<<")


def _side_by_side(surveys: list[Survey], direction: str) -> list[str]:
    """A line for each engine, since its settings differ from one GPU to the next."""
    columns = [_cells(survey.tables[direction]) for survey in surveys]
    engines = {engine for column in columns for engine in column}
    lines = [["engine", *(survey.device for survey in surveys)]]
    for engine in sorted(engines, key=lambda name: int(name.removeprefix("eng"))):
        lines.append([engine, *(column.get(engine, "-") for column in columns)])
    chosen = (_chosen(survey.tables[direction]) for survey in surveys)
    lines.append(["chosen", *(row.name if row else "-" for row in chosen)])
    return _aligned(lines, "<" * len(lines[0]))


def _cells(rows: list[Engine]) -> dict[str, str]:
    """For each engine, its first setting that is accepted, or failing that its first of all."""
    cells: dict[str, str] = {}
    for rank, row in sorted(enumerate(rows, 1), key=lambda ranked: bool(ranked[1].rejected)):
        time = "" if row.milliseconds is None else f", {row.milliseconds:.3f} ms"
        facts = row.rejected or f"{_workspace(row)} bytes"
        cells.setdefault(row.name.partition("_")[0], f"#{rank} {facts}{time}")
    return cells


def _aligned(lines: list[list[str]], alignments: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    template = "".join(f"  {{:{a}{width}}}" for a, width in zip(alignments, widths, strict=True))
    return [template.format(*line).rstrip() for line in lines]
