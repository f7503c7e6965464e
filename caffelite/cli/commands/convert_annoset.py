"""Make a database for SSD from image files and the files that give their boxes.

With -anno_type detection, the list has lines `image annotation_file`. All annotation files are read
first, and if one has a fault, no database is made. An image that cannot be read is left out with a
warning. The database appears only once it is complete, and never replaces another.
"""

from __future__ import annotations

import os
from argparse import Namespace

from caffelite.cli.commands import _image_records as records
from caffelite.cli.commands._image_records import Converted, Listed, Size
from caffelite.cli.flags import Parser
from caffelite.cli.progress import progress
from caffelite.data.annotations import READERS, Annotations, Box, Labels, read_annotations
from caffelite.data.pair_lists import Pair, read_pair_list
from caffelite.errors import CaffeliteError, DataError, FileError, UsageError
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import AnnotatedDatum, AnnotationGroup, NormalizedBBox

_FAULTS_SHOWN = 20
_ROUNDING = 0.01  # Of a pixel. COCO's x + width can pass the image's edge by so much.


def add_arguments(parser: Parser) -> None:
    records.add_arguments(parser)
    parser.add_argument(
        "--anno_type",
        default="classification",
        choices=("classification", "detection"),
        help="whether a label or an annotation file follows each image in the list",
    )
    parser.add_argument(
        "--label_type", default="xml", choices=READERS, help="the format of the annotation files"
    )
    parser.add_argument("--label_map_file", metavar="FILE", help="the classes' names and numbers")
    parser.add_switch("check_label", "stop if the label map repeats a name or a number")
    parser.add_argument("--min_dim", type=int, default=0, help="enlarge shorter sides to this")
    parser.add_argument("--max_dim", type=int, default=0, help="shrink longer sides to this")


def run(args: Namespace) -> None:
    records.check_arguments(args)
    if args.anno_type == "detection":
        _convert_with_boxes(args)
    elif args.label_map_file:
        raise UsageError("-label_map_file is for boxes; add -anno_type detection")
    else:
        records.write_database(args, records.read_classified(args), _plain_record, _new_size)


def _plain_record(index: int, image: Converted) -> bytes:
    return AnnotatedDatum(datum=image.datum).SerializeToString()


def _new_size(args: Namespace, size: Size) -> Size:
    if args.min_dim <= 0 and args.max_dim <= 0:
        return records.asked_size(args, size)
    scale = max(args.min_dim / min(size), 1)
    if args.max_dim > 0:
        scale = min(scale, args.max_dim / max(size))
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _convert_with_boxes(args: Namespace) -> None:
    if not args.label_map_file:
        raise UsageError("-anno_type detection needs -label_map_file")
    labels = Labels(args.label_map_file, strict=args.check_label)
    pairs = read_pair_list(args.list, args.root, "annotation file")
    records.require_root(args.root, pairs[0].image)
    annotations = _read_all(pairs, labels, args)

    def record(index: int, image: Converted) -> bytes:
        groups = _groups(annotations[index], image.original_size, args.root + pairs[index].other)
        message = AnnotatedDatum(datum=image.datum, type="BBOX", annotation_group=groups)
        return message.SerializeToString()

    images = [Listed(pair.image, pair.place, label=-1) for pair in pairs]
    records.write_database(args, images, record, _new_size)


def _read_all(pairs: list[Pair], labels: Labels, args: Namespace) -> list[Annotations]:
    """All faults are named in one run, so that they can be mended in one go."""
    if not any(os.path.exists(args.root + pair.other) for pair in pairs):
        raise FileError(
            f'none of the annotation files exists, such as "{args.root + pairs[0].other}" '
            f"({pairs[0].place})"
        )
    found, faults = [], 0
    for pair in progress(pairs, "annotation files"):
        if not os.path.exists(path := args.root + pair.other):
            logger.warning('%s: "%s" does not exist, so the image gets no boxes', pair.place, path)
            found.append(Annotations([]))
            continue
        try:
            found.append(read_annotations(path, args.label_type, labels))
        except CaffeliteError as error:
            if (faults := faults + 1) <= _FAULTS_SHOWN:
                logger.error("%s", error)
    if faults:
        shown = f"the first {_FAULTS_SHOWN}" if faults > _FAULTS_SHOWN else "them"
        raise DataError(
            f"{faults} of {len(pairs)} annotation files cannot be used as -label_type "
            f"{args.label_type}, so no database is made. The lines above name {shown}."
        )
    if not any(each.boxes for each in found):
        logger.warning("No annotation file has a box, so no detector can learn from this database.")
    return found


def _groups(annotations: Annotations, image_size: Size, path: str) -> list[AnnotationGroup]:
    """Boxes by label, in order of first appearance, as fractions of the size that is stated."""
    height, width = size = annotations.size or image_size
    if size != image_size:
        logger.warning(
            "%s: it is for an image %g wide and %g high, but that is %d wide and %d high. %s",
            *(path, width, height, *image_size[::-1]),
            "Was one of them turned, as by EXIF?"
            if size == image_size[::-1]
            else "Boxes are scaled.",
        )
    groups: dict[int, AnnotationGroup] = {}
    for box in annotations.boxes:
        if doubt := _doubt_about(box, height, width):
            logger.warning("%s: %s %s", path, box, doubt)
        x1, y1, x2, y2 = box.corners
        bbox = NormalizedBBox(xmin=x1 / width, ymin=y1 / height, xmax=x2 / width, ymax=y2 / height)
        bbox.difficult = box.is_difficult
        group = groups.setdefault(box.label, AnnotationGroup(group_label=box.label))
        group.annotation.add(instance_id=len(group.annotation), bbox=bbox)
    return list(groups.values())


def _doubt_about(box: Box, height: float, width: float) -> str | None:
    x1, y1, x2, y2 = box.corners
    image = f"the image, which is {width:g} wide and {height:g} high. It is stored"
    if min(x2, width) <= max(x1, 0) or min(y2, height) <= max(y1, 0):
        return f"has no area inside {image}, but training leaves it out."
    if max(-x1, -y1, x2 - width, y2 - height) > _ROUNDING:
        return f"reaches outside {image}, and training cuts it to fit."
    return None
