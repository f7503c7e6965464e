"""Memory for large inputs and shared weights, and the cost of changing sizes or reading blobs.

    python -m benchmarks.memory [DETECTOR.prototxt DETECTOR.caffemodel]

Each memory figure comes from a process of its own. It reads /proc, so it needs Linux.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import caffelite
from benchmarks import nets
from caffelite import layers as L

_SIZES = [(120, 160), (180, 240), (240, 320), (300, 400)]
_ROUNDS = 9


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def in_new_process(function: Callable[..., float], *arguments: Any) -> float:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run(net: caffelite.Net, batch: np.ndarray[Any, Any]) -> None:
    (name,) = net.inputs
    net.blobs[name].reshape(batch.shape)
    net.forward(None, None, None, **{name: batch})


def images(*shape: int) -> np.ndarray[Any, Any]:
    return np.random.default_rng(0).random(shape, np.float32)


def peak_of_vdsr(height: int, width: int) -> float:
    """Twenty 3x3 convolutions of 64 channels at full resolution, added to their input."""
    spec = caffelite.NetSpec()
    x = spec.data = L.Input(shape={"dim": [1, 1, height, width]})
    for _ in range(19):
        x = nets.relu(nets.conv(x, 64, 3))
    spec.sum = L.Eltwise(spec.data, nets.conv(x, 1, 3))
    run(caffelite.Net(spec), images(1, 1, height, width))
    return megabytes("VmHWM")


def cost_of_sharing(weights: str) -> float:
    definition, batch = nets.NETS["resnet50"](1), images(1, 3, 224, 224)
    first = caffelite.Net(definition, weights)
    run(first, batch)
    before, others = megabytes("VmRSS"), [caffelite.Net(definition) for _ in range(4)]
    for other in others:
        other.share_with(first)
        run(other, batch)
    return (megabytes("VmRSS") - before) / len(others)


def seconds(net: caffelite.Net, batches: Sequence[np.ndarray[Any, Any]]) -> float:
    start = time.perf_counter()
    for batch in batches:
        run(net, batch)
    return time.perf_counter() - start


def cost_of_alternating(net: caffelite.Net) -> float:
    batches = [images(1, 3, *size) for size in _SIZES]
    in_turn, one_by_one = batches * 20, [batch for batch in batches for _ in range(20)]
    seconds(net, in_turn)
    return statistics.median(
        seconds(net, in_turn) / seconds(net, one_by_one) for _ in range(_ROUNDS)
    )


def cost_of_having_read(net: caffelite.Net) -> float:
    batch, ratios = images(1, 3, 224, 224), []
    seconds(net, [batch] * 10)
    for _ in range(_ROUNDS):
        before = min(seconds(net, [batch]) for _ in range(20))
        for blob in net.blobs.values():
            blob.data.sum()
        seconds(net, [batch] * 10)
        ratios.append(min(seconds(net, [batch]) for _ in range(20)) / before)
    return statistics.median(ratios)


def random_net(name: str) -> caffelite.Net:
    net = caffelite.Net(nets.NETS[name](1))
    nets.set_unit_statistics(net)
    return net


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", help="a net for images of any size (default: SqueezeNet)"
    )
    files = parser.parse_args().files
    resizable = caffelite.Net(*files) if files else random_net("squeezenet")
    print(f"Four input sizes in turn, over size by size: {cost_of_alternating(resizable):.2f}")
    slowdown = cost_of_having_read(random_net("mobilenet_v2"))
    print(f"MobileNet v2 ten passes after every blob was read, over before: {slowdown:.2f}")
    with tempfile.TemporaryDirectory() as folder:
        random_net("resnet50").save(weights := f"{folder}/resnet50.caffemodel")
        further = in_new_process(cost_of_sharing, weights)
    print(f"A further ResNet-50 through share_with: {further:.0f} MB")
    for size in ((1080, 1920), (2160, 3840)):
        print(f"VDSR at {size[0]} x {size[1]}: {in_new_process(peak_of_vdsr, *size):.0f} MB")


if __name__ == "__main__":
    main()
