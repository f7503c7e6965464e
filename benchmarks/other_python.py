"""ResNet-50 on two threads, in this Python and in another, such as a Windows one under Wine.

    python -m benchmarks.other_python COMMAND...

COMMAND starts the other Python. The two take turns, in short rounds of passes at batch 1.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.nets import NETS

ROUNDS = 15
WORKER = """
import statistics, sys, time
import numpy as np
import caffelite

caffelite.set_num_threads(2)
caffelite.set_random_seed(0)
net = caffelite.Net("net.prototxt", caffelite.TEST)
for layer in net.layers:
    if layer.type == "BatchNorm":
        layer.blobs[1].data[...] = layer.blobs[2].data[...] = 1
image = np.random.default_rng(0).standard_normal(net.blobs["data"].shape, np.float32)

def timed_pass():
    start = time.perf_counter()
    net.forward(data=image)
    return time.perf_counter() - start

while sys.stdin.readline():
    seconds = statistics.median(timed_pass() for _ in range(15))
    time.sleep(0.02)  # The pool stops spinning before the other's turn.
    print(seconds, flush=True)
"""


def start(python, folder):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*python, "worker.py"], cwd=folder, text=True, **pipes)


def one_round(worker):
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline() or sys.exit(worker.stderr.read()))


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        Path(folder, "net.prototxt").write_text(str(NETS["resnet50"](1)), "utf-8")
        Path(folder, "worker.py").write_text(WORKER, "utf-8")
        workers = [stack.enter_context(start(p, folder)) for p in ([sys.executable], sys.argv[1:])]
        rounds = [list(map(one_round, workers)) for _ in range(1 + ROUNDS)][1:]
    here, there = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    ratios = [other / own for own, other in rounds]
    print(
        f"here {here:.2f} ms, there {there:.2f} ms, median ratio {statistics.median(ratios):.3f} "
        f"({min(ratios):.3f} to {max(ratios):.3f} over {ROUNDS} rounds)"
    )


if __name__ == "__main__":
    main()
