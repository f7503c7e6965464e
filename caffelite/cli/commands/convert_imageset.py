"""Make a database from image files and a list of lines `path label`.

An image that cannot be read is left out with a warning. The database appears only once it is
complete, and never replaces another.
"""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from caffelite.cli.commands._databases import add_backend, processed
from caffelite.cli.flags import Parser
from caffelite.core.cpu import get_num_threads
from caffelite.core.storage import Shape
from caffelite.data.database import create_database, require_new
from caffelite.data.datums import raw_datum
from caffelite.data.lists import ImageList, read_image_list
from caffelite.data.prefetch import decode_all
from caffelite.data.transform import dimensions
from caffelite.errors import DataError, FileError, LimitError, ShapeError, UsageError, located
from caffelite.formats.files import read_bytes
from caffelite.formats.images import decode_image, encode_image, resize
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import Datum

_MAX_KEY_BYTES = 511  # LMDB's limit. The number at the front keeps a shortened key unique.
_IMAGES_AT_ONCE = 32


class _Converted(NamedTuple):
    datum: bytes
    shape: Shape


def add_arguments(parser: Parser) -> None:
    parser.add_argument("root", help="put before each path in the list, as in images/")
    parser.add_argument("list", help="the list file")
    parser.add_argument("database", help="the folder to create")
    add_backend(parser)
    parser.add_switch("gray", "store one channel instead of three")
    parser.add_switch("shuffle", "store the images in random order")
    parser.add_argument("--resize_width", type=int, default=0, help="the width to resize to")
    parser.add_argument("--resize_height", type=int, default=0, help="the height to resize to")
    parser.add_switch("check_size", "stop unless all images have the same size")
    parser.add_switch("encoded", "store compressed image files instead of pixels")
    parser.add_argument("--encode_type", default="", help="png or jpg; implies -encoded")


def run(args: Namespace) -> None:
    size = args.resize_height, args.resize_width
    if any(size) and min(size) < 1:
        raise UsageError("-resize_height and -resize_width must both be given, and be 1 or more")
    require_new([args.database])
    images = read_image_list(args.list, args.root)
    _require_class_numbers(images)
    _require_root(args.root, images.paths[0])
    order = list(range(len(images.paths)))
    if args.shuffle:
        logger.info("Shuffling data")
        np.random.default_rng().shuffle(order)
    logger.info("A total of %d images.", len(order))
    with create_database(args.database, args.backend) as database:
        for key, datum in _records(images, order, args):
            database.put(key, datum)


def _require_class_numbers(images: ImageList) -> None:
    advice = "An ImageData layer can read such a list directly."
    if (count := images.labels.shape[1]) > 1:
        raise DataError(f"{images.place(0)} has {count} labels, but a Datum holds one. {advice}")
    labels = images.labels[:, 0]
    for index in np.flatnonzero(
        (labels % 1 != 0) | (labels < -(2**31)) | (labels >= 2**31)
    ).tolist():
        raise DataError(
            f"{images.place(index)} has the label {labels[index]:.12g}, but a Datum holds a whole "
            f"number of 32 bits. {advice}"
        )


def _require_root(root: str, path: str) -> None:
    if not os.path.exists(root + path) and root and os.path.exists(f"{root}/{path}"):
        raise UsageError(f'the root is put before each path as it stands; write "{root}/"')


def _records(images: ImageList, order: list[int], args: Namespace) -> Iterator[tuple[bytes, bytes]]:
    first: tuple[int, Shape] | None = None
    stored = 0
    results = processed(_convert_all(images, order, args), len(order), every=1000)
    for number, (result, index) in enumerate(zip(results, order, strict=True)):
        if isinstance(result, str):
            logger.warning("Skipping %s: %s", images.place(index), result)
            continue
        first = first or (index, result.shape)
        if args.check_size and result.shape != first[1]:
            raise ShapeError(
                f'"{images.paths[index]}" ({images.place(index)}) is {dimensions(result.shape)}, '
                f'but "{images.paths[first[0]]}" is {dimensions(first[1])}'
            )
        stored += 1
        yield os.fsencode(f"{number:08d}_{images.paths[index]}")[:_MAX_KEY_BYTES], result.datum
    if stored == 0:
        raise DataError(f'none of the {len(order)} images in "{images.name}" could be read')
    if stored < len(order):
        logger.warning("%d of %d images were skipped", len(order) - stored, len(order))


def _convert_all(
    images: ImageList, order: list[int], args: Namespace
) -> Iterator[_Converted | str]:
    """Each image's Datum, or else why it cannot be read."""

    def attempt(index: int) -> _Converted | str:
        try:
            return _convert(args.root + images.paths[index], int(images.labels[index, 0]), args)
        except (FileError, DataError, LimitError) as error:
            return str(error)

    for start in range(0, len(order), _IMAGES_AT_ONCE):
        yield from decode_all(attempt, order[start : start + _IMAGES_AT_ONCE], get_num_threads())


def _convert(path: str, label: int, args: Namespace) -> _Converted:
    content = read_bytes(path, "image")
    with located(file=path):
        image = decode_image(content, not args.gray, path)
        if args.resize_height:
            image = resize(image, args.resize_height, args.resize_width)
        pixels = image.transpose(2, 0, 1)
        if not (args.encoded or args.encode_type):
            return _Converted(raw_datum(pixels, label), pixels.shape)
        if not _can_stay(path, content, args):
            content = encode_image(image, args.encode_type or os.path.splitext(path)[1])
    datum = Datum(data=content, label=label, encoded=True)
    return _Converted(datum.SerializeToString(), pixels.shape)


def _can_stay(path: str, content: bytes, args: Namespace) -> bool:
    """Whether the file is already what is asked for, so that encoding could only lose detail."""
    extension, wanted = (
        name.lower().lstrip(".").replace("jpeg", "jpg")
        for name in (os.path.splitext(path)[1], args.encode_type)
    )
    if args.resize_height or wanted not in ("", extension):
        return False
    return not args.gray or decode_image(content, color=None).shape[2] == 1
