"""cuDNN's handle, with the workspace, plans and side streams that go with it."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from ctypes import c_void_p
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from cudnn_ctypes._cuda.arrays import DeviceArray
from cudnn_ctypes._cuda.calls import DeviceResource
from cudnn_ctypes._cuda.device import Device
from cudnn_ctypes._cuda.streams import Event, Stream, active_stream
from cudnn_ctypes._errors import OutOfMemoryError
from cudnn_ctypes._native import loader
from cudnn_ctypes._native.libraries import cudnn

# Three streams for each of four groups. More groups take turns: a handle costs megabytes.
MAX_LANES = 12
T = TypeVar("T")


def version() -> int:
    """The loaded cuDNN's version: 91900 means 9.19.0."""
    return int(cudnn.cudnnGetVersion())


@cache
def load_engines() -> None:
    """Must precede any handle or plan: cuDNN aborts if it then fails to find a library."""
    loader.open_cudnn_engines(cudnn.cudnnGetCudartVersion() // 1000)
    cudnn.cudnnGraphVersionCheck()
    cudnn.cudnnOpsVersionCheck()
    cudnn.cudnnCnnVersionCheck()


class WorkspaceUser(Protocol):
    def follow_workspace(self) -> None: ...


class Workspace:
    """Scratch memory that grows to the largest need. Work on one stream can share it safely.

    `address` changes in place, so calls that were bound to it follow. Whatever has copied the
    address joins `users`, and is told when it moves.
    """

    def __init__(self, device: Device) -> None:
        self._memory = DeviceArray(0, np.uint8, device)
        self.address = c_void_p()
        self.users: weakref.WeakSet[WorkspaceUser] = weakref.WeakSet()

    @property
    def nbytes(self) -> int:
        return self._memory.nbytes

    def reserve(self, nbytes: int) -> None:
        if nbytes <= self.nbytes:
            return
        # Allocate first, so that running out of memory leaves the bound calls working.
        outgrown, self._memory = self._memory, DeviceArray(nbytes, np.uint8, self._memory.device)
        self.address.value = self._memory.pointer
        for user in list(self.users):
            user.follow_workspace()
        outgrown.close()

    def close(self) -> None:
        self._memory.close()


class Lane(NamedTuple):
    """A side stream with its own handle and workspace, and the events that tie it in."""

    handle: "Handle"
    started: Event
    finished: Event


class Handle(DeviceResource):
    """cuDNN on one stream (by default a new one on GPU 0). Use it from one thread at a time.

    Every convolution on a handle shares its workspace and its cache of plans. If memory runs out
    during planning, `on_out_of_memory` is called to free some, and the step is tried once more.
    """

    def __init__(
        self, stream: Stream | None = None, *, on_out_of_memory: Callable[[], object] | None = None
    ) -> None:
        if not (on_out_of_memory is None or callable(on_out_of_memory)):
            raise TypeError(f"on_out_of_memory must be callable, not {on_out_of_memory!r}")
        load_engines()
        self._on_out_of_memory = on_out_of_memory
        self._stream = stream = active_stream(stream)
        self._workspace = Workspace(stream.device)
        self._plans: OrderedDict[Hashable, Any] = OrderedDict()
        self._lanes: dict[int, Lane] = {}
        super().__init__(stream.device, cudnn.cudnnCreate.create(), stream)
        destroy = _destroyer(self._workspace, self._plans, self._lanes)
        self._release_with(stream.device._releaser(destroy, when_idle=True))
        cudnn.cudnnSetStream(self, stream)

    @property
    def stream(self) -> Stream:
        return self._stream

    @property
    def workspace_bytes(self) -> int:
        """The scratch memory held now, side streams included."""
        self._require_open()
        return self._workspace.nbytes + sum(
            lane.handle.workspace_bytes for lane in self._lanes.values()
        )

    def _with_room(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except OutOfMemoryError:
            if self._on_out_of_memory is None:
                raise
            self._on_out_of_memory()
        self._activate()
        return action()

    def _lane(self, number: int) -> Lane:
        number %= MAX_LANES
        if number not in self._lanes:
            started, finished = (Event(self._device, timing=False) for _ in range(2))
            handle = Handle(Stream(self._device), on_out_of_memory=self._on_out_of_memory)
            self._lanes[number] = Lane(handle, started, finished)
        return self._lanes[number]


def _destroyer(
    workspace: Workspace, plans: dict[Hashable, Any], lanes: dict[int, Lane]
) -> Callable[[int], None]:
    def destroy(address: int) -> None:
        for plan in plans.values():  # They were made with the handle, so they go before it.
            plan.close()
        for lane in lanes.values():
            for resource in (lane.started, lane.finished, lane.handle.stream):
                resource.close()
        workspace.close()
        cudnn.cudnnDestroy(address)

    return destroy
