"""The demo's sample of Fashion-MNIST, and the files that it starts from."""

from __future__ import annotations

from importlib import resources
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np

from caffelite.core.storage import Array
from caffelite.data.database import create_database
from caffelite.data.datums import raw_datum
from caffelite.formats.files import atomic_write

NET, DEPLOY, SOLVER = "train_test.prototxt", "deploy.prototxt", "solver.prototxt"
CREDIT = "fashion-mnist-license.txt"
PIXEL_SCALE = 1 / 256

_BUNDLED = resources.files(__package__)


class Sample(NamedTuple):
    """Images are uint8, (N, 28, 28)."""

    train_images: Array
    train_labels: Array
    test_images: Array
    test_labels: Array


def load_sample() -> Sample:
    with _BUNDLED.joinpath("fashion-mnist.npz").open("rb") as file, np.load(file) as arrays:
        return Sample(**arrays)


def write_definitions(folder: Path, max_iter: int, test_iter: int) -> None:
    """The nets read the databases train_lmdb and test_lmdb."""
    fields = {"layers": _text("layers.prototxt").rstrip(), "scale": PIXEL_SCALE}
    for name in (NET, DEPLOY, SOLVER):
        text = Template(_text(name)).substitute(fields, max_iter=max_iter, test_iter=test_iter)
        _write_text(folder / name, text)


def write_all(sample: Sample, iterations: int) -> None:
    """Into the working directory."""
    write_definitions(Path(), iterations, test_iter=len(sample.test_labels) // 100)
    _write_text(Path(CREDIT), _text(CREDIT))
    write_database(Path("train_lmdb"), sample.train_images[:, None], sample.train_labels)
    write_database(Path("test_lmdb"), sample.test_images[:, None], sample.test_labels)


def _text(name: str) -> str:
    return _BUNDLED.joinpath(name).read_text("utf-8")


def _write_text(path: Path, text: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(text, "utf-8")


def write_database(path: Path, images: Array, labels: Array) -> None:
    """An LMDB of uint8 images, (N, C, H, W)."""
    with create_database(str(path), "lmdb") as database:
        for index, label in enumerate(labels.tolist()):
            database.put(b"%08d" % index, raw_datum(images[index], label).SerializeToString())
