"""Rewrite an old net definition in the present format.

Comments are not kept. Old files load without this step.
"""

from argparse import Namespace
from pathlib import Path

from caffelite.cli.commands import _upgrading
from caffelite.cli.flags import Parser
from caffelite.proto.definitions import load_net


def add_arguments(parser: Parser) -> None:
    _upgrading.add_files(parser, "net prototxt")


def run(args: Namespace) -> None:
    net = load_net(Path(args.input)).param
    _upgrading.refuse_unknown_blocks([net], args.input)
    _upgrading.write_text(net, args.output)
