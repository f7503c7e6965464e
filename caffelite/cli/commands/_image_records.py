"""What convert_imageset and convert_annoset share: from listed image files to a database."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from caffelite.cli.commands._databases import add_backend, processed
from caffelite.cli.flags import Parser
from caffelite.core.cpu import get_num_threads
from caffelite.core.storage import Shape
from caffelite.data.augmentation.resizing import resize
from caffelite.data.database import create_database, require_new
from caffelite.data.datums import raw_datum
from caffelite.data.lists import read_image_list
from caffelite.data.prefetch import decode_all
from caffelite.data.transform import dimensions
from caffelite.errors import DataError, FileError, LimitError, ShapeError, UsageError, located
from caffelite.formats.files import read_bytes
from caffelite.formats.images import decode_image, encode_image
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import Datum

_MAX_KEY_BYTES = 511  # LMDB's limit. The number at the front keeps a shortened key unique.
_IMAGES_AT_ONCE = 32

Size = tuple[int, int]  # Height and width.


class Listed(NamedTuple):
    path: str  # As written, without the root.
    place: str
    label: int


class Converted(NamedTuple):
    datum: Datum
    shape: Shape
    original_size: Size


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


def check_arguments(args: Namespace) -> None:
    size = args.resize_height, args.resize_width
    if any(size) and min(size) < 1:
        raise UsageError("-resize_height and -resize_width must both be given, and be 1 or more")
    require_new([args.database])


def asked_size(args: Namespace, size: Size) -> Size:
    return (args.resize_height, args.resize_width) if args.resize_height else size


def read_classified(args: Namespace) -> list[Listed]:
    """A list of lines `path label`."""
    images, advice = (
        read_image_list(args.list, args.root),
        "An ImageData layer can read such a list",
    )
    if (count := images.labels.shape[1]) > 1:
        raise DataError(
            f"{images.place(0)} has {count} labels, but a Datum holds one. {advice} directly."
        )
    labels = images.labels[:, 0]
    is_wrong = (labels % 1 != 0) | (labels < -(2**31)) | (labels >= 2**31)
    for index in np.flatnonzero(is_wrong).tolist():
        raise DataError(
            f"{images.place(index)} has the label {labels[index]:.12g}, but a Datum holds a whole "
            f"number of 32 bits. {advice} directly."
        )
    require_root(args.root, images.paths[0])
    return [Listed(path, images.place(n), int(labels[n])) for n, path in enumerate(images.paths)]


def require_root(root: str, path: str) -> None:
    if not os.path.exists(root + path) and root and os.path.exists(f"{root}/{path}"):
        raise UsageError(f'the root is put before each path as it stands; write "{root}/"')


def write_database(
    args: Namespace,
    images: list[Listed],
    record: Callable[[int, Converted], bytes],
    new_size: Callable[[Namespace, Size], Size] = asked_size,
) -> None:
    """`record` makes the value to store for the image with an index."""
    order = list(range(len(images)))
    if args.shuffle:
        logger.info("Shuffling data")
        np.random.default_rng().shuffle(order)
    logger.info("A total of %d images.", len(order))
    ordered = [images[index] for index in order]
    with create_database(args.database, args.backend) as database:
        for number, converted in _readable(ordered, _convert_all(ordered, args, new_size), args):
            key = os.fsencode(f"{number:08d}_{ordered[number].path}")[:_MAX_KEY_BYTES]
            database.put(key, record(order[number], converted))


def _readable(
    images: list[Listed], results: Iterator[Converted | str], args: Namespace
) -> Iterator[tuple[int, Converted]]:
    first: tuple[str, Shape] | None = None
    stored = 0
    for number, result in enumerate(processed(results, len(images), every=1000)):
        image = images[number]
        if isinstance(result, str):
            logger.warning("Skipping %s: %s", image.place, result)
            continue
        first = first or (image.path, result.shape)
        if args.check_size and result.shape != first[1]:
            raise ShapeError(
                f'"{image.path}" ({image.place}) is {dimensions(result.shape)}, '
                f'but "{first[0]}" is {dimensions(first[1])}'
            )
        stored += 1
        yield number, result
    if stored == 0:
        raise DataError(f'none of the {len(images)} images in "{args.list}" could be read')
    if stored < len(images):
        logger.warning("%d of %d images were skipped", len(images) - stored, len(images))


def _convert_all(
    images: list[Listed], args: Namespace, new_size: Callable[[Namespace, Size], Size]
) -> Iterator[Converted | str]:
    """Each image's Datum, or else why it cannot be read."""

    def attempt(image: Listed) -> Converted | str:
        try:
            return _convert(args.root + image.path, image.label, args, new_size)
        except (FileError, DataError, LimitError) as error:
            return str(error)

    for start in range(0, len(images), _IMAGES_AT_ONCE):
        yield from decode_all(attempt, images[start : start + _IMAGES_AT_ONCE], get_num_threads())


def _convert(
    path: str, label: int, args: Namespace, new_size: Callable[[Namespace, Size], Size]
) -> Converted:
    content = read_bytes(path, "image")
    with located(file=path):
        original = decode_image(content, not args.gray, path)
        size = original.shape[0], original.shape[1]
        image = resize(original, *new_size(args, size))
        planes = image.transpose(2, 0, 1)
        if not (args.encoded or args.encode_type):
            return Converted(raw_datum(planes, label), planes.shape, size)
        if args.resize_height or image is not original or not _can_stay(path, content, args):
            content = encode_image(image, args.encode_type or os.path.splitext(path)[1])
    return Converted(Datum(data=content, label=label, encoded=True), planes.shape, size)


def _can_stay(path: str, content: bytes, args: Namespace) -> bool:
    """Whether the file is already what is asked for, so that encoding could only lose detail."""
    extension, wanted = (
        name.lower().lstrip(".").replace("jpeg", "jpg")
        for name in (os.path.splitext(path)[1], args.encode_type)
    )
    if wanted not in ("", extension):
        return False
    return not args.gray or decode_image(content, color=None).shape[2] == 1
