"""How the ranks of one host share its CPUs."""

from __future__ import annotations

import os
from collections.abc import Mapping

import numpy as np

from caffelite import system
from caffelite.core import cpu
from caffelite.core.storage import Array
from caffelite.logs import logger


def take_share(users: Array, environ: Mapping[str, str]) -> None:
    """Divide each CPU among its `users`, the ranks that may run on it, unless a count is set."""
    own = sorted(system.allowed_cpus())
    is_chosen = bool(environ.get("CAFFELITE_NUM_THREADS") or environ.get("OMP_NUM_THREADS"))
    is_chosen = is_chosen or cpu.get_num_threads() != cpu.default_num_threads({})
    if not is_chosen:
        share = float(np.mean(1 / users[own])) * cpu.usable_cpus()
        cpu.set_num_threads(max(1, int(round(share, 6))))
    could_use_more = not is_chosen or cpu.get_num_threads() > len(own)
    if "OMPI_COMM_WORLD_SIZE" in environ and could_use_more:
        _warn_of_idle_cpus(int(np.count_nonzero(users)))


def _warn_of_idle_cpus(used: int) -> None:
    if used < (usable := _cpus_if_unpinned()):
        logger.warning(
            "Open MPI has pinned this host's ranks to %d of its %d CPUs. "
            "To use them all, run: mpiexec --bind-to none",
            *(used, usable),
        )


def _cpus_if_unpinned() -> int:
    """Asked for all CPUs, the kernel grants those that a container or a batch job may have."""
    own = system.allowed_cpus()
    try:
        system.pin_to_cpus(range(os.cpu_count() or 1))
        return cpu.usable_cpus()
    finally:
        system.pin_to_cpus(own)
