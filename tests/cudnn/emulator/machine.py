"""The emulated machine: memory, streams with logical clocks, live objects and counters."""

import bisect
import ctypes
import itertools
import math
import threading
from collections import Counter, defaultdict, deque
from functools import cache

import numpy as np

from cudnn_ctypes._native import loader
from cudnn_ctypes._native.prototypes import PROTOTYPES, ctypes_twin, split_prototype

POISON = 0xFF  # Repeated, it is NaN as a float and -1 as an integer.
GUARD_BYTES = 256
OUT_OF_MEMORY = 2


class Fault(Exception):
    """Something that would be undefined behaviour, or a silent wrong result, on a GPU."""


class Refusal(Exception):
    """An error status that the real library would return too."""

    def __init__(self, status):
        self.status = status


def require(condition, reason):
    if not condition:
        raise Fault(reason)


def c_signature(library, name):
    result, arguments = split_prototype(PROTOTYPES[library][name])
    # A Python callback cannot own the text that it returns, so it returns an address.
    result = ctypes.c_void_p if result == "const char*" else ctypes_twin(result)
    return ctypes.CFUNCTYPE(result, *map(ctypes_twin, arguments))


@cache
def real(library, name):
    """NVIDIA's own function. A failure passes its status on to the emulator's caller."""
    function = c_signature(library, name)((name, loader.open_library(library)))

    def call(*arguments):
        result = function(*arguments)
        if result and function.restype is ctypes.c_int:
            raise Refusal(result)
        return result

    return call


class Allocation:
    """Host memory that stands for device or pinned memory, between two poisoned guard zones."""

    def __init__(self, size, device, pinned):
        self._block = np.full(size + 3 * GUARD_BYTES, POISON, np.uint8)
        self._start = GUARD_BYTES + -self._block.ctypes.data % 256
        self.bytes = self._block[self._start : self._start + size]
        self.address, self.size = self.bytes.ctypes.data, size
        self.device, self.pinned = device, pinned
        # For each stream: the time of its latest access to each region.
        self.accesses = defaultdict(dict)

    def guards_intact(self):
        before, after = self._block[: self._start], self._block[self._start + self.size :]
        return before.min() == after.min() == POISON


class Stream:
    """Holds a vector clock: for each stream, how much of its work this one is known to follow."""

    def __init__(self, number, device):
        self.number, self.device = number, device
        self.clock = Counter()
        self.milliseconds = 0.0


