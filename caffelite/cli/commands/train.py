"""Train or fine-tune a net.

Under mpiexec, the processes train one net together. A run that fails is saved first.
"""

from __future__ import annotations

import os
import signal
from argparse import Namespace
from pathlib import Path

from caffelite import system
from caffelite.cli.commands import _nets
from caffelite.cli.flags import Parser, comma_list
from caffelite.cli.progress import progress_bar
from caffelite.errors import UsageError
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import SolverParameter
from caffelite.proto.definitions import load_solver
from caffelite.solvers import signals, snapshots
from caffelite.solvers.ranks import Ranks
from caffelite.solvers.signals import Effect
from caffelite.solvers.solver import LoadedSolver, Solver
from caffelite.solvers.world import world

_EFFECTS = {"stop": Effect.STOP, "snapshot": Effect.SNAPSHOT, "none": Effect.NONE}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--solver", required=True, metavar="FILE", help="the solver definition")
    parser.add_argument(
        "--weights", type=comma_list, metavar="A,B", help="caffemodels to fine-tune from"
    )
    parser.add_argument("--snapshot", metavar="FILE", help="a solverstate to resume from")
    parser.add_switch("resume", "resume from the newest snapshot, or start afresh if there is none")
    _nets.add_gpu_flag(parser)
    _nets.add_state_flags(parser)
    for flag, cause, default in (
        ("--sigint_effect", "SIGINT (Ctrl-C)", "stop"),
        ("--sighup_effect", "SIGHUP (Ctrl-Break on Windows)", "snapshot"),
    ):
        parser.add_argument(flag, choices=_EFFECTS, default=default, help=f"what {cause} does")


def run(args: Namespace) -> None:
    if args.snapshot and (args.weights or args.resume):
        other = "-weights" if args.weights else "-resume"
        raise UsageError(f"-snapshot says where to start, and so does {other}. Give one of them.")
    ranks = world()
    effects: dict[int, Effect] = {
        signal.SIGINT: _EFFECTS[args.sigint_effect],
        system.SNAPSHOT_SIGNAL: _EFFECTS[args.sighup_effect],
        signal.SIGTERM: Effect.SNAPSHOT | Effect.STOP,
    }
    with ranks.failing_together(), signals.watching(effects):
        loaded = LoadedSolver(*load_solver(Path(args.solver)))
        state = _newest_state(loaded, ranks) if args.resume else args.snapshot
        _apply_flags(loaded.param, args, resuming=bool(state))
        _choose_device(loaded.param, args.gpu, ranks)
        solver = Solver(loaded, fork=args.fork)
        if inputs := solver.net.inputs:
            logger.warning("Nothing fills the inputs %s, so they are 0. Use a data layer.", inputs)
        if state:
            logger.info("Resuming from %s", state)
            solver.restore(state)
        elif ranks.is_root and (earlier := snapshots.newest(snapshots.prefix_of(*loaded))):
            logger.warning(
                "Starting afresh, though %s exists. This run overwrites snapshots of the same "
                "iteration. Use -resume to go on from it, or another snapshot_prefix.",
                earlier,
            )
        logger.info("Starting Optimization")
        solve_with_progress(solver)
    logger.info("Optimization Done.")


def solve_with_progress(solver: Solver) -> None:
    with progress_bar(solver.param.max_iter, "iterations", solver.iter) as advance:
        solver.add_callback(lambda: None, advance)
        solver.solve()


def _newest_state(loaded: LoadedSolver, ranks: Ranks) -> str:
    prefix = snapshots.prefix_of(*loaded)
    state = os.fsdecode(ranks.on_root(lambda: os.fsencode(snapshots.newest(prefix) or "")))
    if not state:
        logger.info("There is no snapshot %s_iter_*.solverstate; starting afresh.", prefix)
    return state


def _apply_flags(param: SolverParameter, args: Namespace, resuming: bool) -> None:
    if args.level is not None:
        param.train_state.level = args.level
    param.train_state.stage.extend(args.stage)
    if resuming or args.weights:
        param.weights[:] = [] if resuming else args.weights


def _choose_device(param: SolverParameter, gpus: list[int] | None, ranks: Ranks) -> None:
    # As in Caffe, a solver_mode that is only the default, GPU, does not count.
    if gpus is None and param.HasField("solver_mode") and param.solver_mode == param.GPU:
        gpus = [max(param.device_id, 0) + index for index in range(ranks.count)]
    elif ranks.count == 1 and gpus is not None and len(gpus) != 1:
        logger.warning("A process trains on one GPU. For several, use: mpiexec -n GPUS caffelite")
    _nets.use_device(gpus, ranks.local_rank)
