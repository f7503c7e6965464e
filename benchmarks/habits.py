"""Times habits of pycaffe scripts against a plain forward pass of the same net.

    python -m benchmarks.habits [--net mobilenet_v2]

Each habit has a net of its own. They take turns in one process.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import caffelite
from benchmarks.nets import NETS, set_unit_statistics

TURN_SECONDS = 0.1
Habit = Callable[[caffelite.Net], Any]


def whole_pass(net: caffelite.Net) -> Any:
    return net.forward()["logits"]


def layer_by_layer(net: caffelite.Net) -> Any:
    for name in net.layer_dict:
        tops = net.forward(start=name, end=name)
    return tops["logits"]


def reading_every_layer(net: caffelite.Net) -> Any:
    for name in net.layer_dict:
        tops = list(net.forward(start=name, end=name).values())
    return tops[0]


def reading_parameter_shapes(net: caffelite.Net) -> Any:
    for blobs in net.params.values():
        for blob in blobs:
            _ = blob.data.shape
    return whole_pass(net)


HABITS: dict[str, Habit] = {
    "`forward()`": whole_pass,
    "`forward(start=name, end=name)` for each layer": layer_by_layer,
    "The same, taking each layer's result": reading_every_layer,
    "`p.data.shape` of each parameter, then `forward()`": reading_parameter_shapes,
}


def build(name: str) -> caffelite.Net:
    caffelite.set_random_seed(0)
    net = caffelite.Net(NETS[name](1), caffelite.TEST)
    set_unit_statistics(net)
    data = net.blobs["data"]
    data.data[...] = np.random.default_rng(0).standard_normal(data.shape)
    return net


def take_turn(habit: Habit, net: caffelite.Net) -> float:
    """The median time, in milliseconds."""
    times, end = [], time.perf_counter() + TURN_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        habit(net)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--net", choices=NETS, default="mobilenet_v2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    caffelite.set_num_threads(args.threads)

    runs = [(habit, build(args.net)) for habit in HABITS.values()]
    expected, *others = (habit(net).copy() for habit, net in runs)
    for logits in others:
        np.testing.assert_allclose(logits, expected, atol=1e-3 * np.abs(expected).max())
    rounds = np.array([[take_turn(*run) for run in runs] for _ in range(args.rounds)])

    print("| Habit | ms | Times a plain pass |\n|---|--:|--:|")
    ratios = np.median(rounds / rounds[:, :1], axis=0)
    for title, ms, ratio in zip(HABITS, np.median(rounds, axis=0), ratios, strict=True):
        print(f"| {title} | {ms:.1f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
