"""Score a model: the mean of each output over some batches."""

from __future__ import annotations

from argparse import Namespace

from caffelite.cli.commands import _nets
from caffelite.cli.flags import Parser, comma_list, positive_int
from caffelite.cli.progress import progress
from caffelite.core.layer import Phase
from caffelite.errors import UsageError
from caffelite.logs import logger
from caffelite.solvers import scores


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--model", required=True, metavar="FILE", help="the net definition")
    parser.add_argument(
        "--weights", required=True, type=comma_list, metavar="FILE", help="the caffemodel to score"
    )
    parser.add_argument("--iterations", type=positive_int, default=50, metavar="N", help="batches")
    _nets.add_precision_flags(parser)
    _nets.add_gpu_flag(parser)
    _nets.add_state_flags(parser)


def run(args: Namespace) -> None:
    if not args.weights:
        raise UsageError("-weights is empty; it names the caffemodel to score")
    _nets.use_device(args.gpu)
    net = _nets.build_net(args, Phase.TEST)
    for weights in args.weights:
        net.copy_from(weights)
    _nets.use_precision(net, args)
    logger.info("Running for %d iterations.", args.iterations)
    evaluation = scores.Evaluation(net)
    for batch in progress(range(args.iterations), "batches"):
        evaluation.run_batch()
        for name, values in scores.outputs_of(net).items():
            for value in values.tolist():
                logger.info("Batch %d, %s = %g", batch, name, value)
    logger.info("Loss: %g", evaluation.loss)
    for line in scores.describe(net, evaluation.means):
        logger.info("%s", line)
    scores.warn_of_detections(net)
