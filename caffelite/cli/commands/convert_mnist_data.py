"""Make a database from MNIST's image and label files, gzipped or not.

Any data set in that format will do, such as Fashion-MNIST or KMNIST.
"""

from __future__ import annotations

from argparse import Namespace

from caffelite.cli.commands._databases import add_backend, processed
from caffelite.cli.flags import Parser
from caffelite.data.database import create_database
from caffelite.data.datums import raw_datum
from caffelite.data.idx import read_idx
from caffelite.errors import DataError
from caffelite.logs import logger


def add_arguments(parser: Parser) -> None:
    parser.add_argument("images", help="as in train-images-idx3-ubyte.gz")
    parser.add_argument("labels", help="as in train-labels-idx1-ubyte.gz")
    parser.add_argument("database", help="the folder to create")
    add_backend(parser)


def run(args: Namespace) -> None:
    images, labels = read_idx(args.images, "image"), read_idx(args.labels, "label")
    if len(images) != len(labels):
        raise DataError(
            f'"{args.images}" has {len(images)} images, but "{args.labels}" has '
            f"{len(labels)} labels"
        )
    logger.info("A total of %d items.", len(images))
    logger.info("Rows: %d Cols: %d", *images.shape[1:])
    with create_database(args.database, args.backend) as database:
        for index in processed(range(len(images)), len(images), every=10_000):
            datum = raw_datum(images[index, None], labels.item(index))
            database.put(b"%08d" % index, datum.SerializeToString())
