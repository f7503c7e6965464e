"""Times inference and training on the CPU beside other runtimes; prints tables and draws a chart.

Each runtime has a process of its own. They take turns, and must agree on the logits.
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
from typing import Any

import numpy as np

from benchmarks.cpu_peers import LOADERS, TRAINERS, Job, Step

INFERENCE = "alexnet googlenet vgg16 resnet50 squeezenet mobilenet_v1 mobilenet_v2"
TRAINING = "lenet:64 cifar10_quick:100 resnet50:8 googlenet:8"
TURN_SECONDS = 0.3
REST_SECONDS = 0.1  # Lets the previous runtime's threads stop spinning.
TOLERANCE = 1e-3  # Relative, on the logits. Batch statistics magnify rounding to near 1e-4.

Times = dict[str, dict[str, float]]  # Milliseconds by net, then by runtime.
_step: Step


def _start(peer: str, job: Job) -> Any:
    global _step
    with np.load(job.file("npz")) as arrays:
        _step = LOADERS[peer](job, arrays["data"], arrays["labels"])
    return np.array(_step()).ravel()


def _take_turn() -> float:
    times, end = [], time.perf_counter() + TURN_SECONDS
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        _step()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def measure(job: Job, rounds: int) -> dict[str, float]:
    """Each runtime's shortest time."""
    job.save()
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        peers = TRAINERS if job.training else LOADERS
        workers = {peer: stack.enter_context(ProcessPoolExecutor(1, context)) for peer in peers}
        logits = {
            peer: worker.submit(_start, peer, job).result() for peer, worker in workers.items()
        }
        for peer, theirs in logits.items():
            error = np.linalg.norm(theirs - logits["caffelite"]) / np.linalg.norm(theirs)
            if not error <= TOLERANCE:
                raise SystemExit(f"{job.net}: {peer} and caffelite differ by {error:.1e}")
        best = dict.fromkeys(workers, float("inf"))
        for _ in range(rounds):
            for peer, worker in workers.items():
                time.sleep(REST_SECONDS)
                best[peer] = min(best[peer], worker.submit(_take_turn).result())
    return best


def measure_all(specs: str, training: bool, args: argparse.Namespace) -> Times:
    times = {}
    for name, _, batch in (spec.partition(":") for spec in specs.split()):
        with tempfile.TemporaryDirectory() as folder:
            job = Job(name, int(batch or 1), args.size, training, args.threads, Path(folder))
            times[f"{name}, batch {job.batch}"] = measure(job, args.rounds)
    return times


def lead(row: dict[str, float]) -> float:
    return min(ms for peer, ms in row.items() if peer != "caffelite") / row["caffelite"]


def print_table(title: str, times: Times) -> None:
    peers = list(next(iter(times.values())))
    print(f"\n| {title}, ms | {' | '.join(peers)} | Lead |\n|---|{'--:|' * (len(peers) + 1)}")
    for net, row in times.items():
        print(f"| {net} | {' | '.join(f'{ms:.1f}' for ms in row.values())} | {lead(row):.2f} |")
    mean = statistics.geometric_mean(map(lead, times.values()))
    print(f"| geometric mean |{' |' * len(peers)} {mean:.2f} |", flush=True)


def draw(tables: dict[str, Times], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.2), layout="constrained")
    all_axes = figure.subplots(1, len(tables), squeeze=False, sharex=True)[0]
    for axes, (title, times) in zip(all_axes, tables.items(), strict=True):
        bars = axes.barh(list(times), [lead(row) for row in times.values()], color="#3b75af")
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=title, xlabel="times as fast as the fastest other runtime", xmargin=0.12)
        axes.invert_yaxis()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inference", default=INFERENCE, help="name[:batch] ...; may be empty")
    parser.add_argument("--training", default=TRAINING, help="likewise")
    parser.add_argument("--size", type=int, help="input height and width, if not each net's own")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, default=Path("build/cpu-benchmark.png"))
    args = parser.parse_args()
    tables = {}
    for title, specs in (("Inference", args.inference), ("Training step", args.training)):
        if specs:
            tables[title] = measure_all(specs, title != "Inference", args)
            print_table(title, tables[title])
    draw(tables, args.chart)


if __name__ == "__main__":
    main()
