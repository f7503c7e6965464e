"""Time the whole `train` command on LeNet and the full Fashion-MNIST, against real Caffe.

    python -m benchmarks.lenet_vs_caffe CAFFE

CAFFE is a folder whose bin/caffe-tool runs Caffe's programs. Both sides read the same LMDBs, which
Caffe writes, and take turns. The script also checks our accuracy, that Caffe scores our weights
alike, and that each resumes the other's snapshots, binary and HDF5. It exits 1 if a check fails.
"""

import argparse
import gzip
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import caffelite
from caffelite.cli.demo.files import NET, SOLVER, load_sample, write_database, write_definitions

ITERATIONS = 1000
LEAST_ACCURACY = 0.85
ONE_BATCH_NET = "one_batch.prototxt"
OURS = [sys.executable, "-m", "caffelite"]


class Folder:
    """Runs commands in one folder, all with the same number of threads."""

    def __init__(self, path, threads):
        self.path = path
        names = ("CAFFELITE_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
        self.environment = os.environ | dict.fromkeys(names, str(threads))
        self.environment |= {"GLOG_minloglevel": "0"}

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.path, env=self.environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
        return done.stderr

    def solver(self, prefix, max_iter=ITERATIONS, extra=""):
        """The demo's solver, which has the settings of Caffe's own LeNet example."""
        text = (self.path / SOLVER).read_text().replace('"lenet"', f'"{prefix}"')
        text = re.sub(r"max_iter: \d+", f"max_iter: {max_iter}", text)
        (self.path / f"{prefix}.prototxt").write_text(text + extra)
        return f"{prefix}.prototxt"


def make_databases(folder, tool, source):
    for stem, database in (("train", "train_lmdb"), ("t10k", "test_lmdb")):
        names = f"{stem}-images-idx3-ubyte", f"{stem}-labels-idx1-ubyte"
        for name in names:
            (folder.path / name).write_bytes(gzip.decompress((source / f"{name}.gz").read_bytes()))
        folder.run(tool, "convert_mnist_data", *names, database)


def last(name, log):
    return float(re.findall(rf"\b{name} = (\S+)", log)[-1])


def race(folder, programs, rounds):
    """Prints the times, and returns each program's last log."""
    seconds, logs = {name: [] for name in programs}, {}
    for _ in range(rounds):
        for name, program in programs.items():
            solver, start = folder.solver(name), time.perf_counter()
            logs[name] = folder.run(*program, "train", "-solver", solver)
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        print(
            f"{name:10} median {statistics.median(times):6.2f} s "
            f"({min(times):.2f} to {max(times):.2f}), accuracy {last('accuracy', logs[name]):.4f}"
        )
    ratios = [a / b for a, b in zip(seconds["caffe"], seconds["caffelite"], strict=True)]
    print(f"caffelite is {statistics.median(ratios):.2f} times as fast (median of {rounds} rounds)")
    return logs


def losses_after_resuming(folder, programs, state):
    """Each program's test loss one update later, which depends on the history and the rate.

    Caffe starts its data again where we go on, so here every batch is the same.
    """
    solver = folder.path / folder.solver("on", ITERATIONS + 1)
    text = solver.read_text().replace(NET, ONE_BATCH_NET)
    solver.write_text(re.sub(r"test_(iter|interval): \d+", "", text))
    weights = f"on_iter_{ITERATIONS + 1}.caffemodel"
    for program in programs.values():
        folder.run(*program, "train", "-solver", solver.name, "-snapshot", state)
        yield last("loss", folder.run(*OURS, "test", "-model", NET, "-weights", weights))


def write_one_batch_net(folder):
    (folder.path / ONE_BATCH_NET).write_text(
        (folder.path / NET).read_text().replace("train_lmdb", "one_batch_lmdb")
    )
    images, labels, *_ = load_sample()
    write_database(folder.path / "one_batch_lmdb", images[:64, None], labels[:64])


def checks(folder, programs, log):
    """Pairs of a statement and whether it holds."""
    accuracy, weights = last("accuracy", log), f"caffelite_iter_{ITERATIONS}.caffemodel"
    yield f"our accuracy {accuracy} is at least {LEAST_ACCURACY}", accuracy >= LEAST_ACCURACY
    command = "test", "-model", NET, "-weights", weights, "-iterations", "100"
    theirs = last("accuracy", folder.run(*programs["caffe"], *command))
    yield f"Caffe scores our weights at {theirs}", abs(theirs - accuracy) <= 2e-4  # Two images.
    write_one_batch_net(folder)
    for writer, program in programs.items():
        state = f"{writer}_iter_{ITERATIONS}.solverstate"
        as_hdf5 = folder.solver(writer, extra="snapshot_format: HDF5")  # No iterations are left.
        folder.run(*program, "train", "-solver", as_hdf5, "-snapshot", state)
        for name in (state, f"{state}.h5"):
            a, b = losses_after_resuming(folder, programs, name)
            yield f"both resume {name}: losses {a} and {b}", abs(a - b) < 1e-4


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("caffe", type=Path)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=caffelite.get_num_threads())
    args = parser.parse_args()
    tool = str(args.caffe.resolve() / "bin" / "caffe-tool")
    programs = {"caffe": [tool, "caffe"], "caffelite": OURS}
    with tempfile.TemporaryDirectory() as path:
        folder = Folder(Path(path), args.threads)
        write_definitions(folder.path, ITERATIONS, test_iter=100)
        make_databases(folder, tool, args.data)
        print(f"{ITERATIONS} iterations and 3 tests of 10,000 images, {args.threads} thread(s)")
        logs, failures = race(folder, programs, args.rounds), 0
        for statement, holds in checks(folder, programs, logs["caffelite"]):
            print("ok    " if holds else "FAILED", statement)
            failures += not holds
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
