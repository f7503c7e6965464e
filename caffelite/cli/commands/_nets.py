"""The flags and steps that the commands which build a net have in common."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from caffelite.cli.flags import Parser, comma_list
from caffelite.core.layer import Phase
from caffelite.errors import UsageError
from caffelite.gpu import mode
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.forks import FORKS

ALL_GPUS: list[int] = []


def _gpu_list(text: str) -> list[int] | None:
    if text == "all":
        return ALL_GPUS
    if not all(item.strip().isdecimal() for item in comma_list(text)):
        raise ArgumentTypeError(f'must be device numbers, such as 0 or 0,1, or all; not "{text}"')
    return [int(item) for item in comma_list(text)] or None


def add_gpu_flag(parser: Parser) -> None:
    parser.add_argument("--gpu", type=_gpu_list, metavar="0,1|all", help="run on these GPUs")


def add_fork_flag(parser: Parser) -> None:
    parser.add_argument("--fork", choices=list(FORKS), help="whose meaning a clashing layer has")


def add_state_flags(parser: Parser) -> None:
    add_fork_flag(parser)
    parser.add_argument("--level", type=int, metavar="N", help="the net's level")
    parser.add_argument(
        "--stage", type=comma_list, default=[], metavar="A,B", help="stages to add to the net's"
    )


def add_phase_flag(parser: Parser, default: Phase) -> None:
    parser.add_argument("--phase", choices=[each.name for each in Phase], default=default.name)


def use_device(gpus: list[int] | None, local_rank: int = 0) -> None:
    """Each process of a host takes the next of the GPUs."""
    if gpus is None:
        logger.info("Use CPU.")
        mode.set_mode_cpu()
        return
    if gpus and local_rank >= len(gpus):
        raise UsageError(f"-gpu names {len(gpus)} GPU(s), but this host has more processes")
    index = gpus[local_rank] if gpus else local_rank
    logger.info("Use GPU with device ID %d", index)
    mode.set_device(index)
    mode.set_mode_gpu()


def build_net(args: Namespace, phase: Phase) -> Net:
    return Net(
        Path(args.model), phase=phase, level=args.level or 0, stages=args.stage, fork=args.fork
    )
