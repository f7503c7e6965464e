"""Streams, on which work runs in order, and events, which order and time it across them."""

import ctypes

from cudnn_ctypes import _checks
from cudnn_ctypes._cuda.calls import BoundCall, DeviceResource, bind_and_run
from cudnn_ctypes._cuda.device import Device, active_device
from cudnn_ctypes._native.enums import EventFlag, StreamFlag
from cudnn_ctypes._native.libraries import driver


class Stream(DeviceResource):
    """A queue of GPU work. It never waits implicitly for CUDA's default stream."""

    def __init__(self, device: Device | int = 0) -> None:
        device = active_device(device)
        super().__init__(device, driver.cuStreamCreate.create(StreamFlag.NON_BLOCKING))
        self._release_with(device._releaser(driver.cuStreamDestroy_v2))

    def synchronize(self) -> None:
        """Block until everything queued so far is done."""
        self._activate()
        driver.cuStreamSynchronize(self)

    def wait(self, event: "Event") -> None:
        """Make work queued from now on wait for the event's latest recording."""
        self._activate()
        driver.cuStreamWaitEvent(self, _checks.instance("event", event, Event), 0)


class Event(DeviceResource):
    """A point in a stream's work. `timing=False` makes it cheaper, but not measurable."""

    def __init__(self, device: Device | int = 0, *, timing: bool = True) -> None:
        device = active_device(device)
        flag = EventFlag.DEFAULT if timing else EventFlag.DISABLE_TIMING
        super().__init__(device, driver.cuEventCreate.create(flag))
        self._release_with(device._releaser(driver.cuEventDestroy_v2))

    def bind_record(self, stream: Stream) -> BoundCall:
        """Mark the end of what is queued on the stream."""
        call = driver.cuEventRecord.bind(self, _checks.instance("stream", stream, Stream))
        return BoundCall(self._device, [call])

    def bind_synchronize(self) -> BoundCall:
        """Block until the marked work is done. Returns at once if nothing was recorded."""
        return BoundCall(self._device, [driver.cuEventSynchronize.bind(self)])

    record = bind_and_run(bind_record)
    synchronize = bind_and_run(bind_synchronize)

    def milliseconds_since(self, start: "Event") -> float:
        """Wait for both events, and return the time from `start` to this one."""
        _checks.instance("start", start, Event).synchronize()
        self.synchronize()
        elapsed = ctypes.c_float()
        driver.cuEventElapsedTime_v2(ctypes.byref(elapsed), start, self)
        return elapsed.value


def active_stream(stream: Stream | None) -> Stream:
    """The given stream, or a new one on GPU 0, with its device's context made current."""
    stream = Stream() if stream is None else _checks.instance("stream", stream, Stream)
    stream._activate()
    return stream
