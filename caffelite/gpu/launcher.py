"""Binds the kernels of one source file: chooses the grid, and gives Python values their C types."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.step import Call
from caffelite.core.storage import Form

if TYPE_CHECKING:
    from caffelite.gpu.device import Gpu

DEVICE = Form.DEVICE
WARP = 32

THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 8  # Of THREADS each, they fill it.
_TERMS_PER_THREAD = 4  # With fewer, adding up the threads costs more than it saves.


def gpu() -> Gpu:
    """The device of GPU mode, which is the only mode in which binders are asked."""
    return cast("Gpu", context.mode.device)


def optional(access: Callable[[Blob, Form], Any], blob: Blob | None) -> Any:
    """A step's access to a blob on the device, or a null pointer."""
    return access(blob, DEVICE) if blob else None


def pack_width(*runs: int) -> int:
    """How many values a thread takes at once, if runs of these lengths must not share a pack."""
    return 1 if any(run % 4 for run in runs) else 4


def team_size(values: int) -> int:
    """How many threads should share a loop over this many values."""
    return WARP if values >= WARP else 1


def refreshing(argument: np.ndarray[Any, Any], value: Callable[[], Any], launch: Call) -> Call:
    """`launch` reads its 0-d `argument` anew each time, so new values cost no transfer."""

    def call() -> None:
        argument[()] = value()
        launch()

    return call


@functools.cache
def source_text(name: str, real: str, width: int, macros: tuple[tuple[str, str], ...] = ()) -> str:
    """A file of cuda/ as a whole translation unit."""
    from importlib import resources

    folder = resources.files(__package__).joinpath("cuda")
    lines = [f"typedef {real} real;", f"#define WIDTH {width}u"]
    lines += [f"#define {macro} {value}" for macro, value in macros]
    for file in ("common.cuh", f"{name}.cu"):
        lines += [f'#line 1 "{file}"', folder.joinpath(file).read_text("utf-8")]
    return "\n".join(lines)


class Launcher:
    """One source, compiled for one dtype and pack width.

    In kernel arguments, an int or bool is an `unsigned`, a tuple of ints a struct of those, and a
    float a `real`. Device arrays, None and numpy's values pass as cudnn_ctypes takes them.
    """

    def __init__(self, name: str, dtype: np.dtype[Any], width: int = 1, **macros: str) -> None:
        real = "float" if dtype == np.float32 else "double"
        self._source = source_text(name, real, width, tuple(macros.items()))
        self._dtype, self._gpu = dtype, gpu()
        self._resident_blocks = self._gpu.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR

    def for_each(self, kernel: str, count: int, *arguments: Any, team: int = 1) -> Call:
        """Launch a kernel whose first argument is `count`, with a team of threads for each."""
        blocks = min(-(-count * team // THREADS), 4 * self._resident_blocks)
        return self._launch(kernel, blocks, THREADS, count, *arguments)

    def reduction(self, kernel: str, groups: int, terms: int, *arguments: Any) -> Call:
        """Launch a kernel that starts with REDUCTION, to sum `terms` values in each group."""
        wanted = -(-terms // _TERMS_PER_THREAD)
        threads = min(-(-wanted // WARP) * WARP, THREADS)
        parts = min(-(-wanted // threads), -(-self._resident_blocks // groups))
        partials = arrivals = None
        if parts > 1:
            partials = self._gpu.empty((groups, parts, 2), np.float64)
            arrivals = self._gpu.zeros((groups,), np.uint32)
        return self._launch(kernel, groups * parts, threads, parts, partials, arrivals, *arguments)

    def _launch(self, kernel: str, blocks: int, threads: int, *arguments: Any) -> Call:
        typed = map(self._typed, arguments)
        return self._gpu.bind_launch(self._source, kernel, blocks, threads, *typed)

    def _typed(self, value: Any) -> Any:
        if isinstance(value, np.generic):  # np.float64 is a float too.
            return value
        if isinstance(value, int):
            return np.uint32(value)
        if isinstance(value, float):
            with np.errstate(over="ignore"):
                return self._dtype.type(value)
        if isinstance(value, tuple):
            return np.void(np.array(value, np.uint32).tobytes())
        return value
