"""Finds out whether an MPI launcher has started this process, and joins the others if so."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Mapping
from typing import NoReturn

from caffelite.core import context
from caffelite.errors import UsageError, import_extra
from caffelite.logs import logger
from caffelite.solvers.ranks import Ranks

# Set by MPICH, Intel MPI and `srun --mpi=pmi2`; by Open MPI; and by MVAPICH.
_COUNT_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


def launched_count(environ: Mapping[str, str]) -> int | None:
    """How many processes a launcher has started: 1 without one, None if it does not say."""
    for name in _COUNT_VARIABLES:
        if environ.get(name, "").isdecimal():
            return int(environ[name])
    return None if "PMIX_RANK" in environ else 1


@functools.cache
def world() -> Ranks:
    """The processes that train together. The first call waits for all of them."""
    expected = launched_count(os.environ)
    if expected == 1:
        _warn_of_copies(os.environ)
        return Ranks()
    import_extra("mpi4py", "mpi", "Training under mpiexec")
    try:
        from caffelite.solvers.mpi import MpiRanks
    except (ImportError, RuntimeError) as error:
        raise UsageError(
            f"mpi4py cannot load an MPI library ({error}). Install your system's or, "
            "on Linux and macOS, run: pip install mpich"
        ) from error
    ranks = MpiRanks()
    if expected not in (None, ranks.count):
        raise UsageError(
            f"the launcher has started {expected} processes, but MPI sees {ranks.count}. "
            "Use the mpiexec that belongs to the MPI library that mpi4py loads."
        )
    return ranks


def _warn_of_copies(environ: Mapping[str, str]) -> None:
    """Only a warning, since a sweep may mean it. SLURM_NTASKS is set in a batch script too."""
    copies = environ.get("SLURM_STEP_NUM_TASKS", "")
    if copies.isdecimal() and int(copies) > 1:
        logger.warning(
            "srun has started %s copies with no PMI, so each trains on its own and writes its own "
            "snapshots. To train one net together, use srun --mpi=pmi2, --mpi=pmix or mpiexec.",
            copies,
        )


def solver_rank() -> int:
    """This process's number among those that train together, from 0."""
    world()
    return context.rank


def solver_count() -> int:
    """The number of processes that train together."""
    world()
    return context.rank_count


def set_solver_rank(rank: int) -> None:
    """Choose the share of the records that training data layers read. mpiexec does this itself."""
    context.rank = _unless_launched("rank", rank, least=0, actual=world().rank)


def set_solver_count(count: int) -> None:
    """Choose the number of shares. Only under mpiexec are gradients averaged."""
    context.rank_count = _unless_launched("count", count, least=1, actual=world().count)


def _unless_launched(name: str, value: int, least: int, actual: int) -> int:
    if operator.index(value) < least:
        raise UsageError(f"the solver {name} must be {least} or more, not {value}")
    if world().count > 1 and value != actual:
        raise UsageError(f"MPI has made the solver {name} {actual}; it cannot be set to {value}")
    return int(value)


def set_multiprocess(enabled: bool) -> None:
    """Accepted for pycaffe's sake; solvers that train together are always separate processes."""


def has_nccl() -> bool:
    """False: several GPUs train together under mpiexec."""
    return False


class NCCL:
    """pycaffe's way to join solvers on several GPUs. Here it only says what to do instead."""

    def __init__(self, *args: object) -> None:
        self.new_uid()

    @staticmethod
    def new_uid() -> NoReturn:
        raise UsageError(
            "caffelite has no NCCL. Make one solver as for one GPU, and start the script with "
            "`mpiexec -n GPUS python script.py`."
        )
