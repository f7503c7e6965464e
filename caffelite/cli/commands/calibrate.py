"""Make the calibration that int8 needs, from typical images.

Give some tens to some hundreds of images, and the preprocessing that the net was trained with, as
for `classify`. Every fifth image, up to 50, is kept aside to measure the error on.
"""

from __future__ import annotations

import os
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence

import numpy as np

from caffelite.classifier import Classifier, central_batch
from caffelite.cli.commands import _pictures
from caffelite.cli.commands._costs import table
from caffelite.cli.flags import Parser
from caffelite.core.cpu import get_num_threads
from caffelite.core.storage import Array
from caffelite.errors import DataError, UsageError
from caffelite.logs import logger, printable
from caffelite.narrow.calibration import Calibration
from caffelite.net.net import engine_of

Batch = dict[str, Array]

_ASIDE_EVERY, _MOST_ASIDE = 5, 50
_TIMING_SECONDS = 0.3


def add_arguments(parser: Parser) -> None:
    _pictures.add_arguments(parser)
    parser.add_argument("--output", required=True, metavar="FILE", help="the file to write")


def run(args: Namespace) -> None:
    _refuse_to_overwrite_inputs(args)
    net = _pictures.make_classifier(args, one_at_a_time=True)
    images = _Images(net, args.images)
    calibration = net.calibrate(images.for_calibration())
    calibration.save(args.output)
    logger.info("Wrote %s, from %d image(s)", args.output, images.used)
    print(*map(printable, _report(net, calibration, images)), sep="\n")


def _refuse_to_overwrite_inputs(args: Namespace) -> None:
    """`-output *.jpg`, with the name forgotten, would lose the first image."""
    inputs = {os.path.realpath(path) for path in (args.model, args.weights, *args.images)}
    extensions = {os.path.splitext(path)[1].lower() for path in args.images} - {""}
    is_like_an_image = os.path.splitext(args.output)[1].lower() in extensions
    if os.path.realpath(args.output) in inputs or is_like_an_image:
        raise UsageError(
            f'-output names the file to write, but "{args.output}" looks like an input'
        )


class _Images:
    """Reads each file once. Only those that are kept aside stay in memory."""

    def __init__(self, net: Classifier, paths: Sequence[str]) -> None:
        self._net, self._paths = net, paths
        self._every = min(len(paths), max(_ASIDE_EVERY, -(-len(paths) // _MOST_ASIDE)))
        self.aside: list[Batch] = []
        self.latest: Batch = {}
        self.used = 0

    def for_calibration(self) -> Iterator[Batch]:
        for count, (_, image) in enumerate(_pictures.readable_images(self._net, self._paths), 1):
            self.latest = central_batch(self._net, image)
            if self.used and count % self._every == 0:
                self.aside.append(self.latest)
            else:
                self.used += 1
                yield self.latest
        if not self.used:
            raise DataError(f"none of the {len(self._paths)} images could be read")


def _report(net: Classifier, calibration: Calibration, images: _Images) -> Iterator[str]:
    batches, names = images.aside or [images.latest], _judged_blobs(net)
    exact, exact_ms = _results(net, names, batches), _milliseconds(net, batches[0])
    net.set_precision("int8", calibration)
    found, found_ms = _results(net, names, batches), _milliseconds(net, batches[0])
    which = (
        f"{len(batches)} image(s) kept aside" if images.aside else "the one image it was made from"
    )
    yield f"int8 beside float32, on {which}:"
    rows = [[name, *_comparison(found[name], exact[name])] for name in names]
    yield from table([["Output", "Relative error", "Same argmax"], *rows], "<>>")
    yield f"Layers left in float32: {', '.join(calibration.float32_layers) or 'none'}"
    yield (
        f"Speed-up here: {exact_ms / found_ms:.2f} times "
        f"({exact_ms:.3g} ms in float32, {found_ms:.3g} ms in int8, {get_num_threads()} thread(s))"
    )


def _judged_blobs(net: Classifier) -> list[str]:
    """The outputs; for a list of detections, which has no fixed length, what it is made of."""
    names: list[str] = []
    for node in engine_of(net).nodes:
        outputs = [name for name in node.param.top if name in net.outputs]
        names += node.param.bottom if outputs and node.layer.shapes_depend_on_values else outputs
    return list(dict.fromkeys(names))


def _results(net: Classifier, names: list[str], batches: list[Batch]) -> dict[str, list[Array]]:
    results: dict[str, list[Array]] = {name: [] for name in names}
    for batch in batches:
        values = net.forward(names, None, None, **batch)
        for name in names:
            results[name].append(values[name].astype(np.float64))
    return results


def _comparison(found: list[Array], exact: list[Array]) -> list[str]:
    pairs = list(zip(found, exact, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return ["its shape changes", ""]
    error = sum(np.square(a - b).sum() for a, b in pairs)
    size = sum(np.square(b).sum() for b in exact)
    is_scores = all(b.ndim > 1 and b.size == b.shape[1] > 1 for b in exact)
    same = f"{sum(a.argmax() == b.argmax() for a, b in pairs)} of {len(pairs)}" if is_scores else ""
    return [f"{(error / (size or 1)) ** 0.5:.2%}", same]


def _milliseconds(net: Classifier, batch: Batch) -> float:
    """The shortest of some passes."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < _TIMING_SECONDS:
        start = time.perf_counter()
        net.forward(None, None, None, **batch)
        times.append(time.perf_counter() - start)
    return min(times) * 1e3
