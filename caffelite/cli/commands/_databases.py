"""What the commands that read or write databases share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

from caffelite.cli.flags import Parser
from caffelite.cli.progress import progress
from caffelite.data.database import BACKENDS
from caffelite.logs import logger

_T = TypeVar("_T")


def add_backend(parser: Parser, name: str = "--backend") -> None:
    parser.add_argument(
        name, default="lmdb", type=str.lower, choices=BACKENDS, help="the kind of database"
    )


def processed(items: Iterable[_T], total: int | None, every: int) -> Iterator[_T]:
    """Iterate with a progress bar, and with Caffe's log line now and then and at the end."""
    count = 0
    for count, item in enumerate(progress(items, "images", total), 1):
        yield item
        if count % every == 0:
            logger.info("Processed %d files.", count)
    if count % every:
        logger.info("Processed %d files.", count)
