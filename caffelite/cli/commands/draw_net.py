"""Draw a net's layers and blobs.

The output's extension names the format. All but .dot need Graphviz.
"""

from argparse import Namespace
from pathlib import Path

from caffelite.cli.flags import Parser
from caffelite.draw import draw_net_to_file
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import TEST, TRAIN

_PHASES = {"TRAIN": TRAIN, "TEST": TEST, "ALL": None}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", help="the net prototxt")
    parser.add_argument("output", help="the drawing, such as net.png, net.svg or net.pdf")
    parser.add_argument("--rankdir", default="LR", help="the direction: LR, RL, TB or BT")
    parser.add_argument(
        "--phase", default="ALL", type=str.upper, choices=_PHASES, help="whose layers to draw"
    )
    parser.add_switch("display_lrm", "show the learning rate multipliers")


def run(args: Namespace) -> None:
    phase = _PHASES[args.phase]
    draw_net_to_file(Path(args.model), args.output, args.rankdir, phase, args.display_lrm)
    logger.info("Drew the net to %s", args.output)
