"""Train LeNet on a bundled sample of Fashion-MNIST, and draw some of its predictions.

It needs no network. It works in a new folder, which it leaves for you to carry on in.
"""

from __future__ import annotations

import itertools
import os
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from caffelite import system
from caffelite.cli.commands.train import solve_with_progress
from caffelite.cli.demo import files, picture
from caffelite.cli.flags import Parser, positive_int
from caffelite.core.layer import Phase
from caffelite.core.storage import Array
from caffelite.errors import UsageError
from caffelite.formats.files import writing
from caffelite.net import Net
from caffelite.solvers import get_solver

_FOLDER = "caffelite-demo"
_PICTURE = "predictions.png"


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--folder", help=f"a new or empty folder (default: {_FOLDER}, numbered if that is in use)"
    )
    parser.add_argument(
        "--iterations", type=positive_int, default=500, metavar="N", help="batches of 64 images"
    )


def run(args: Namespace) -> None:
    folder, sample = _unused_folder(args.folder), files.load_sample()
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    weights = f"lenet_iter_{args.iterations}.caffemodel"
    print(f"Training LeNet on {len(sample.train_labels):,} images, in {folder}{os.sep}", flush=True)
    with _working_in(folder):
        files.write_all(sample, args.iterations)
        started = time.perf_counter()
        solve_with_progress(get_solver(Path(files.SOLVER)))
        seconds = time.perf_counter() - started
        probabilities = _predict(weights, sample.test_images)
        picture.draw(_PICTURE, sample.test_images, sample.test_labels, probabilities)
    accuracy = (probabilities.argmax(axis=1) == sample.test_labels).mean()
    print(
        f"\nTrained for {args.iterations:,} iterations in {seconds:.1f} s.\n"
        f"Accuracy on {len(sample.test_labels):,} images that it did not train on: {accuracy:.1%}\n"
        f"Some predictions: {folder / _PICTURE}\n\n"
        f"To carry on, edit {files.NET} or {files.SOLVER}, and:\n"
        f"  cd {system.quoted(str(folder))}\n"
        f"  caffelite test -model {files.NET} -weights {weights} -iterations 10\n"
        f"  caffelite train -solver {files.SOLVER}"
    )


def _unused_folder(chosen: str | None) -> Path:
    """An earlier demo's files may have been edited since, so none is ever written over."""
    numbered = (f"{_FOLDER}-{number}" for number in itertools.count(2))
    for folder in map(Path, [chosen] if chosen else itertools.chain([_FOLDER], numbered)):
        if not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir())):
            return folder
    raise UsageError(f'"{chosen}" is in use. The demo needs a new or empty folder.')


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    """Paths in prototxts are relative to the working directory."""
    previous = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(previous)


def _predict(weights: str, images: Array) -> Array:
    """From the files that were saved, as a deployment would."""
    net = Net(Path(files.DEPLOY), phase=Phase.TEST, weights=weights)
    net.blobs["data"].reshape(100, 1, *images.shape[1:])
    return net.forward_all(data=images[:, None] * files.PIXEL_SCALE)["prob"]
