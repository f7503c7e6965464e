"""Times trained models under caffelite.dnn and cv2.dnn, which take turns in one process.

    python -m benchmarks.models_vs_opencv deploy.prototxt net.caffemodel 1,3,300,300 [more...]

A pass is what a script does for each image: setInput, then forward for all the net's outputs.
"""

from __future__ import annotations

import argparse
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import caffelite
from caffelite import dnn

TURN_SECONDS = 0.1
REST_SECONDS = 0.05  # Lets the other runtime's threads stop spinning.
TOLERANCE = 1e-3  # Of an output's largest value; OpenCV's Winograd kernels round coarsely.

Pass = Callable[[], tuple[Any, ...]]


def make_pass(net: Any, data: Any, outputs: list[str]) -> Pass:
    def run() -> tuple[Any, ...]:
        net.setInput(data)
        return net.forward(outputs)

    return run


def load(prototxt: str, caffemodel: str, shape: list[int]) -> list[Pass]:
    """caffelite's pass, and OpenCV's if it can run the model. They must agree."""
    data = np.random.default_rng(0).standard_normal(shape, np.float32)
    net = dnn.readNetFromCaffe(prototxt, caffemodel)
    ours = make_pass(net, data, outputs := output_layers(net))
    try:
        theirs = make_pass(cv2.dnn.readNetFromCaffe(prototxt, caffemodel), data, outputs)
        expected = theirs()
    except cv2.error:
        return [ours]
    for name, got, want in zip(outputs, ours(), expected, strict=True):
        if got.shape != want.shape or abs(got - want).max() > TOLERANCE * abs(want).max():
            raise SystemExit(f'{prototxt}: caffelite and OpenCV differ in "{name}"')
    return [ours, theirs]


def output_layers(net: dnn.Net) -> list[str]:
    """Some deploy files end in their loss; then the last layer that is neither loss nor data."""

    def computes(name: str) -> bool:
        return not net.getLayer(name).type.endswith(("Loss", "Data"))

    outputs = list(filter(computes, net.getUnconnectedOutLayersNames()))
    return outputs or list(filter(computes, net.getLayerNames()))[-1:]


def shortest_times(passes: list[Pass], rounds: int) -> list[float]:
    """In milliseconds."""
    best = [math.inf] * len(passes)
    for _ in range(rounds):
        for index, run in enumerate(passes):
            time.sleep(REST_SECONDS)
            run()
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                run()
                best[index] = min(best[index], (time.perf_counter() - start) * 1e3)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="PROTOTXT CAFFEMODEL N,C,H,W")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    if len(args.models) % 3:
        parser.error("each model needs a prototxt, a caffemodel and an input shape")
    caffelite.set_num_threads(args.threads)
    cv2.setNumThreads(args.threads)

    print(f"| Model | Input | caffelite, ms | OpenCV {cv2.__version__}, ms | Lead |")
    print("|---|---|--:|--:|--:|")
    leads = []
    for prototxt, caffemodel, shape in zip(*[iter(args.models)] * 3, strict=True):
        passes = load(prototxt, caffemodel, [int(size) for size in shape.split(",")])
        ours, *theirs = shortest_times(passes, args.rounds)
        leads += [ms / ours for ms in theirs]
        peer = f"{theirs[0]:.3g} | {leads[-1]:.2f}" if theirs else "cannot run it |"
        print(f"| {Path(prototxt).stem} | {shape} | {ours:.3g} | {peer} |", flush=True)
    if leads:
        print(f"| geometric mean | | | | {statistics.geometric_mean(leads):.2f} |")


if __name__ == "__main__":
    main()
