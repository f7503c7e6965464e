"""Work that is checked and converted once, and then run many times."""

from collections.abc import Callable, Iterable
from typing import ParamSpec

from cudnn_ctypes._cuda.device import Device
from cudnn_ctypes._native.libraries import NativeCall
from cudnn_ctypes._native.resource import Resource

P = ParamSpec("P")


class DeviceResource(Resource):
    """A resource that belongs to one GPU, like everything that it depends on."""

    def __init__(self, device: Device, address: int, *needs: Resource) -> None:
        for resource in needs:
            if isinstance(resource, DeviceResource) and resource.device != device:
                kind = type(resource).__name__
                raise ValueError(f"a {kind} of {resource.device} cannot be used on {device}")
        self._device = device
        super().__init__(address, *needs)

    @property
    def device(self) -> Device:
        return self._device

    def _activate(self) -> None:
        self._require_open()
        self._device._activate()


class BoundCall(DeviceResource):
    """What every `bind...` returns. Calling it queues the work on its stream and does not wait.

    It keeps its arrays, handle and stream alive. Once one of them is closed, it raises ValueError.
    """

    def __init__(self, device: Device, calls: Iterable[NativeCall]) -> None:
        self._calls = [(call.function.unchecked, call.converted, call) for call in calls]
        sources = (source for *_, call in self._calls for source in call.sources)
        super().__init__(device, 0, *{source for source in sources if isinstance(source, Resource)})

    def __call__(self) -> None:
        if self._closed:
            self._require_open()
        self._device._activate()
        for function, arguments, call in self._calls:
            if status := function(*arguments):
                raise call.error(status)

    def _close(self, cause: str) -> None:
        super()._close(cause)
        self._calls = []

    def _describe(self) -> str:
        return ", ".join(call.function.name for *_, call in self._calls)


def bind_and_run(bind: Callable[P, BoundCall]) -> Callable[P, None]:
    """The twin of a `bind...` function that queues the work at once."""

    def run(*arguments: P.args, **options: P.kwargs) -> None:
        bind(*arguments, **options)()

    run.__name__ = bind.__name__.removeprefix("bind_")
    run.__qualname__ = bind.__qualname__.replace("bind_", "")
    run.__doc__ = bind.__doc__
    run.__dict__["__wrapped__"] = bind  # For help() and inspect.signature.
    return run
