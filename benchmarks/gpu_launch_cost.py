"""Measures what the host spends in GPU mode, with native calls that do nothing.

A net is bound on a GPU or on the tests' emulator, while each function that queues work or waits is
pointed at a C function that returns at once. What remains is caffelite's and ctypes' own time.
The driver's time for a launch, and all work on the device, are left out.

The first table has whole passes, from an array on the host to the result, beside one copy of that
array. The second has the time per launch, with no data moved.
"""

from __future__ import annotations

import argparse
import ctypes
import ctypes.util
import os
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

import caffelite
from benchmarks import nets
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import SolverParameter
from cudnn_ctypes._native.libraries import Function, cublas, cudnn, driver

REPEATS = 200  # Too few for the solver to read its losses, which no kernel has written.
QUEUEING = {
    driver: "cuLaunchKernel cuMemsetD8Async cuMemcpyDtoDAsync_v2",
    cudnn: "cudnnBackendExecute cudnnSoftmaxForward",
    cublas: "cublasSgemm_v2",
}
MOVING_AND_WAITING = (
    "cuCtxSetCurrent cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuEventRecord cuEventSynchronize "
    "cuStreamSynchronize"
)
PASSES = (("squeezenet", 32), ("lenet", 32), ("lenet", 1))
NOTHING = ctypes.CDLL(ctypes.util.find_library("m")).fegetround  # It returns 0, for success.


@contextmanager
def redirected(functions: list[Function], target: object) -> Iterator[None]:
    """Bound calls share each function's pointer, so they follow."""
    pointers = [ctypes.c_void_p.from_address(ctypes.addressof(f.unchecked)) for f in functions]
    before = [pointer.value for pointer in pointers]
    for pointer in pointers:
        pointer.value = ctypes.cast(target, ctypes.c_void_p).value
    try:
        yield
    finally:
        for pointer, address in zip(pointers, before, strict=True):
            pointer.value = address


def queueing_functions() -> list[Function]:
    return [getattr(lib, name) for lib, names in QUEUEING.items() for name in names.split()]


def measure_pass(name: str, batch: int) -> tuple[float, float]:
    """The median milliseconds of a pass and of one copy of its input, which take turns."""
    net = caffelite.Net(nets.NETS[name](batch), caffelite.TEST)
    data = np.random.default_rng(0).standard_normal(net.blobs["data"].shape, np.float32)
    spare = np.zeros_like(data)
    rivals = (lambda: net.forward(data=data), lambda: np.copyto(spare, data))
    with redirected(queueing_functions(), NOTHING):
        net.forward(data=data)  # This one binds.
        with redirected([getattr(driver, name) for name in MOVING_AND_WAITING.split()], NOTHING):
            turns = [[timeit.timeit(rival, number=1) for rival in rivals] for _ in range(REPEATS)]
    whole, copy = (statistics.median(times) * 1e3 for times in zip(*turns, strict=True))
    return whole, copy


def measure(step: Callable[[], object]) -> tuple[int, float]:
    """The launches in one step, and its shortest time in microseconds."""
    functions = queueing_functions()
    launches: list[int] = []
    with redirected(functions, NOTHING):
        step()  # This one binds.
    counter = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: launches.append(1) or 0)
    with redirected(functions, counter):
        step()
    times = []
    with redirected([*functions, driver.cuCtxSetCurrent], NOTHING):
        for _ in range(REPEATS):
            start = time.thread_time()
            step()
            times.append(time.thread_time() - start)
    return len(launches), min(times) * 1e6


def steps_of(name: str, size: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """Neither moves data: the inputs stay on the device, and no output is read."""
    deploy = nets.NETS[name](1, size)
    yield "inference", engine_of(caffelite.Net(deploy, caffelite.TEST)).forward
    solver = caffelite.get_solver(
        SolverParameter(net_param=nets.with_loss(deploy), base_lr=0.01, lr_policy="fixed")
    )
    yield "training", lambda: solver.step(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=["resnet50", "googlenet", "mobilenet_v2"])
    parser.add_argument("--size", type=int, default=64, help="input height and width")
    parser.add_argument("--passes-only", action="store_true", help="stop after the first table")
    args = parser.parse_args()
    os.environ["CAFFELITE_REQUIRE_GPU"] = "1"
    caffelite.set_mode_gpu()
    print("| Net | Batch | Pass, ms | One copy, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for name, batch in PASSES:
        whole, copy = measure_pass(name, batch)
        print(f"| {name} | {batch} | {whole:.3f} | {copy:.3f} | {whole / copy:.2f} |", flush=True)
    if args.passes_only:
        return
    print("\n| Net | Step | Launches | Microseconds per launch |\n|---|---|--:|--:|")
    for name in args.nets:
        for kind, step in steps_of(name, args.size):
            launches, microseconds = measure(step)
            print(f"| {name} | {kind} | {launches} | {microseconds / launches:.1f} |", flush=True)


if __name__ == "__main__":
    main()
