"""Times inference and training on the CPU beside other runtimes; prints tables and draws a chart.

Each runtime has a process of its own. They take turns, and must agree on the logits as far as
the precision allows.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cpu_peers import BY_PRECISION, ONNX_READERS, TRAINERS, Job, Loaders, Step

INFERENCE = "alexnet googlenet vgg16 resnet50 squeezenet mobilenet_v1 mobilenet_v2"
MOBILE = "mobilenet_ssd slim_face_ssd shufflenet_v2 efficientnet_b0"
TRAINING = "lenet:64 cifar10_quick:100 resnet50:8 googlenet:8"
TURN_SECONDS = 0.3
REST_SECONDS = 0.1  # Lets the previous runtime's threads stop spinning.
# Relative, on the logits. Batch statistics magnify rounding to near 1e-4. The other two only catch
# a broken kernel: random weights say little about the error of a trained net.
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.05, "int8": 0.3}


class Result(NamedTuple):
    ms: float
    error: float  # Of the logits, relative to caffelite's in float32.


Table = dict[str, dict[str, Result]]  # By net, then by runtime.
_step: Step


def _start(peers: Loaders, peer: str, job: Job) -> Any:
    global _step
    with np.load(job.file("npz")) as arrays:
        _step = peers[peer](job, arrays["data"], arrays["labels"])
    return np.array(_step()).ravel()


def _take_turn() -> float:
    times, end = [], time.perf_counter() + TURN_SECONDS
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        _step()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def measure(job: Job, peers: Loaders, precision: str, rounds: int) -> dict[str, Result]:
    """Each runtime's shortest time."""
    job.save()
    if precision == "int8":
        job.quantize()
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = {peer: stack.enter_context(ProcessPoolExecutor(1, context)) for peer in peers}
        logits = {peer: workers[peer].submit(_start, peers, peer, job).result() for peer in peers}
        exact = logits["caffelite"]
        errors = {p: np.linalg.norm(logits[p] - exact) / np.linalg.norm(exact) for p in peers}
        for peer, error in errors.items():
            # Without VNNI, the other runtimes' int8 sums saturate. The table shows what that costs.
            is_judged = precision == "float32" or peer.startswith("caffelite")
            if is_judged and not error <= TOLERANCES[precision]:
                raise SystemExit(f"{job.net}: {peer} and caffelite differ by {error:.1e}")
        best = dict.fromkeys(workers, float("inf"))
        for _ in range(rounds):
            for peer, worker in workers.items():
                time.sleep(REST_SECONDS)
                best[peer] = min(best[peer], worker.submit(_take_turn).result())
    return {peer: Result(best[peer], errors[peer]) for peer in peers}


def measure_all(specs: str, peers: Loaders, precision: str, args: argparse.Namespace) -> Table:
    table, training = {}, peers is TRAINERS
    for name, _, batch in (spec.partition(":") for spec in specs.split()):
        with tempfile.TemporaryDirectory() as folder:
            job = Job(name, int(batch or 1), args.size, training, args.threads, Path(folder))
            table[f"{name}, batch {job.batch}"] = measure(job, peers, precision, args.rounds)
    return table


def lead(row: dict[str, Result]) -> float:
    """Of caffelite at the table's own precision."""
    ours = [peer for peer in row if peer.startswith("caffelite")]
    return min(row[peer].ms for peer in row if peer not in ours) / row[ours[-1]].ms


def _cell(peer: str, result: Result) -> str:
    is_narrow = peer.endswith(("bfloat16", "int8"))
    return (
        f"{result.ms:.2f} ({result.error:.1%})"
        if is_narrow
        else f"{result.ms:.{1 + (result.ms < 10)}f}"
    )


def print_table(title: str, table: Table) -> None:
    peers = list(next(iter(table.values())))
    print(f"\n| {title}, ms | {' | '.join(peers)} | Lead |\n|---|{'--:|' * (len(peers) + 1)}")
    for net, row in table.items():
        print(f"| {net} | {' | '.join(map(_cell, row, row.values()))} | {lead(row):.2f} |")
    mean = statistics.geometric_mean(map(lead, table.values()))
    print(f"| geometric mean |{' |' * len(peers)} {mean:.2f} |", flush=True)


def draw(tables: dict[str, Table], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = (len(tables) + 1) // 2
    figure = Figure(figsize=(10, 3.2 * rows), layout="constrained")
    for place, (title, table) in enumerate(tables.items(), 1):
        axes = figure.add_subplot(rows, 2, place)
        bars = axes.barh(list(table), [lead(row) for row in table.values()], color="#3b75af")
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=title, xlabel="times as fast as the fastest other runtime", xmargin=0.12)
        axes.invert_yaxis()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inference", default=INFERENCE, help="name[:batch] ...; may be empty")
    parser.add_argument("--mobile", default=MOBILE, help="likewise, beside the ONNX runtimes")
    parser.add_argument("--training", default=TRAINING, help="likewise")
    parser.add_argument("--precisions", nargs="+", choices=BY_PRECISION, default=list(BY_PRECISION))
    parser.add_argument("--size", type=int, help="input height and width, if not each net's own")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, default=Path("build/cpu-benchmark.png"))
    args = parser.parse_args()
    plans = [
        (f"Inference in {each}", args.inference, BY_PRECISION[each], each)
        for each in args.precisions
    ]
    tables = {}
    for title, specs, peers, precision in [
        *plans,
        ("Mobile nets and detectors", args.mobile, ONNX_READERS, "float32"),
        ("Training step", args.training, TRAINERS, "float32"),
    ]:
        if specs:
            tables[title] = measure_all(specs, peers, precision, args)
            print_table(title, tables[title])
    draw(tables, args.chart)


if __name__ == "__main__":
    main()
