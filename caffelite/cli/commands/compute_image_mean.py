"""Compute the mean image of a database, and the mean of each channel.

The output is a file for `mean_file`; the logged values are for `mean_value`.
"""

from __future__ import annotations

import itertools
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from caffelite.cli.commands._databases import add_backend, processed
from caffelite.cli.flags import Parser
from caffelite.core.storage import Array
from caffelite.data.database import Database
from caffelite.data.datums import parse_datums, sample_array
from caffelite.data.transform import dimensions
from caffelite.errors import ShapeError
from caffelite.formats.files import atomic_write
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import BlobProto

_RECORDS_AT_ONCE = 32


def add_arguments(parser: Parser) -> None:
    parser.add_argument("database", help="the folder of the database")
    parser.add_argument("output", nargs="?", help="the .binaryproto file to write")
    add_backend(parser)


def run(args: Namespace) -> None:
    database = Database(args.database, args.backend)
    if args.output is None:
        mean = _mean_image(database)
    else:
        with atomic_write(args.output) as temporary:  # First, so that a bad path costs no time.
            mean = _mean_image(database)
            logger.info("Write to %s", args.output)
            temporary.write_bytes(_as_blob(mean).SerializeToString())
    logger.info("Number of channels: %d", len(mean))
    for channel, plane in enumerate(mean):
        logger.info("mean_value channel [%d]: %g", channel, plane.mean())


def _images(database: Database) -> Iterator[tuple[str, Array]]:
    all_keys = database.all_keys()
    while keys := list(itertools.islice(all_keys, _RECORDS_AT_ONCE)):
        samples, _ = parse_datums(database.name, keys, database.values(keys))
        for index, pair in enumerate(zip(samples.pixels, samples.shapes, strict=True)):
            yield samples.name(index), sample_array(*pair)


def _mean_image(database: Database) -> Array:
    logger.info("Starting iteration")
    images = processed(_images(database), database.count, every=10_000)
    first_name, first = next(images)
    total = first.astype(np.float64)  # A float32 sum is inexact from 66,000 images on.
    count = 1
    for name, image in images:
        if image.shape != total.shape:
            raise ShapeError(
                f"{name} is {dimensions(image.shape)}, but {first_name} is "
                f"{dimensions(total.shape)}. A mean needs images of one size: convert them with "
                "-resize_height and -resize_width."
            )
        total += image
        count += 1
    return total / count


def _as_blob(mean: Array) -> BlobProto:
    """With the old four dimensions, as Caffe writes it: scripts read `blob.height` and the like."""
    channels, height, width = mean.shape
    return BlobProto(num=1, channels=channels, height=height, width=width, data=mean.flat)
