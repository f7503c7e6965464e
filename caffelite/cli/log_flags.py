"""The flags of glog, Caffe's logging library, that shell scripts commonly pass to any command."""

from __future__ import annotations

import argparse
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path

from caffelite import logs
from caffelite.cli.flags import Parser
from caffelite.formats.files import writing

_NEWEST = "caffelite.INFO"


def add_arguments(parser: Parser) -> None:
    group = parser.add_argument_group("logging")
    group.add_argument(
        "--log_dir",
        metavar="FOLDER",
        default=os.environ.get("GLOG_log_dir"),  # noqa: SIM112
        help=f"also write the log to a new file in this folder, and link {_NEWEST} to it",
    )
    group.add_argument(
        "--minloglevel", type=int, metavar="N", help="1 hides information, 2 also warnings"
    )
    for name in ("logtostderr", "alsologtostderr", "colorlogtostderr"):
        parser.add_switch(name, argparse.SUPPRESS)  # Accepted; lines always go to stderr.


class _LogFile(logging.FileHandler):
    """A log that cannot be written stops no work: its fault is kept until the command ends."""

    fault: OSError | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if self.fault is None:
            try:
                self.stream = self.stream or self._open()
                print(self.format(record), file=self.stream, flush=True)
            except OSError as error:
                self.fault = error

    def format(self, record: logging.LogRecord) -> str:
        return logs.glog_line(record)

    def _open(self) -> TextIOWrapper:
        """Runs at the first line, so a command that logs nothing leaves the link alone."""
        stream, path = super()._open(), Path(self.baseFilename)
        link = path.with_name(_NEWEST)
        with suppress(OSError):  # The file system may lack links, or the name be a user's file.
            if link.is_symlink():
                link.unlink()
            link.symlink_to(path.name)
        return stream


@contextmanager
def applied(args: argparse.Namespace) -> Iterator[None]:
    logs.init_log(args.minloglevel)
    if not args.log_dir:
        yield
        return
    folder = Path(args.log_dir)
    path = folder / f"{_NEWEST}.{time.strftime('%Y%m%d-%H%M%S')}.{os.getpid()}"
    with writing(path):
        folder.mkdir(parents=True, exist_ok=True)
    handler = _LogFile(path, encoding="utf-8", delay=True)
    logs.logger.addHandler(handler)
    try:
        yield
    finally:
        logs.logger.removeHandler(handler)
        with suppress(OSError):  # It tries the write that has failed once more.
            handler.close()
    if handler.fault:
        with writing(path):
            raise handler.fault
