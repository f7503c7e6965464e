"""The shares of AnnotatedData and MultiBoxLoss in a training step of an SSD.

    python -m benchmarks.ssd_step MobileNetSSD_train.prototxt

The records are made up, with the size of Pascal VOC's: JPEG files of 500 x 375 pixels and about
110 kB, with one to five boxes. Prefetching is turned off, so that all the work on data is counted.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time

import numpy as np

import caffelite
from caffelite.data.database import create_database
from caffelite.formats.images import encode_image, resize
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import AnnotatedDatum, DataParameter, SolverParameter
from caffelite.proto.definitions import load_net


def record(rng: np.random.Generator) -> bytes:
    smooth = resize(rng.uniform(0, 255, (20, 25, 3)), 375, 500)
    pixels = (smooth + rng.normal(0, 12, smooth.shape)).clip(0, 255).astype(np.uint8)
    message = AnnotatedDatum(datum={"data": encode_image(pixels, "jpg"), "encoded": True}, type=0)
    group = message.annotation_group.add(group_label=1)
    for (xmin, ymin), (width, height) in rng.uniform(0.05, 0.5, (rng.integers(1, 6), 2, 2)):
        bbox = {"xmin": xmin, "ymin": ymin, "xmax": xmin + width, "ymax": ymin + height}
        group.annotation.add(bbox=bbox)
    return message.SerializeToString()


def make_solver(model: str, database: str, batch: int | None) -> caffelite.Solver:
    net = load_net(model).param
    for layer in net.layer:
        if layer.type == "AnnotatedData":
            size = batch or layer.data_param.batch_size
            layer.data_param.CopyFrom(
                DataParameter(source=database, backend="LMDB", batch_size=size, prefetch=0)
            )
    settings = {"base_lr": 1e-5, "lr_policy": "fixed", "random_seed": 1}
    return caffelite.get_solver(SolverParameter(net_param=net, **settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a training prototxt")
    parser.add_argument("--batch", type=int, help="in place of the model's")
    parser.add_argument("--steps", type=int, default=5)
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        with create_database(source := os.path.join(folder, "db"), "lmdb") as database:
            for number in range(48):
                database.put(b"%08d" % number, record(rng))
        solver = make_solver(args.model, source, args.batch)
        solver.step(1)
        start = time.perf_counter()
        solver.step(args.steps)
        step = (time.perf_counter() - start) / args.steps * 1e3
        times = engine_of(solver.net).profile(args.steps, backward=True)

    print(f"{'Step':14}{step:8.1f} ms")
    for kind in ("AnnotatedData", "MultiBoxLoss"):
        spent = sum(each.forward_ms + each.backward_ms for each in times if each.node.type == kind)
        print(f"{kind:14}{spent:8.1f} ms {spent / step:6.1%}")


if __name__ == "__main__":
    main()
