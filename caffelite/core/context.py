"""What holds for the whole process: the mode, the rank, and a clock that tells when to rebind."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class DeviceBuffer(Protocol):
    """Flat device memory that never moves. Transfers start at its first element."""

    @property
    def device(self) -> Device: ...
    def view(self, shape: tuple[int, ...]) -> Any: ...
    @property
    def is_read_back(self) -> bool: ...
    def upload(self, source: NDArray[Any], *, is_only_copy: bool = False) -> None: ...
    def download(self, target: NDArray[Any]) -> None: ...
    def fill_zero(self) -> None: ...
    def weakly(self) -> Callable[[], DeviceBuffer | None]: ...


class Device(Protocol):
    """What the core needs of a GPU."""

    def allocate(self, count: int, dtype: np.dtype[Any]) -> DeviceBuffer: ...
    def bind_copy(self, source: Any, target: Any) -> Callable[[], object]: ...
    def bind_upload(self, target: Any) -> Callable[[NDArray[Any]], None]: ...
    def bind_download(self, source: Any, target: NDArray[Any]) -> Callable[[], object]: ...
    def synchronize(self) -> None: ...


@dataclass(frozen=True)
class Mode:
    """Everything besides its blobs that decides which kernel a layer binds."""

    device: Device | None = None  # None is CPU mode.
    optimize: bool = True
    generation: int = 0  # Changed to make every layer bind again, as for another thread count.


@dataclass
class Progress:
    """Shared by a net's layers. A solver keeps `iteration` current in its training net alone."""

    iteration: int | None = None
    workspace: Any = None  # A `buffers.Workspace`, while the weights change after every pass.


mode = Mode(optimize=os.environ.get("CAFFELITE_OPTIMIZE", "1").strip() != "0")
rank = 0
rank_count = 1
memory_failures = 0  # How often memory has run out. Nets then let go of oversized buffers.

# While `now` stands still, no blob has changed shape or memory, and every bound step is good.
now = 0
_ticks = itertools.count(1)


def tick() -> int:
    """Note that some step may need binding again; return a number never returned before."""
    global now
    now = moment = next(_ticks)
    return moment


def set_mode(*, device: Device | None, optimize: bool | None = None) -> None:
    """Make all layers run on this device, or on the CPU, from their next pass on."""
    global mode
    mode = Mode(device, mode.optimize if optimize is None else optimize, mode.generation)
    tick()


def rebind_all() -> None:
    """Make every layer bind its steps again, after a change of threads, ISA or precision."""
    global mode
    mode = Mode(mode.device, mode.optimize, mode.generation + 1)
    tick()
