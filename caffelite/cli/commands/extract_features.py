"""Run a net that has a data layer, and store some of its blobs in databases.

Each row of a blob becomes one Datum with `float_data`. The net runs in the TEST phase.
"""

from __future__ import annotations

import itertools
import math
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack

from caffelite.cli.commands._databases import add_backend
from caffelite.cli.commands._nets import add_fork_flag, use_device
from caffelite.cli.flags import Parser, comma_list, positive_int
from caffelite.cli.progress import progress
from caffelite.core.blob import Blob
from caffelite.data.database import create_database, require_new
from caffelite.errors import UsageError, suggestion
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.proto.caffe_pb2 import TEST, Datum


def add_arguments(parser: Parser) -> None:
    parser.add_argument("weights", help="the caffemodel")
    parser.add_argument("model", help="the net's prototxt")
    parser.add_argument("blobs", type=comma_list, help="the blobs to store, as in fc6,fc7")
    parser.add_argument("databases", type=comma_list, help="a folder to create for each blob")
    parser.add_argument("batches", type=positive_int, help="the number of forward passes")
    add_backend(parser, "backend")
    parser.add_argument("mode", nargs="?", default="CPU", type=str.upper, choices=("CPU", "GPU"))
    parser.add_argument("device", nargs="?", default=0, type=int, help="the GPU's number")
    add_fork_flag(parser)


def run(args: Namespace) -> None:
    folders = {os.path.abspath(name) for name in args.databases}
    if not 0 < len(args.blobs) == len(args.databases) == len(folders):
        raise UsageError(
            f"each blob needs a database of its own, but there are {len(args.blobs)} blob(s) "
            f"and {len(folders)} database(s)"
        )
    require_new(args.databases)
    use_device([args.device] if args.mode == "GPU" else None)
    net = Net(args.model, TEST, weights=args.weights, fork=args.fork)
    _check_net(net, args)
    logger.info("Extracting Features")
    for name, count in zip(args.blobs, _extract(net, args), strict=True):
        logger.info("Extracted features of %d query images for feature blob %s", count, name)
    logger.info("Successfully extracted the features!")


def _check_net(net: Net, args: Namespace) -> None:
    for name in args.blobs:
        if name not in net.blobs:
            raise UsageError(f'"{args.model}" has no blob "{name}".{suggestion(name, net.blobs)}')
    if net.inputs:
        raise UsageError(
            f'nothing would fill the input "{net.inputs[0]}" of "{args.model}"; '
            "replace it with a data layer, such as ImageData"
        )


def _extract(net: Net, args: Namespace) -> list[int]:
    """Fill the databases, and return how many records each has."""
    numbers = [itertools.count() for _ in args.blobs]
    with ExitStack() as stack:
        databases = [
            stack.enter_context(create_database(name, args.backend)) for name in args.databases
        ]
        for _ in progress(range(args.batches), "batches"):
            net.forward()
            for name, database, number in zip(args.blobs, databases, numbers, strict=True):
                for datum in _datums(net.blobs[name]):
                    database.put(b"%010d" % next(number), datum)
    return [next(number) for number in numbers]


def _datums(blob: Blob) -> Iterator[bytes]:
    """Missing axes count as 1, and any beyond the fourth are folded into the width."""
    num, channels, height, *rest = (*blob.shape, 1, 1, 1)
    width = math.prod(rest)
    for row in blob.read().reshape(num, channels * height * width):
        datum = Datum(channels=channels, height=height, width=width, float_data=row.tolist())
        yield datum.SerializeToString()
