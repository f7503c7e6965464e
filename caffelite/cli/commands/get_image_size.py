"""List the name, height and width of each image, for SSD's name_size_file.

An image that cannot be read is left out with a warning, as convert_annoset leaves it out, so the
lines stay in step with the records of a database that was made from the same list.
"""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import PurePath

from caffelite.cli.commands._databases import processed
from caffelite.cli.flags import Parser
from caffelite.data.lists import listed_path, read_lines
from caffelite.data.pair_lists import Pair, read_pair_list
from caffelite.errors import DataError, FileError, LimitError, UsageError, located
from caffelite.formats.files import atomic_write
from caffelite.formats.images import read_image
from caffelite.logs import logger


def add_arguments(parser: Parser) -> None:
    parser.add_argument("root", help="the folder that the list's paths start from")
    parser.add_argument("list", help="a list for convert_annoset, or one of images alone")
    parser.add_argument("output", help="the file to write")
    parser.add_argument(
        "--name_id_file", metavar="FILE", help="lines `name number`, to write numbers for names"
    )


def run(args: Namespace) -> None:
    root = os.path.join(args.root, "")
    pairs = read_pair_list(args.list, root, "annotation file", optional=True)
    if os.path.exists(args.output) and os.path.samefile(args.output, args.list):
        raise UsageError(f'the output would replace the list "{args.list}"; give it another name')
    names = _numbers(pairs, args.name_id_file) if args.name_id_file else list(map(_name, pairs))
    logger.info("A total of %d images.", len(pairs))
    lines = []
    for pair, name in zip(processed(pairs, len(pairs), every=1000), names, strict=True):
        try:
            height, width, _ = read_image(root + pair.image).shape
            lines.append(f"{name} {height} {width}\n")
        except (FileError, DataError, LimitError) as error:
            logger.warning("Skipping %s: %s", pair.place, error)
    if not lines:
        raise DataError(f'none of the {len(pairs)} images in "{args.list}" could be read')
    with atomic_write(args.output) as temporary:
        temporary.write_bytes(os.fsencode("".join(lines)))


def _name(pair: Pair) -> str:
    return PurePath(pair.image).stem


def _numbers(pairs: list[Pair], path: str) -> list[str]:
    numbers: dict[str, str] = {}
    with located(file=path):
        for line in read_lines(path, "list of names and numbers"):
            *name, number = line.text.rsplit(None, 1)
            if not (name and number.isdecimal()):
                raise line.fault("write an image's name, a space and a whole number")
            if numbers.setdefault(listed_path(name[0]), number) != number:
                raise line.fault("an earlier line gives this name another number")
        for pair in pairs:
            if _name(pair) not in numbers:
                raise DataError(f'there is no number for "{_name(pair)}" ({pair.place})')
    return [numbers[_name(pair)] for pair in pairs]
