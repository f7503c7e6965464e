"""The choice between CPU mode and GPU mode. CUDA is imported only when a GPU is asked for."""

from __future__ import annotations

import functools
import operator
import os
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from caffelite.core import context
from caffelite.errors import DeviceError, UsageError
from caffelite.gpu.options import GpuOptions, flag
from caffelite.logs import logger

if TYPE_CHECKING:
    from caffelite.gpu.device import Gpu

__all__ = ["set_device", "set_gpu_options", "set_mode_cpu", "set_mode_gpu"]

# Set by MPICH and Intel MPI, by Open MPI, by MVAPICH, and by srun.
_LOCAL_RANK_VARIABLES = (
    "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
)


@dataclass
class _Choice:
    wants_gpu: bool = False
    index: int | None = None
    options: GpuOptions | None = None
    opened: dict[int, Gpu] = field(default_factory=dict)

    def current_options(self) -> GpuOptions:
        return self.options or GpuOptions.from_environment(os.environ)


_choice = _Choice()


def set_mode_cpu() -> None:
    """Run all nets on the CPU, from their next pass on."""
    _choice.wants_gpu = False
    _switch_to(None)


def set_mode_gpu() -> None:
    """Run all nets, in all threads, on the GPU from their next pass on.

    Without a usable GPU, warn once and run on the CPU; with CAFFELITE_REQUIRE_GPU=1, raise
    DeviceError instead.
    """
    try:
        gpu = _chosen_gpu()
    except DeviceError as error:
        if flag(os.environ, "CAFFELITE_REQUIRE_GPU", default=False):
            raise DeviceError(f"CAFFELITE_REQUIRE_GPU=1, but no GPU is usable: {error}") from error
        _warn_once(str(error))
        gpu = None
    _choice.wants_gpu = True
    _switch_to(gpu)


def set_device(index: int) -> None:
    """Choose the GPU that GPU mode uses. Nets follow, with their values, at their next pass.

    The default is GPU 0; under mpiexec, the processes of a host take its GPUs in turn.
    """
    if operator.index(index) < 0:
        raise UsageError(f"a device number cannot be negative: {index}")
    _choice.index = int(index)
    if _choice.wants_gpu:
        set_mode_gpu()


def set_gpu_options(
    *,
    tf32: bool | None = None,
    deterministic: bool | None = None,
    cudnn: str | None = None,
    workspace_limit: int | None = None,
) -> None:
    """Change how GPU mode computes. An option that is left out stays as it is.

    Args:
        tf32: Let float32 convolutions and matrix products round their inputs to 10 bits of
            mantissa, for speed. Off by default (CAFFELITE_TF32).
        deterministic: Give the same bits on every run. On by default (CAFFELITE_DETERMINISTIC).
            Off, cuDNN's plans are timed for each new shape, and the fastest is taken.
        cudnn: "graph" (the default; CAFFELITE_CUDNN) or "legacy" for that API with cuDNN's own
            groups, or "streams" for the legacy API with each group on streams of its own.
        workspace_limit: The most scratch memory that a convolution's plan may need, in bytes.
            1 GiB by default (CAFFELITE_WORKSPACE_LIMIT).
    """
    given: dict[str, Any] = {
        "tf32": tf32,
        "deterministic": deterministic,
        "cudnn": cudnn,
        "workspace_limit": workspace_limit,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    _choice.options = options = replace(_choice.current_options(), **changes)
    for gpu in _choice.opened.values():
        if gpu.options != options:
            gpu.options = options
            context.rebind_all()


def _chosen_gpu() -> Gpu:
    from caffelite.gpu.device import Gpu, count_gpus

    count = count_gpus()
    index = _local_rank() % max(count, 1) if _choice.index is None else _choice.index
    if index not in _choice.opened:
        _choice.opened[index] = gpu = Gpu(index, _choice.current_options())
        logger.info("GPU %d: %s", index, gpu.name)
    return _choice.opened[index]


def _local_rank() -> int:
    values = (os.environ.get(name, "") for name in _LOCAL_RANK_VARIABLES)
    return next((int(value) for value in values if value.isdecimal()), 0)


def _switch_to(gpu: Gpu | None) -> None:
    if gpu is not context.mode.device:
        context.set_mode(device=gpu)
        context.rebind_all()  # Blobs may have left a GPU by the time that it is chosen again.


@functools.cache
def _warn_once(reason: str) -> None:
    logger.warning("Running on the CPU, because no GPU is usable: %s", reason)
