"""Print the most likely classes of image files.

Images are resized to the net's input and given to it as Caffe's models expect: BGR, from 0 to 255,
less the mean. Name the mean and the scale that the net was trained with.
"""

from __future__ import annotations

import argparse
import io
from argparse import Namespace

import numpy as np

from caffelite.classifier import Classifier
from caffelite.cli.commands._nets import add_gpu_flag, use_device
from caffelite.cli.flags import Parser, comma_list, positive_int
from caffelite.cli.progress import progress
from caffelite.core.storage import Array
from caffelite.data.lists import read_lines
from caffelite.data.transform import dimensions
from caffelite.errors import CaffeliteError, DataError, ShapeError, UsageError, located
from caffelite.formats.files import read_bytes, wrong_file
from caffelite.io import load_image
from caffelite.logs import logger, printable
from caffelite.proto.arrays import read_blob_file


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in comma_list(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f'must be numbers and commas, not "{text}"') from None


def _size(text: str) -> list[int]:
    sides = [positive_int(word) for word in comma_list(text)]
    if len(sides) != 2:
        raise argparse.ArgumentTypeError(f'must be a height, a comma and a width, not "{text}"')
    return sides


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", help="the deploy prototxt")
    parser.add_argument("weights", help="the caffemodel")
    parser.add_argument("images", nargs="+", help="image files")
    parser.add_argument("--labels", help="a text file with the name of one class on each line")
    parser.add_argument("--top", type=positive_int, default=5, help="how many classes to print")
    parser.add_argument("--mean_file", help="the mean, as .binaryproto or .npy")
    parser.add_argument("--mean_value", type=_numbers, help="the mean, as in 104,117,123")
    parser.add_argument("--raw_scale", type=float, default=255, help="the value of white")
    parser.add_argument("--input_scale", type=float, help="a factor applied after the mean")
    parser.add_switch("rgb", "give the net RGB instead of BGR")
    parser.add_argument("--images_dim", type=_size, help="resize to this, as in 256,256, and crop")
    parser.add_switch("oversample", "average ten crops instead of taking the central one")
    add_gpu_flag(parser)


def run(args: Namespace) -> None:
    use_device(args.gpu)
    classifier = _classifier(args)
    names = [line.text for line in read_lines(args.labels, "label file")] if args.labels else None
    color = classifier.blobs[classifier.inputs[0]].channels != 1
    failures = 0
    for path in progress(args.images, "images"):
        try:
            image = load_image(path, color)
        except CaffeliteError as error:  # The other images still get their answers.
            logger.error("%s", error)
            failures += 1
            continue
        scores = classifier.predict([image], args.oversample).ravel()
        print(_report(path, scores, names, args))
    if failures:
        raise DataError(f"{failures} of {len(args.images)} images could not be read")


def _classifier(args: Namespace) -> Classifier:
    if args.mean_file and args.mean_value:
        raise UsageError("give -mean_file or -mean_value, not both")
    classifier = Classifier(
        args.model, args.weights, args.images_dim, None, args.input_scale, args.raw_scale
    )
    name = classifier.inputs[0]
    shape = classifier.blobs[name].shape[1:]
    if not args.oversample:
        classifier.blobs[name].reshape(1, *shape)  # Deploy files often ask for ten at once.
    if shape[0] == 3 and not args.rgb:
        classifier.transformer.set_channel_swap(name, (2, 1, 0))
    if args.mean_value:
        values = args.mean_value * (shape[0] if len(args.mean_value) == 1 else 1)
        classifier.transformer.set_mean(name, np.array(values))
    if args.mean_file:
        with located(file=args.mean_file):
            classifier.transformer.set_mean(name, _fitted(_read_mean(args.mean_file), shape))
    return classifier


def _read_mean(path: str) -> Array:
    if not path.lower().endswith(".npy"):
        return read_blob_file(path)
    content = read_bytes(path, "mean file")
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False).astype(np.float64)
    except (ValueError, TypeError) as error:
        raise wrong_file(path, "mean file", error) from error


def _fitted(mean: Array, shape: tuple[int, ...]) -> Array:
    """The mean image if it has the input's size; else, as in Caffe's example, a value a channel."""
    if mean.ndim == 1:
        return mean
    image = mean.reshape((1, *mean.shape)[-3:]) if mean.shape[:-3] in ((), (1,)) else mean
    if image.ndim != 3 or len(image) != shape[0] or image.size == 0:
        raise ShapeError(f"the mean is {dimensions(mean.shape)}, the input {dimensions(shape)}")
    if image.shape == shape:
        return image
    logger.info("The mean is %s, so each channel's average is used", dimensions(image.shape))
    return np.asarray(image.mean(axis=(1, 2)))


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
