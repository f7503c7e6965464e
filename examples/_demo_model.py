"""A trained model for the examples that start from one: the LeNet of `caffelite demo`."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import caffelite as caffe
from caffelite import layers as L

PIXEL_SCALE = 1 / 256  # What the model was trained with.
TEST_IMAGES = 1000

Array = NDArray[np.float32]


class Model(NamedTuple):
    definition: Path
    weights: Path
    images: Array  # (TEST_IMAGES, 1, 28, 28), scaled. The model was not trained on them.
    labels: NDArray[np.int64]


def demo_model(parent: Path, iterations: int) -> Model:
    """Trains it in a new folder under `parent`, unless an earlier run has done so."""
    folder = parent / f"demo-{iterations}"
    weights = folder / f"lenet_iter_{iterations}.caffemodel"
    if not weights.exists():
        print(f"Training a model to start from, in {folder}", flush=True)
        demo = ["demo", "--folder", str(folder), "--iterations", str(iterations), "-minloglevel=1"]
        command = [sys.executable, "-m", "caffelite", *demo]
        if status := subprocess.call(command, stdout=subprocess.DEVNULL):
            raise SystemExit(status)  # The command has said why.
    return Model(folder / "deploy.prototxt", weights, *read_database(folder / "test_lmdb"))


def read_database(path: Path) -> tuple[Array, NDArray[np.int64]]:
    n = caffe.NetSpec()
    n.data, n.label = L.Data(source=str(path), backend="LMDB", batch_size=TEST_IMAGES, ntop=2)
    batch = caffe.Net(n, caffe.TEST).forward()
    return batch["data"] * PIXEL_SCALE, batch["label"].astype(np.int64)
