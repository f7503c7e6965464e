"""How many threads the CPU kernels use, and which instruction set. Importing applies both."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from caffelite import system
from caffelite._kernels import runtime
from caffelite.core import context
from caffelite.errors import UsageError

__all__ = ["get_num_threads", "set_num_threads"]

# Instruction sets whose kernels have passed the tests, on hardware or emulated. Any other runs
# only when CAFFELITE_ISA names it.
TESTED_ISAS = ("baseline", "avx2", "avx512", "neon")


def set_num_threads(count: int) -> None:
    """Let `count` threads, the calling one among them, work on each layer."""
    try:
        runtime.set_num_threads(operator.index(count))
    except TypeError:
        raise UsageError(f"the number of threads must be an integer, not {count!r}") from None
    context.rebind_all()


def get_num_threads() -> int:
    """The number of threads that work on each layer."""
    return runtime.num_threads()


def default_num_threads(environ: Mapping[str, str]) -> int:
    """CAFFELITE_NUM_THREADS, else OMP_NUM_THREADS, else the CPUs that this process may use."""
    if own := environ.get("CAFFELITE_NUM_THREADS", "").strip():
        if not (own.isdecimal() and 1 <= int(own) <= runtime.MAX_THREADS):
            raise UsageError(
                f'CAFFELITE_NUM_THREADS must be from 1 to {runtime.MAX_THREADS}, not "{own}"'
            )
        return int(own)
    # OpenMP's variable lists a count per nesting level. A bad one is for OpenMP to complain about.
    openmp = environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    count = int(openmp) if openmp.isdecimal() else 0
    return min(count or usable_cpus(), runtime.MAX_THREADS)


def default_isa(environ: Mapping[str, str]) -> str:
    """CAFFELITE_ISA, else the fastest tested instruction set that this CPU has."""
    supported = runtime.supported_isas()
    forced = environ.get("CAFFELITE_ISA", "").strip().lower()
    if forced and forced not in supported:
        raise UsageError(
            f'CAFFELITE_ISA is "{forced}", but this machine runs only: {", ".join(supported)}'
        )
    return forced or [isa for isa in supported if isa in TESTED_ISAS][-1]


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs of the affinity mask, but no more than any enclosing cgroup's quota pays for.

    A fraction of a CPU is dropped: a thread that is throttled holds up all the others.
    """
    quotas = map(_quota, _cgroup_folders(root))
    return max(1, math.floor(min([len(system.allowed_cpus()), *quotas])))


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """This process's cgroups and their ancestors. A container may see only the topmost."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield root / "sys/fs/cgroup" / ("cpu" if controllers else "") / folder


def _quota(folder: Path) -> float:
    """The CPUs' worth of time that a cgroup, of version 2 or 1, may use."""
    words = _read(folder / "cpu.max").split() or [
        _read(folder / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    ]
    try:
        quota, period = map(int, words)
    except ValueError:  # "max", or no such files.
        return math.inf
    return quota / period if quota > 0 and period > 0 else math.inf


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


set_num_threads(default_num_threads(os.environ))
runtime.set_isa(default_isa(os.environ))
