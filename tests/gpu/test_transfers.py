"""A batch goes to the device with one copy on the host, by calls that are bound once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import caffelite
from caffelite.core import context
from caffelite.core.storage import HOST
from caffelite.errors import ShapeError
from cudnn_ctypes._native.libraries import Function
from tests.gpu.helpers import assert_same, on_cpu
from tests.gpu.test_training import LENET, fed_solver
from tests.net.prototxt import conv, dense, inputs, layer, make_net

SHAPE = (4, 3, 6, 6)
PLAIN = inputs("data", *SHAPE) + conv("a", "data", 4) + dense("out", "a", 3)
WITH_A_HOST_LAYER = inputs("data", *SHAPE) + conv("a", "data", 4) + layer("out", "MVN", "a")


def batches(count):
    return np.random.default_rng(0).standard_normal((count, *SHAPE), np.float32)


def warmed(text=PLAIN):
    net = make_net(text)
    for batch in batches(3):
        net.forward(data=batch)
    return net


def test_a_batch_bypasses_the_blobs_host_copy_and_can_still_be_read():
    net, x = warmed(), batches(4)[3]
    expected = x.copy()
    net.forward(data=x)
    x[...] = 0
    assert not net.blobs["data"].data_storage.holds(HOST)
    np.testing.assert_array_equal(net.blobs["data"].data, expected)


def test_a_data_layers_batch_does_too():
    solver = fed_solver(LENET)
    solver.step(2)
    assert not solver.net.blobs["data"].data_storage.holds(HOST)


@pytest.mark.parametrize("text", [PLAIN, WITH_A_HOST_LAYER], ids=["plain", "host layer"])
def test_a_steady_pass_binds_nothing(monkeypatch, text):
    net, bound, bind = warmed(text), [], Function.bind
    monkeypatch.setattr(Function, "bind", lambda f, *a: bound.append(f.name) or bind(f, *a))
    for batch in batches(20):
        net.forward(data=batch)
    assert [name for name in bound if name.startswith(("cuMemcpy", "cuEvent"))] == []


@pytest.mark.parametrize(
    "convert",
    [np.float64, np.asfortranarray, lambda x: x > 0, lambda x: x[:, :1], lambda x: x.astype(">f4")],
)
def test_any_array_gives_what_it_gives_on_the_cpu(convert):
    net, x = warmed(), convert(batches(1)[0])
    ours = net.forward(data=x)["out"].copy()
    with on_cpu():
        assert_same([ours], [net.forward(data=x)["out"]])


@pytest.mark.parametrize("kind", ["plain", "read-only", "strided", "misaligned", "float64"])
def test_a_large_batch_arrives_whole(kind):
    device, x = context.mode.device, np.arange(2**19 + 3, dtype=np.float32)
    source = {
        "plain": x,
        "read-only": np.frombuffer(x.tobytes(), np.float32),
        "strided": x.repeat(2)[::2],
        "misaligned": np.frombuffer(b" " + x.tobytes(), np.float32, offset=1),
        "float64": x.astype(float),
    }[kind]
    target, arrived = device.empty(x.shape, x.dtype), np.empty_like(x)
    device.upload(source, target)
    device.download(target, arrived)
    np.testing.assert_array_equal(arrived, x)


def test_an_array_that_a_script_holds_shows_each_batch():
    net = warmed()
    held = net.blobs["data"].data
    for batch in batches(12):
        net.forward(data=batch)
        np.testing.assert_array_equal(held, batch)


def test_a_blob_that_shrinks_keeps_the_rest_of_its_last_batch():
    net, x = warmed(), batches(5)[4]
    net.forward(data=x)
    net.blobs["data"].reshape(2, *SHAPE[1:])
    net.forward(data=-x[:2])
    net.blobs["data"].reshape(SHAPE)
    np.testing.assert_array_equal(net.blobs["data"].data, [*-x[:2], *x[2:]])


def test_a_batch_that_the_host_reads_too_is_seldom_fetched_back(emulator):
    net = warmed()
    emulator.counts.clear()
    for batch in batches(100):
        net.forward(data=batch)
        np.testing.assert_array_equal(net.blobs["data"].data, batch)
    assert emulator.counts["downloads"] - 100 <= 4


def test_one_look_at_the_input_does_not_slow_it_for_good():
    net = warmed()
    assert net.blobs["data"].data.shape == SHAPE
    for batch in batches(10):
        net.forward(data=batch)
    assert not net.blobs["data"].data_storage.holds(HOST)


def test_a_downloads_checks_leave_the_device_to_other_threads():
    """A check may need a blob that another thread holds while it waits for the device."""
    device, results = context.mode.device, []
    with ThreadPoolExecutor(1) as other:
        device.check_later(lambda: results.append(other.submit(device.synchronize).result(60)))
        device.download(device.zeros((1,), np.float32), np.ones(1, np.float32))
    assert results == [None]


def test_assigning_another_shape_is_refused_and_changes_nothing():
    blob = caffelite.Blob((2, 3))
    blob.assign([[1, 2, 3], [4, 5, 6]])
    with pytest.raises(ShapeError, match=r"shape \(3,\) to a blob of shape \(2, 3\)"):
        blob.assign([7, 8, 9])
    assert blob.data.tolist() == [[1, 2, 3], [4, 5, 6]]
