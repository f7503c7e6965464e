"""Kernel records, and the one function that chooses among them."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.epilogue import NO_EPILOGUE, Epilogue, Stages
from caffelite.core.step import Step, copy_step

if TYPE_CHECKING:
    from caffelite.core.layer import Blobs, Layer
    from caffelite.narrow.precision import Narrowing

_L = TypeVar("_L", bound="Layer", covariant=True)


@dataclass(frozen=True)
class Site(Generic[_L]):
    """The work that one kernel is asked to do: a layer on its blobs, and all that is fused in."""

    layer: _L
    bottom: Blobs
    top: Blobs  # With an epilogue, where its result goes.
    epilogue: Epilogue = NO_EPILOGUE
    # Further layers, each of which is the only reader of the top before it. Only the last top is
    # stored.
    following: tuple[Site[Any], ...] = ()
    written: frozenset[int] = frozenset()  # Bottoms that their producers write into the top.
    propagate_down: Sequence[bool] = ()  # In a backward pass, the bottoms that get a gradient.
    narrowing: Narrowing | None = None  # Set by the compiler, to run it in a lower precision.

    @property
    def below(self) -> Blob | None:
        """The first bottom, if it gets a gradient."""
        return self.bottom[0] if self.propagate_down[0] else None

    @property
    def without_gradient(self) -> list[int]:
        return [index for index, wanted in enumerate(self.propagate_down) if not wanted]


class Target(enum.Enum):
    CPU = (np.dtype(np.float32),)
    GPU = (np.dtype(np.float32), np.dtype(np.float64))
    NARROW = (np.dtype(np.float32), np.dtype(np.uint8), np.dtype(np.uint16))  # On a CPU.


class Kernel(NamedTuple):
    """A fast way to run a layer. It is never given an empty blob, or a dtype its target lacks."""

    target: Target
    forward: Callable[[Site[Any]], Step]
    # None, or a result of None, leaves the backward pass to the next kernel or to `backward_cpu`.
    backward: Callable[[Site[Any]], Step | None] | None = None
    takes: Stages = Stages.NONE  # What it can do as an epilogue.
    applies: Callable[[Site[Any]], bool] | None = None  # Any further condition.
    layers: int = 1  # How many it runs as one: the site's own, and those `following`.
    # The backward pass of the layer and its epilogue at once. None runs each layer's own.
    fused_backward: Callable[[Site[Any]], Step | None] | None = None
    # Whether, going forward, any of its images may be a window: some channels of a wider array.
    windows: bool = False
    # Whether its steps give recipes to the Storages that want them. In place, it is for the blob's
    # data and diff. Otherwise it is for the bottoms' diffs, and backward reads no bottom's data.
    leaves_recipes: Callable[[Site[Any]], bool] | None = None


Kernels = tuple[Kernel, ...]


def kernels_of(layer: Layer) -> Kernels:
    """A user's layer may have an attribute called `kernels` for ends of its own."""
    kernels = type(layer).kernels
    return kernels if isinstance(kernels, tuple) and kernels and type(kernels[0]) is Kernel else ()


def choose(site: Site[Any]) -> Kernel | None:
    """The first of the layer's kernels that can do this work in the present mode."""
    for kernel in kernels_of(site.layer):
        if _accepts(kernel, site):
            return kernel
    return None


def leaves_recipes(site: Site[Any]) -> bool:
    kernel = choose(site)
    return bool(kernel and kernel.leaves_recipes and kernel.leaves_recipes(site))


def _accepts(kernel: Kernel, site: Site[Any]) -> bool:
    dtypes = kernel.target.value
    return (
        kernel.layers == 1 + len(site.following)
        and _is_usable(kernel.target, site)
        and site.epilogue.stages in kernel.takes
        and all(blob.count and blob.dtype in dtypes for blob in (*site.bottom, *site.top))
        and (kernel.applies is None or kernel.applies(site))
    )


def _is_usable(target: Target, site: Site[Any]) -> bool:
    on_gpu = context.mode.device is not None
    if target is Target.GPU:
        return on_gpu
    if any(each.narrowing for each in (site, *site.following)):
        return target is Target.NARROW
    # In GPU mode a CPU kernel may stand in, but must not fuse: its neighbours are on the device.
    is_barred = on_gpu and bool(site.epilogue or site.following)
    return target is Target.CPU and context.mode.optimize and not is_barred


def bind_forward(site: Site[Any]) -> Step:
    """The best forward step for the present mode. Whoever fuses has asked `choose` first."""
    if step := _python_step(site, "forward", site.bottom, site.top):
        return step
    kernel = None if site.layer.shares_bottom_data else choose(site)
    return kernel.forward(site) if kernel else general_forward(site)


def bind_backward(site: Site[Any], propagate_down: Sequence[bool]) -> Step:
    arguments = site.top, propagate_down, site.bottom
    if step := _python_step(site, "backward", *arguments):
        return step
    site = replace(site, propagate_down=propagate_down)
    kernels = [each for each in kernels_of(site.layer) if _accepts(each, site)]
    if kernels and not (any(propagate_down) or site.layer.blobs):
        return Step("none")
    for kernel in kernels:
        if step := kernel.backward and kernel.backward(site):
            return step
    return Step("general").add(_quietly(site.layer.backward_cpu, *arguments))


def bind_fused_backward(site: Site[Any], propagate_down: Sequence[bool]) -> Step | None:
    kernel = choose(site)
    if kernel is None or kernel.fused_backward is None:
        return None
    return kernel.fused_backward(replace(site, propagate_down=propagate_down))


def general_forward(site: Site[Any]) -> Step:
    """The layer's own numpy or Cython code, which serves every dtype and shape."""
    layer = site.layer
    if layer.is_input:
        return Step("input")
    if layer.shares_bottom_data:
        return _fill_copied_tops(site.bottom[0], site.top)
    step = Step("general").add(_quietly(layer.forward_cpu, site.bottom, site.top))
    if layer.is_pure:  # Any other layer may leave a top as it is, or give it another shape.
        for index, blob in enumerate(site.bottom):
            if layer.reads_values_of(index):
                step.read(blob)
        for blob in site.top:
            step.overwrite(blob)
    return step


def _fill_copied_tops(bottom: Blob, top: Blobs) -> Step:
    separate = [blob for blob in top if blob.data_storage is not bottom.data_storage]
    step = Step("copy" if separate else "shared")
    for blob in separate:
        step.extend(copy_step(bottom, blob))
    return step


def _python_step(site: Site[Any], name: str, *arguments: Any) -> Step | None:
    """A step that calls `name`, or in GPU mode `name`_gpu, if the layer's class has its own."""
    on_gpu = context.mode.device is not None and all(b.count for b in (*site.bottom, *site.top))
    for method in (name, f"{name}_gpu") if on_gpu else (name,):
        if site.layer.has_own_method(method):
            return Step("python").add(functools.partial(getattr(site.layer, method), *arguments))
    return None


def _quietly(method: Callable[..., None], *arguments: Any) -> Callable[[], None]:
    def call() -> None:
        with np.errstate(all="ignore"):  # Infinities and NaNs pass silently, as in any kernel.
            method(*arguments)

    return call
