"""Make a database from image files and a list of lines `path label`.

An image that cannot be read is left out with a warning. The database appears only once it is
complete, and never replaces another.
"""

from __future__ import annotations

from argparse import Namespace

from caffelite.cli.commands import _image_records as records
from caffelite.cli.flags import Parser


def add_arguments(parser: Parser) -> None:
    records.add_arguments(parser)


def run(args: Namespace) -> None:
    records.check_arguments(args)
    images = records.read_classified(args)
    records.write_database(args, images, lambda _, image: image.datum.SerializeToString())
