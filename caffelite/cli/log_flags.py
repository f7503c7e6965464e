"""The flags of glog, Caffe's logging library, that shell scripts commonly pass to any command."""

from __future__ import annotations

import argparse
import logging
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from caffelite import logs
from caffelite.cli.flags import Parser


def add_arguments(parser: Parser) -> None:
    group = parser.add_argument_group("logging")
    group.add_argument(
        "--log_dir",
        metavar="FOLDER",
        default=os.environ.get("GLOG_log_dir"),  # noqa: SIM112
        help="also write the log to a new file in this folder",
    )
    group.add_argument(
        "--minloglevel", type=int, metavar="N", help="1 hides information, 2 also warnings"
    )
    for name in ("logtostderr", "alsologtostderr", "colorlogtostderr"):
        parser.add_switch(name, argparse.SUPPRESS)  # Accepted; lines always go to stderr.


class _LogFile(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        return logs.glog_line(record)


@contextmanager
def applied(args: argparse.Namespace) -> Iterator[None]:
    logs.init_log(args.minloglevel)
    if not args.log_dir:
        yield
        return
    folder = Path(args.log_dir)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"caffelite.INFO.{time.strftime('%Y%m%d-%H%M%S')}.{os.getpid()}"
    with closing(_LogFile(path, encoding="utf-8", delay=True)) as handler:
        logs.logger.addHandler(handler)
        try:
            yield
        finally:
            logs.logger.removeHandler(handler)
