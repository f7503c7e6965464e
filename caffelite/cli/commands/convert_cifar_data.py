"""Make a training and a test database from the binary version of CIFAR-10.

They are named cifar10_train_BACKEND and cifar10_test_BACKEND. As in Caffe, their channels are in
CIFAR's order, RGB.
"""

from __future__ import annotations

import os
from argparse import Namespace
from contextlib import ExitStack

import numpy as np

from caffelite.cli.commands._databases import add_backend
from caffelite.cli.flags import Parser
from caffelite.cli.progress import progress
from caffelite.core.storage import Array
from caffelite.data.database import NewDatabase, create_database
from caffelite.data.datums import raw_datum
from caffelite.errors import FileError
from caffelite.formats.files import read_bytes, wrong_file
from caffelite.logs import logger

_RECORD = np.dtype([("label", np.uint8), ("image", np.uint8, (3, 32, 32))])
_RECORDS_PER_FILE = 10_000
_TRAINING_FILES = 5
_CLASSES = 10
_WHAT = "CIFAR-10 batch file"


def add_arguments(parser: Parser) -> None:
    parser.add_argument("input", help="the folder with data_batch_1.bin and the others")
    parser.add_argument("output", help="the folder in which to create the two databases")
    add_backend(parser, "backend")


def run(args: Namespace) -> None:
    with ExitStack() as stack:
        train, test = (
            stack.enter_context(create_database(_folder(args, part), args.backend))
            for part in ("train", "test")
        )
        logger.info("Writing Training data")
        for number in range(_TRAINING_FILES):
            logger.info("Training Batch %d", number + 1)
            records = _read_batch(args.input, f"data_batch_{number + 1}")
            _store(records, train, first_key=number * _RECORDS_PER_FILE)
        logger.info("Writing Testing data")
        _store(_read_batch(args.input, "test_batch"), test, first_key=0)


def _folder(args: Namespace, part: str) -> str:
    return os.path.join(args.output, f"cifar10_{part}_{args.backend}")


def _read_batch(folder: str, name: str) -> Array:
    stem = os.path.join(folder, name)
    path = f"{stem}.bin"
    if os.path.exists(stem) and not os.path.exists(path):
        raise FileError(f'"{folder}" holds the Python version of CIFAR-10; fetch the binary one')
    content = read_bytes(path, _WHAT, limit=_RECORDS_PER_FILE * _RECORD.itemsize)
    if not content or len(content) % _RECORD.itemsize:
        raise wrong_file(path, _WHAT)
    records = np.frombuffer(content, _RECORD)
    if records["label"].max() >= _CLASSES:
        raise wrong_file(path, _WHAT)
    return records


def _store(records: Array, database: NewDatabase, first_key: int) -> None:
    for key, (label, image) in enumerate(progress(records, "images"), first_key):
        database.put(b"%05d" % key, raw_datum(image, int(label)).SerializeToString())
