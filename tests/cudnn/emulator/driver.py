"""The CUDA driver: devices, contexts, memory, streams and events."""

import ctypes
from collections import Counter
from types import SimpleNamespace

import numpy as np

from .machine import POISON, Refusal, require

NAME = b"Host emulator (not a GPU)"
INVALID_VALUE, INVALID_DEVICE, INVALID_HANDLE, NOT_READY, UNKNOWN = 1, 101, 400, 600, 999
_STATUS_NAMES = {
    1: b"CUDA_ERROR_INVALID_VALUE",
    2: b"CUDA_ERROR_OUT_OF_MEMORY",
    101: b"CUDA_ERROR_INVALID_DEVICE",
    400: b"CUDA_ERROR_INVALID_HANDLE",
    500: b"CUDA_ERROR_NOT_FOUND",
    600: b"CUDA_ERROR_NOT_READY",
    999: b"CUDA_ERROR_UNKNOWN",
}
# An H100's, by CUdevice_attribute, but with 2 multiprocessors (16) to keep grids small.
_ATTRIBUTES = {1: 1024, 8: 49152, 9: 65536, 10: 32, 12: 65536, 13: 1980000, 16: 2, 38: 52428800}
_ATTRIBUTES |= {39: 2048, 75: 9, 76: 0}
_FIRST_CONTEXT = 0x100


def _host_bytes(address, size):
    return np.frombuffer((ctypes.c_ubyte * size).from_address(address), np.uint8)


class Driver:
    def __init__(self, machine):
        self.machine = machine
        self.initialized = False

    def cuInit(self, flags):
        require(flags == 0, "flags must be 0")
        self.initialized = True

    def cuDriverGetVersion(self, version):
        version[0] = 13000

    def cuGetErrorName(self, status, text):
        text[0] = _STATUS_NAMES.get(status)

    def cuGetErrorString(self, status, text):
        text[0] = ctypes.addressof(self.machine.last_fault) if status == UNKNOWN else None

    def cuDeviceGetCount(self, count):
        require(self.initialized, "cuInit has not been called")
        count[0] = self.machine.device_count

    def cuDeviceGet(self, device, index):
        if not 0 <= index < self.machine.device_count:
            raise Refusal(INVALID_DEVICE)
        device[0] = index

    def cuDeviceGetName(self, name, size, device):
        ctypes.memmove(name, NAME, min(size, len(NAME) + 1))

    def cuDeviceGetAttribute(self, value, attribute, device):
        value[0] = _ATTRIBUTES[attribute]

    def cuDevicePrimaryCtxRetain(self, context, device):
        context[0] = _FIRST_CONTEXT + device

    def cuCtxSetCurrent(self, context):
        self.machine.contexts[-1:] = [context - _FIRST_CONTEXT]

    def cuCtxPushCurrent_v2(self, context):
        self.machine.contexts.append(context - _FIRST_CONTEXT)

    def cuCtxPopCurrent_v2(self, context):
        context[0] = _FIRST_CONTEXT + self.machine.contexts.pop()

    def cuCtxSynchronize(self):
        self.machine.host_waits_for_device()

    def cuMemGetInfo_v2(self, free, total):
        total[0] = self.machine.memory_bytes
        free[0] = max(self.machine.memory_bytes - self.machine.used_bytes, 0)

    def cuMemAlloc_v2(self, address, size):
        address[0] = self.machine.allocate(size)

    def cuMemFree_v2(self, address):
        self.machine.free(address)

    def cuMemHostAlloc(self, address, size, flags):
        address[0] = self.machine.allocate(size, pinned=True)

    def cuMemFreeHost(self, address):
        self.machine.free(address, pinned=True)

    def cuPointerGetAttribute(self, result, attribute, address):
        require(attribute == 9, "only CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL is emulated")
        allocation = self.machine.allocation_at(address)
        if allocation is None:
            raise Refusal(INVALID_VALUE)
        ctypes.c_int.from_address(result).value = allocation.device

    def _host_side(self, stream, address, size, *, write):
        allocation = self.machine.allocation_at(address)
        if allocation is None:
            return _host_bytes(address, size)
        require(allocation.pinned, "a device address is given as a host address")
        return self.machine.access(stream, address, (size,), write=write)

    def cuMemcpyHtoDAsync_v2(self, destination, source, size, stream_number):
        machine = self.machine
        stream = machine.begin(stream_number)
        machine.counts.update(uploads=1, uploaded_bytes=size)
        host = self._host_side(stream, source, size, write=False)
        machine.access(stream, destination, (size,), write=True)[:] = sent = host.copy()
        reason = "host memory changed while an upload could still be reading it"
        machine.when_host_has_waited(stream, lambda: require(np.array_equal(host, sent), reason))

    def cuMemcpyDtoHAsync_v2(self, destination, source, size, stream_number):
        """The data arrives only once the host has waited for it."""
        machine = self.machine
        stream = machine.begin(stream_number)
        machine.counts.update(downloads=1, downloaded_bytes=size)
        data = machine.access(stream, source, (size,)).copy()
        host = self._host_side(stream, destination, size, write=True)
        host[:] = POISON
        machine.when_host_has_waited(stream, lambda: np.copyto(host, data))

    def cuMemcpyDtoDAsync_v2(self, destination, source, size, stream_number):
        stream = self.machine.begin(stream_number)
        data = self.machine.access(stream, source, (size,))
        target = self.machine.access(stream, destination, (size,), write=True)
        require(not np.shares_memory(data, target), "source and destination overlap")
        target[:] = data

    def cuMemsetD8Async(self, address, byte, size, stream_number):
        stream = self.machine.begin(stream_number)
        self.machine.access(stream, address, (size,), write=True)[:] = byte

    def cuStreamCreate(self, stream, flags):
        require(flags == 1, "only non-blocking streams are emulated")
        stream[0] = self.machine.create("stream", self.machine.new_stream())

    def cuStreamDestroy_v2(self, stream):
        self.machine.destroy("stream", stream)

    def cuStreamSynchronize(self, stream):
        self.machine.host_waits_for(self.machine.stream(stream).clock)

    def cuStreamWaitEvent(self, stream, event, flags):
        self.machine.stream(stream).clock |= self.machine.find("event", event).clock

    def cuEventCreate(self, event, flags):
        state = SimpleNamespace(clock=Counter(), timed=not flags & 2, milliseconds=None)
        event[0] = self.machine.create("event", state)

    def cuEventDestroy_v2(self, event):
        self.machine.destroy("event", event)

    def cuEventRecord(self, event, stream_number):
        state, stream = self.machine.find("event", event), self.machine.begin(stream_number, 0)
        state.clock, state.milliseconds = stream.clock.copy(), stream.milliseconds

    def cuEventSynchronize(self, event):
        self.machine.host_waits_for(self.machine.find("event", event).clock)

    def cuEventElapsedTime_v2(self, result, start, end):
        first, last = (self.machine.find("event", event) for event in (start, end))
        if not all(state.timed and state.milliseconds is not None for state in (first, last)):
            raise Refusal(INVALID_HANDLE)
        if (first.clock | last.clock) - self.machine.host_clock:
            raise Refusal(NOT_READY)
        ctypes.c_float.from_address(result).value = last.milliseconds - first.milliseconds
