"""Images per second of two one-thread ranks against one, on CIFAR-10 quick with generated data.

    python -m benchmarks.mpi_scaling

The runs take turns. The figures for several hosts are an ESTIMATE from the measured step time and
gradient size: a ring allreduce on an assumed network, not overlapped with the backward pass.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import caffelite
from benchmarks.nets import NETS, with_loss
from caffelite import layers as L
from caffelite import params as P
from caffelite.cli.demo.files import write_database

BATCH = 100
HOSTS = (8, 64)
NETWORKS = {"1 Gbit/s, 100 us": (1e9, 100e-6), "10 Gbit/s, 30 us": (10e9, 30e-6)}


def training_net(database):
    net = with_loss(NETS["cifar10_quick"](BATCH))
    feed = caffelite.NetSpec()
    feed.data, feed.label = L.Data(
        source=database,
        backend=P.Data.LMDB,
        batch_size=BATCH,
        transform_param={"mean_value": 128, "scale": 1 / 128},
        ntop=2,
    )
    fed = feed.to_proto()
    fed.layer.extend(layer for layer in net.layer if layer.type != "Input")
    return fed


def measure_as_rank(database, iterations):
    settings = 'base_lr: 0.001 momentum: 0.9 weight_decay: 0.004 lr_policy: "fixed" random_seed: 1'
    solver = caffelite.get_solver(f"{settings} net_param {{ {training_net(database)} }}")
    solver.step(5)
    start = time.perf_counter()
    solver.step(iterations)
    seconds = (time.perf_counter() - start) / iterations
    if caffelite.solver_rank() == 0:
        size = sum(blob.diff.nbytes for blobs in solver.net.params.values() for blob in blobs)
        print(json.dumps([seconds, size]))


def launch(ranks, database, args):
    """Seconds per step, and bytes of gradient."""
    worker = [sys.executable, "-m", __spec__.name, "--rank-of", database]
    command = [args.mpiexec, "-n", str(ranks), *worker, "--iterations", str(args.iterations)]
    one_thread = dict.fromkeys(("CAFFELITE_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    return json.loads(subprocess.check_output(command, env=os.environ | one_thread))


def print_estimate(step, size):
    print(f"ESTIMATE from a {step * 1e3:.1f} ms step and {size / 1e6:.2f} MB of gradient:")
    for name, (bits_per_second, latency) in NETWORKS.items():
        for hosts in HOSTS:
            allreduce = 2 * (hosts - 1) * (latency + 8 * size / hosts / bits_per_second)
            speedup = hosts * step / (step + allreduce)
            print(f"  {hosts:2} hosts, {name}: {allreduce * 1e3:5.1f} ms more, {speedup:.1f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--iterations", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mpiexec", default=str(Path(sys.executable).with_name("mpiexec")))
    parser.add_argument("--rank-of", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rank_of:
        measure_as_rank(args.rank_of, args.iterations)
        return
    with tempfile.TemporaryDirectory() as folder:
        rng, database = np.random.default_rng(0), Path(folder, "db")
        images = rng.integers(256, size=(2000, 3, 32, 32), dtype=np.uint8)
        write_database(database, images, rng.integers(10, size=len(images)))
        runs = [[launch(n, str(database), args) for n in (1, 2)] for _ in range(args.rounds)]
    steps = [statistics.median(each[index][0] for each in runs) for index in (0, 1)]
    for ranks, step in enumerate(steps, 1):
        print(f"{ranks} rank(s): {step * 1e3:.1f} ms a step, {ranks * BATCH / step:,.0f} images/s")
    ratios = sorted(2 * one[0] / two[0] for one, two in runs)
    print(f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    print_estimate(steps[0], runs[0][0][1])


if __name__ == "__main__":
    main()
