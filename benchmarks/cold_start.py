"""Times a new Python process that loads a model and runs it once, under caffelite and OpenCV.

    python -m benchmarks.cold_start deploy.prototxt faces.caffemodel 320x240 [more...]

The time runs from the launch of the process to the result, so it includes Python and numpy.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = """
import sys
import numpy
from {package} import dnn

net = dnn.readNetFromCaffe(sys.argv[1], sys.argv[2])
photo = numpy.full((480, 640, 3), 100, numpy.uint8)
net.setInput(dnn.blobFromImage(photo, size=tuple(map(int, sys.argv[3].split("x")))))
print(net.forward().shape, flush=True)
"""


def first_result_ms(package: str, model: tuple[str, ...], threads: int) -> float:
    variables = ("CAFFELITE_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
    environment = os.environ | dict.fromkeys(variables, str(threads))
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs.
    command = [sys.executable, "-c", PROGRAM.format(package=package), *model]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout is not None
        process.stdout.readline()
        seconds = time.perf_counter() - start
    if process.returncode:
        raise SystemExit(f"{package} cannot run {model[0]}")
    return seconds * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="PROTOTXT CAFFEMODEL WxH")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if len(args.models) % 3:
        parser.error("each model needs a prototxt, a caffemodel and an input size")

    print("| Model | caffelite, ms | OpenCV, ms | Times OpenCV's |\n|---|--:|--:|--:|")
    for model in zip(*[iter(args.models)] * 3, strict=True):
        _, *rounds = (  # The first fills the caches of files and of bytecode.
            [first_result_ms(package, model, args.threads) for package in ("caffelite", "cv2")]
            for _ in range(args.rounds + 1)
        )
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(one / other for one, other in rounds)
        print(f"| {Path(model[0]).stem} | {ours:.0f} | {theirs:.0f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
