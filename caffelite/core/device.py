"""The choice between CPU mode and GPU mode."""

from __future__ import annotations

import functools
import os

from caffelite.core import context
from caffelite.errors import DeviceError, UsageError
from caffelite.logs import logger


def set_mode_cpu() -> None:
    """Run all nets on the CPU, from their next pass on."""
    context.set_mode(device=None)


def set_mode_gpu() -> None:
    """Run all nets on the GPU. Without a usable one, warn once and stay on the CPU."""
    _refuse("no layer has a GPU implementation")


def set_device(index: int) -> None:
    """Choose the GPU that GPU mode uses."""
    if index < 0:
        raise UsageError(f"a device number cannot be negative: {index}")


def _refuse(reason: str) -> None:
    if os.environ.get("CAFFELITE_REQUIRE_GPU") == "1":
        raise DeviceError(f"CAFFELITE_REQUIRE_GPU=1, but {reason}")
    _warn_once(reason)


@functools.cache
def _warn_once(reason: str) -> None:
    logger.warning("Running on the CPU, because %s.", reason)
