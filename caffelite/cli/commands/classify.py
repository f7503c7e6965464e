"""Print the most likely classes of image files.

Images are resized to the net's input and given to it as Caffe's models expect: BGR, from 0 to 255,
less the mean. Name the mean and the scale that the net was trained with.
"""

from __future__ import annotations

from argparse import Namespace

import numpy as np

from caffelite.cli.commands import _nets, _pictures
from caffelite.cli.flags import Parser, positive_int
from caffelite.core.storage import Array
from caffelite.data.lists import read_lines
from caffelite.errors import DataError
from caffelite.logs import printable


def add_arguments(parser: Parser) -> None:
    _pictures.add_arguments(parser)
    parser.add_argument("--labels", help="a text file with the name of one class on each line")
    parser.add_argument("--top", type=positive_int, default=5, help="how many classes to print")
    parser.add_switch("oversample", "average ten crops instead of taking the central one")
    _nets.add_precision_flags(parser)
    _nets.add_gpu_flag(parser)


def run(args: Namespace) -> None:
    _nets.use_device(args.gpu)
    classifier = _pictures.make_classifier(args, one_at_a_time=not args.oversample)
    _nets.use_precision(classifier, args)
    names = [line.text for line in read_lines(args.labels, "label file")] if args.labels else None
    failures = len(args.images)
    for path, image in _pictures.readable_images(classifier, args.images):
        scores = classifier.predict([image], args.oversample).ravel()
        print(_report(path, scores, names, args))
        failures -= 1
    if failures:
        raise DataError(f"{failures} of {len(args.images)} images could not be read")


def _report(path: str, scores: Array, names: list[str] | None, args: Namespace) -> str:
    """In the words of Caffe's example program."""
    if names and len(names) != len(scores):
        raise DataError(
            f'"{args.labels}" names {len(names)} classes, but the net has {len(scores)}'
        )
    lines = [f"---------- Prediction for {path} ----------"]
    for index in np.argsort(-scores, kind="stable")[: args.top]:
        lines.append(f'{scores[index]:.4f} - "{names[index] if names else index}"')
    return "\n".join(map(printable, lines))
