"""The flags and steps that the commands which build a net have in common."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from caffelite.cli.flags import Parser, comma_list
from caffelite.core.layer import Phase
from caffelite.errors import UsageError
from caffelite.gpu import mode
from caffelite.logs import logger
from caffelite.narrow.calibration import Calibration
from caffelite.narrow.precision import NAMES
from caffelite.net import Net
from caffelite.net.forks import FORKS
from caffelite.net.net import engine_of
from caffelite.net.precision import for_present_weights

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


def add_phase_flag(parser: Parser, default: Phase | None, help: str | None = None) -> None:
    names = [each.name for each in Phase]
    parser.add_argument(
        "--phase", choices=names, default=None if default is None else default.name, help=help
    )


def add_precision_flags(parser: Parser) -> None:
    parser.add_argument("--precision", choices=NAMES, help="of inference (default: float32)")
    parser.add_argument("--calibration", metavar="FILE", help="for int8, which it implies")


def wants_lower_precision(args: Namespace) -> bool:
    return args.precision not in (None, "float32") or args.calibration is not None


def use_precision(net: Net, args: Namespace, *, has_weights: bool = True) -> None:
    """A net that is only timed or described needs no weights, so then any will do."""
    if args.precision == "int8" and args.calibration is None:
        raise UsageError("-precision int8 needs -calibration FILE, from `caffelite calibrate`")
    if not wants_lower_precision(args):
        return
    calibration = None if args.calibration is None else Calibration.load(args.calibration)
    if calibration and not has_weights:
        calibration = for_present_weights(calibration, engine_of(net).nodes)
    net.set_precision(args.precision or "int8", calibration)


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
