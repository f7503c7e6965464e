"""Time a net, layer by layer.

Caffe's lines go to the log. A table of each layer's kernel, milliseconds and GFLOP/s goes to
standard output. A layer that runs inside another's kernel takes no time of its own.
"""

from __future__ import annotations

from argparse import Namespace

import numpy as np

from caffelite.cli.commands import _nets
from caffelite.cli.commands._costs import backward_flops, forward_flops, table
from caffelite.cli.flags import Parser, positive_int
from caffelite.core.layer import Phase
from caffelite.logs import logger
from caffelite.net.engine import Engine
from caffelite.net.net import engine_of
from caffelite.net.timing import LayerTime


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--model", required=True, metavar="FILE", help="the net definition")
    parser.add_argument("--weights", metavar="FILE", help="a caffemodel (default: the fillers)")
    parser.add_argument("--iterations", type=positive_int, default=50, metavar="N", help="passes")
    _nets.add_phase_flag(parser, None, "default: TRAIN, or with a lower precision TEST")
    _nets.add_precision_flags(parser)
    _nets.add_gpu_flag(parser)
    _nets.add_state_flags(parser)


def run(args: Namespace) -> None:
    _nets.use_device(args.gpu)
    phase = args.phase or ("TEST" if _nets.wants_lower_precision(args) else "TRAIN")
    net = _nets.build_net(args, Phase[phase])
    if args.weights:
        net.copy_from(args.weights)
    engine = engine_of(net)
    _make_up_input(engine)
    if not args.weights:
        _make_up_weights(engine)
    _make_resident(engine)
    _nets.use_precision(net, args, has_weights=bool(args.weights))
    backward = not engine.precision.suspends_backward
    logger.info("Performing Forward")
    engine.forward()
    logger.info("Initial loss: %g", engine.loss())
    if backward:
        logger.info("Performing Backward")
        engine.backward()
    logger.info("*** Benchmark begins ***")
    logger.info("Testing for %d iterations.", args.iterations)
    times = engine.profile(args.iterations, backward)
    _log_as_caffe(times, args.iterations)
    logger.info("*** Benchmark ends ***")
    print(*table(_rows(times, any(n.needs_backward for n in engine.nodes)), "<<<>><>>"), sep="\n")


def _make_up_input(engine: Engine) -> None:
    """Kernels skip zeros, so a net full of them would seem far faster than it is.

    Any further input may hold labels or boxes, and Embed takes indices, so those stay zero.
    """
    if engine.input_names and all(node.type != "Embed" for node in engine.nodes):
        values = engine.blobs[engine.input_names[0]].overwrite()
        values[...] = np.random.default_rng(0).random(values.shape, np.float32)
        if "im_info" in engine.input_names:  # Faster R-CNN's height, width and scales.
            info = engine.blobs["im_info"].overwrite()
            info[...] = 1
            info.flat[:2] = values.shape[-2:]


def _make_up_weights(engine: Engine) -> None:
    """For the same reason, since a deploy net seldom has fillers. Values keep their scale."""
    rng = np.random.default_rng(1)
    for node in engine.nodes:
        blobs = node.layer.blobs
        for blob in blobs:
            if len(blob.shape) > 1 and blob.count and not blob.read().any():
                scale = (2 * blob.shape[0] / blob.count) ** 0.5
                blob.overwrite()[...] = scale * rng.standard_normal(blob.shape, np.float32)
        if node.type == "BatchNorm" and not blobs[2].read().any():
            blobs[1].overwrite()[...] = blobs[2].overwrite()[...] = 1


def _make_resident(engine: Engine) -> None:
    """Memory that was never written is one page of zeros, and reads faster than real weights."""
    inputs = [engine.blobs[name] for name in engine.input_names]
    for blob in (*inputs, *(each.blob for each in engine.learnable)):
        values = blob.modify()
        np.multiply(values, 1, out=values)


def _log_as_caffe(times: list[LayerTime], iterations: int) -> None:
    logger.info("Average time per layer: ")
    for each in times:
        logger.info("%10s\tforward: %g ms.", each.node.name, each.forward_ms)
        logger.info("%10s\tbackward: %g ms.", each.node.name, each.backward_ms)
    forward = sum(each.forward_ms for each in times)
    backward = sum(each.backward_ms for each in times)
    logger.info("Average Forward pass: %g ms.", forward)
    logger.info("Average Backward pass: %g ms.", backward)
    logger.info("Average Forward-Backward: %g ms.", forward + backward)
    logger.info("Total Time: %g ms.", (forward + backward) * iterations)


def _rows(times: list[LayerTime], has_backward: bool) -> list[list[str]]:
    forward = [(t.forward_kernel, t.forward_ms, sum(map(forward_flops, t.timed))) for t in times]
    backward = [
        (t.backward_kernel, t.backward_ms, sum(map(backward_flops, t.timed))) for t in times
    ]
    names = [["Layer", "Type"], *([t.node.name, t.node.type] for t in times), ["Total", ""]]
    second = _columns("Backward", backward) if has_backward else [[""] * 3] * len(names)
    return [a + b + c for a, b, c in zip(names, _columns("Forward", forward), second, strict=True)]


def _columns(title: str, layers: list[tuple[str, float, int]]) -> list[list[str]]:
    total = "", sum(ms for _, ms, _ in layers), sum(flops for _, _, flops in layers)
    return [[title, "ms", "GFLOP/s"]] + [
        [kernel, f"{ms:.3f}" if ms else "", f"{flops / ms / 1e6:.1f}" if flops and ms else ""]
        for kernel, ms, flops in (*layers, total)
    ]
