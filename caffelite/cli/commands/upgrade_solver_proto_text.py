"""Rewrite an old solver definition in the present format.

Comments are not kept. Old files load without this step.
"""

from argparse import Namespace
from pathlib import Path

from caffelite.cli.commands import _upgrading
from caffelite.cli.flags import Parser
from caffelite.proto.definitions import load_solver


def add_arguments(parser: Parser) -> None:
    _upgrading.add_files(parser, "solver prototxt")


def run(args: Namespace) -> None:
    solver, _ = load_solver(Path(args.input))
    nets = [solver.net_param, solver.train_net_param, *solver.test_net_param]
    _upgrading.refuse_unknown_blocks(nets, args.input)
    _upgrading.write_text(solver, args.output)
