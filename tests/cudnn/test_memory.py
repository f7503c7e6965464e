"""Devices, streams, events, arrays and copies."""

import gc
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import cudnn_ctypes
from cudnn_ctypes import (
    Device,
    DeviceArray,
    Event,
    OutOfMemoryError,
    Stream,
    UnavailableError,
    pinned_empty,
)

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def array(gpu):
    return DeviceArray.from_numpy(VALUES)


def test_a_device_describes_itself(gpu):
    free, total = gpu.memory_info()
    assert 0 < free <= total
    assert gpu.name
    assert gpu.compute_capability >= (7, 5)
    assert gpu.attributes["warp_size"] == 32
    assert gpu == Device(0)


def test_a_missing_device_says_how_many_there_are(gpu):
    count = cudnn_ctypes.device_count()
    with pytest.raises(UnavailableError, match=f"no GPU {count}: this process sees {count}"):
        Device(count)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i8", "?", "c8"])
@pytest.mark.parametrize("host", [VALUES, VALUES.T, VALUES[:0], VALUES[1, 1, 1]], ids=np.shape)
def test_round_trip(gpu, host, dtype):
    host = host.astype(dtype)
    np.testing.assert_array_equal(DeviceArray.from_numpy(host).to_numpy(), host, strict=True)


def test_a_view_shares_memory_and_keeps_it_alive(array, stream):
    row = array.view(4, byte_offset=16)
    row.copy_from([9, 8, 7, 6], stream)
    assert array.to_numpy(stream)[0].tolist() == [[0, 1, 2, 3], [9, 8, 7, 6], [8, 9, 10, 11]]
    row.close()
    assert not array.closed
    bits = DeviceArray.from_numpy(np.float32([0, 1])).view((), np.uint32, byte_offset=4)
    gc.collect()
    assert bits.to_numpy() == 0x3F800000


def test_closing_an_array_closes_its_views(array):
    view = array.view(6).view(2)
    array.close()
    with pytest.raises(ValueError, match="because a DeviceArray that it uses was"):
        view.to_numpy()


def test_copies_through_pinned_memory_and_across_streams(stream):
    source, result = pinned_empty((2, 24))[1], pinned_empty(24)
    source[:] = VALUES.ravel()
    first, second, other, arrived = DeviceArray(24), DeviceArray(24), Stream(), Event(timing=False)
    cudnn_ctypes.copy(stream, first, source)
    arrived.record(stream)
    other.wait(arrived)
    cudnn_ctypes.copy(other, second, first)
    cudnn_ctypes.memset(other, second.view(4))
    cudnn_ctypes.copy(other, result, second)
    other.synchronize()
    assert result.tolist() == [0] * 4 + list(range(4, 24))


def test_empty_copies_and_fills_do_nothing(stream):
    empty = DeviceArray((0, 3))
    calls = [
        cudnn_ctypes.bind_copy(stream, empty, pinned_empty((0, 3))),
        cudnn_ctypes.bind_memset(stream, empty),
    ]
    for call in calls:
        call()
        assert repr(call) == "BoundCall()"


def test_events_time_the_work_between_them(array, stream):
    start, end = Event(), Event()
    start.record(stream)
    cudnn_ctypes.memset(stream, array, 255)
    end.record(stream)
    assert end.milliseconds_since(start) > 0
    assert np.isnan(array.to_numpy(stream)).all()


def test_out_of_memory_gives_the_numbers_and_is_recoverable(gpu):
    _, total = gpu.memory_info()
    with pytest.raises(OutOfMemoryError, match=rf"allocate {2 * total} bytes: \d+ of {total}"):
        DeviceArray(2 * total, np.uint8)
    assert DeviceArray.from_numpy([1.5]).to_numpy() == 1.5


def test_memory_is_freed_by_closing_and_by_collection(emulator, stream):
    gc.collect()
    before = emulator.used_bytes
    closed, dropped = DeviceArray(100), DeviceArray(100)
    cudnn_ctypes.memset(stream, closed)  # Still in flight.
    assert emulator.used_bytes == before + 800
    closed.close()
    del dropped
    assert emulator.used_bytes == before


def lender(array, **changes):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__ | changes)


def test_the_cuda_array_interface_works_both_ways(array, stream):
    cudnn_ctypes.memset(stream, array.view(12))
    borrowed = DeviceArray.from_cuda_array(
        lender(array, strides=(48, 16, 4), stream=stream.pointer)
    )
    assert (borrowed.pointer, borrowed.shape, borrowed.dtype) == (array.pointer, (2, 3, 4), "f4")
    np.testing.assert_array_equal(borrowed.to_numpy(Stream()), VALUES * (VALUES >= 12))
    borrowed.close()
    assert array.to_numpy()[1, 0, 0] == 12


def borrow(array, **changes):
    return DeviceArray.from_cuda_array(lender(array, **changes))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda a, s: DeviceArray((2, -1)), "not -1"),
        (lambda a, s: DeviceArray((2**40, 2**40)), "size in bytes"),
        (lambda a, s: DeviceArray(3, object), "must be a number type"),
        (lambda a, s: a.view(24, byte_offset=4), "96 bytes at byte 4 does not fit in .* 96 bytes"),
        (lambda a, s: a.view(2, byte_offset=2), "must start at a multiple of 4"),
        (lambda a, s: a.copy_from(VALUES.T), r"shape \(4, 3, 2\) into .* \(2, 3, 4\)"),
        (lambda a, s: a.to_numpy(out=np.empty((2, 3, 4))), "out is float64"),
        (lambda a, s: a.to_numpy(out=np.empty((4, 3, 2), "f4").T), "out must be contiguous"),
        (lambda a, s: cudnn_ctypes.copy(s, a, VALUES), "must come from pinned_empty"),
        (lambda a, s: cudnn_ctypes.copy(s, a.view(4), a.view(4, byte_offset=4)), "share 12 bytes"),
        (lambda a, s: cudnn_ctypes.memset(s, a, 256), "from 0 to 255"),
        (lambda a, s: borrow(a, strides=(4, 8, 24)), "make it contiguous"),
        (lambda a, s: borrow(a, data=(VALUES.ctypes.data, False)), "not device memory"),
        (lambda a, s: borrow(a, data=(a.pointer, True)).view(1).copy_from([1]), "read-only"),
    ],
)
def test_misuse_is_named(array, stream, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(array, stream)


def test_a_call_bound_in_one_thread_runs_in_another(array, stream):
    thread = threading.Thread(target=cudnn_ctypes.bind_memset(stream, array))
    thread.start()
    thread.join()
    assert not array.to_numpy(stream).any()


def test_two_devices_keep_to_their_own_contexts(emulator):
    emulator.device_count = 2
    arrays = [DeviceArray.from_numpy(VALUES, index) for index in range(2)]
    calls = [cudnn_ctypes.bind_memset(Stream(array.device), array) for array in arrays]
    for call in calls:
        call()
    assert not any(array.to_numpy().any() for array in arrays)
    with pytest.raises(
        ValueError, match=r"DeviceArray of Device\(1\) cannot be used on Device\(0\)"
    ):
        cudnn_ctypes.bind_memset(Stream(0), arrays[1])
    contexts = list(emulator.contexts)
    arrays[1].close()
    assert emulator.contexts == contexts == [0]