class Machine:
    """Attributes for tests:

    memory_bytes, device_count: settable.
    used_bytes: device memory allocated now.
    counts: "uploads", "downloads", "uploaded_bytes", "downloaded_bytes", "allocations", "frees",
        "launches", "synchronizations" and "tf32_operations". Clear it at will.
    calls: by C function. launches: by kernel name.
    faults: the reason of each fault so far.
    """

    def __init__(self, memory_bytes):
        self.memory_bytes, self.used_bytes, self.device_count = memory_bytes, 0, 1
        self.counts, self.calls, self.launches = Counter(), Counter(), Counter()
        self.faults = []
        self.last_fault = ctypes.create_string_buffer(8192)
        self.host_clock = Counter()
        self._thread = threading.local()
        self._objects = {}
        self._numbers = itertools.count(0x1000, 0x10)
        self._addresses, self._allocations = [], {}
        self._quarantine = deque(maxlen=64)
        self._default_streams = {}
        self._in_flight = []

    def report(self, reason):
        self.faults.append(reason)
        self.last_fault.value = reason.encode()[-4000:]

    @property
    def contexts(self):
        """This thread's stack of contexts, as device numbers."""
        return self._thread.__dict__.setdefault("contexts", [])

    @property
    def device(self):
        require(self.contexts, "this thread has no current context")
        return self.contexts[-1]

    def create(self, kind, value):
        number = next(self._numbers)
        self._objects[number] = kind, self.device, value
        return number

    def find(self, kind, number):
        found_kind, device, value = self._objects.get(number, (None, None, None))
        require(found_kind == kind, f"{number} is not a live {kind}")
        require(device == self.device, f"a {kind} of device {device} is used on {self.device}")
        return value

    def destroy(self, kind, number):
        self.find(kind, number)
        del self._objects[number]

    def live(self, kind):
        return sum(found_kind == kind for found_kind, *_ in self._objects.values())

    def new_stream(self):
        return Stream(next(self._numbers), self.device)

    def stream(self, number):
        if number:
            return self.find("stream", number)
        if self.device not in self._default_streams:
            self._default_streams[self.device] = self.new_stream()
        return self._default_streams[self.device]

    def begin(self, stream_number, milliseconds=0.001):
        """Start one operation on a stream. It follows all that the host has waited for."""
        stream = self.stream(stream_number)
        stream.clock |= self.host_clock
        stream.clock[stream.number] += 1
        stream.milliseconds += milliseconds
        if not any(stream is other for other, *_ in self._in_flight):
            self.when_host_has_waited(stream, None)
        return stream

    def when_host_has_waited(self, stream, action):
        self._in_flight.append((stream, stream.clock[stream.number], action))

    def host_waits_for(self, clock):
        self.counts["synchronizations"] += 1
        self.host_clock |= clock
        waiting, self._in_flight = self._in_flight, []
        due = []
        for stream, time, action in waiting:
            if time <= self.host_clock[stream.number]:
                due.append(action)
                time, action = stream.clock[stream.number], None
            if time > self.host_clock[stream.number]:
                self._in_flight.append((stream, time, action))
        for action in filter(None, due):
            action()

    def host_waits_for_device(self):
        clock = Counter()
        for stream, *_ in self._in_flight:
            if stream.device == self.device:
                clock |= stream.clock
        self.host_waits_for(clock)

    def allocate(self, size, pinned=False):
        require(size > 0, "cannot allocate 0 bytes")
        if size + (0 if pinned else self.used_bytes) > (2**34 if pinned else self.memory_bytes):
            raise Refusal(OUT_OF_MEMORY)
        allocation = Allocation(size, self.device, pinned)
        if not pinned:
            self.used_bytes += size
            self.counts["allocations"] += 1
        bisect.insort(self._addresses, allocation.address)
        self._allocations[allocation.address] = allocation
        return allocation.address

    def free(self, address, pinned=False):
        allocation = self._allocations.pop(address, None)
        require(allocation and allocation.pinned == pinned, f"{address:#x} cannot be freed")
        self._addresses.remove(address)
        if not pinned:
            self.used_bytes -= allocation.size
            self.counts["frees"] += 1
        if allocation.size < 2**20:  # Delays the address's reuse, so that stale uses are seen.
            self._quarantine.append(allocation)
        for number, regions in allocation.accesses.items():
            require(max(regions.values()) <= self.host_clock[number], "freed memory is in use")

    def allocation_at(self, address):
        position = bisect.bisect_right(self._addresses, address or 0) - 1
        allocation = self._allocations[self._addresses[position]] if position >= 0 else None
        return allocation if allocation and address < allocation.address + allocation.size else None

    def access(self, stream, address, shape, dtype=np.uint8, strides=None, *, write=False):
        """A numpy view of memory (strides in elements), checked for bounds and for races."""
        allocation, itemsize = self.allocation_at(address), np.dtype(dtype).itemsize
        require(allocation, f"address {address or 0:#x} is not in any allocation")
        require(allocation.device == stream.device, "memory of another device is used")
        require(address % itemsize == 0, f"{np.dtype(dtype)} data at {address:#x} is misaligned")
        strides = strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        offset = address - allocation.address
        end = offset + itemsize * (
            1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))
        )
        require(
            end <= allocation.size, f"access to byte {end} of an allocation of {allocation.size}"
        )
        region = (tuple(shape), dtype, offset, tuple(itemsize * stride for stride in strides))
        view = _view(allocation, region)
        _require_no_race(allocation, stream, view, write)
        allocation.accesses[stream.number][region, write] = stream.clock[stream.number]
        return view


def _view(allocation, region):
    shape, dtype, offset, strides = region
    return np.ndarray(shape, dtype, allocation.bytes, offset, strides)


def _require_no_race(allocation, stream, view, write):
    """Compares element by element, since the slices of different groups interleave."""
    for number, regions in allocation.accesses.items():
        if number == stream.number:
            continue
        for (region, wrote), time in regions.items():
            if (write or wrote) and time > stream.clock[number]:
                require(
                    not np.shares_memory(view, _view(allocation, region)),
                    f"race: stream {stream.number:#x} {'writes' if write else 'reads'} memory that "
                    f"stream {number:#x} may still be {'writing' if wrote else 'reading'}",
                )
