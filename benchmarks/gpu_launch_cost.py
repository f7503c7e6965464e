"""Measures what Python spends per launch in GPU mode, with native calls that do nothing.

A net is bound on a GPU or on the tests' emulator, while each function that queues work is
pointed at a C function that returns at once. What remains is caffelite's and ctypes' own time.
The driver's time for a launch, and all work on the device, are left out.
"""

from __future__ import annotations

import argparse
import ctypes
import ctypes.util
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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


def measure(step: Callable[[], object]) -> tuple[int, float]:
    """The launches in one step, and its shortest time in microseconds."""
    functions = [getattr(lib, name) for lib, names in QUEUEING.items() for name in names.split()]
    nothing = ctypes.CDLL(ctypes.util.find_library("m")).fegetround  # It returns 0, for success.
    launches: list[int] = []
    with redirected(functions, nothing):
        step()  # This one binds.
    counter = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: launches.append(1) or 0)
    with redirected(functions, counter):
        step()
    times = []
    with redirected([*functions, driver.cuCtxSetCurrent], nothing):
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
    args = parser.parse_args()
    os.environ["CAFFELITE_REQUIRE_GPU"] = "1"
    caffelite.set_mode_gpu()
    print("| Net | Step | Launches | Microseconds per launch |\n|---|---|--:|--:|")
    for name in args.nets:
        for kind, step in steps_of(name, args.size):
            launches, microseconds = measure(step)
            print(f"| {name} | {kind} | {launches} | {microseconds / launches:.1f} |", flush=True)


if __name__ == "__main__":
    main()
