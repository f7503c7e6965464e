"""The flags and steps of the commands that give image files to a deploy net."""

from __future__ import annotations

import argparse
import io
from argparse import Namespace
from collections.abc import Iterator, Sequence

import numpy as np

from caffelite.classifier import Classifier
from caffelite.cli.flags import Parser, comma_list, positive_int
from caffelite.cli.progress import progress
from caffelite.core.storage import Array
from caffelite.data.transform import dimensions
from caffelite.errors import CaffeliteError, ShapeError, UsageError, located
from caffelite.formats.files import read_bytes, wrong_file
from caffelite.io import load_image
from caffelite.logs import logger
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
    parser.add_argument("--mean_file", help="the mean, as .binaryproto or .npy")
    parser.add_argument("--mean_value", type=_numbers, help="the mean, as in 104,117,123")
    parser.add_argument("--raw_scale", type=float, default=255, help="the value of white")
    parser.add_argument("--input_scale", type=float, help="a factor applied after the mean")
    parser.add_switch("rgb", "give the net RGB instead of BGR")
    parser.add_argument("--images_dim", type=_size, help="resize to this, as in 256,256, and crop")


def readable_images(classifier: Classifier, paths: Sequence[str]) -> Iterator[tuple[str, Array]]:
    """With a progress bar. A file that cannot be read is logged, and the others still count."""
    color = classifier.blobs[classifier.inputs[0]].channels != 1
    for path in progress(paths, "images"):
        try:
            image = load_image(path, color)
        except CaffeliteError as error:
            logger.error("%s", error)
        else:
            yield path, image


def make_classifier(args: Namespace, *, one_at_a_time: bool) -> Classifier:
    if args.mean_file and args.mean_value:
        raise UsageError("give -mean_file or -mean_value, not both")
    classifier = Classifier(
        args.model, args.weights, args.images_dim, None, args.input_scale, args.raw_scale
    )
    name = classifier.inputs[0]
    shape = classifier.blobs[name].shape[1:]
    if one_at_a_time:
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
