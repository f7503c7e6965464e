"""The device: its choice, its memory, threads and forks, and the compilation of its kernels."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import numpy as np
import pytest

import caffelite
import cudnn_ctypes
from caffelite.core import context
from caffelite.errors import DeviceError
from caffelite.gpu import formula
from caffelite.gpu import memory as gpu_memory
from caffelite.gpu.launcher import source_text
from caffelite.gpu.memory import size_class
from tests.gpu.helpers import assert_same, on_cpu, run_python
from tests.layer_types.alone import Alone
from tests.net.prototxt import conv, dense, inputs, layer, make_net
from tests.solvers.helpers import command

SMALL = (
    inputs("data", 2, 3, 6, 6)
    + conv("a", "data", 4)
    + conv("b", "a", 4, more="engine: CAFFE")
    + dense("out", "b", 3)
)
SOURCES = [
    file.name.removesuffix(".cu")
    for file in resources.files("caffelite.gpu").joinpath("cuda").iterdir()
    if file.name.endswith(".cu")
]


@pytest.mark.parametrize("name", sorted(SOURCES))
@pytest.mark.parametrize(("real", "width"), [("float", 4), ("double", 1)])
@pytest.mark.parametrize("capability", [(7, 5), (9, 0)], ids=["sm_75", "sm_90"])
def test_every_kernel_compiles(name, real, width, capability):
    macros = formula.trace(caffelite.create_layer('type: "BNLL"'))[0] if name == "formula" else {}
    source = source_text(name, real, width, tuple(macros.items()))
    cubin = cudnn_ctypes.compile_cubin(source, capability)
    kernels = re.findall(r"^KERNEL (\w+)", source, re.MULTILINE)
    assert kernels
    assert all(f".text.{kernel}\0".encode() in cubin for kernel in kernels)


def test_a_host_layer_runs_between_device_layers():
    text = inputs("data", 2, 3, 6, 6) + conv("a", "data", 4) + layer("b", "MVN", "a")
    net = make_net(f"force_backward: true {text} {dense('out', 'b', 3)}")

    def passes():
        return [net.forward()["out"].copy(), net.backward(out=np.eye(2, 3))["data"].copy()]

    ours = passes()
    with on_cpu():
        assert_same(ours, passes())


def test_an_upload_may_be_larger_than_all_staging_buffers(monkeypatch):
    monkeypatch.setattr(gpu_memory, "_STAGE_BYTES", 1000)
    device = context.mode.device
    monkeypatch.setattr(device, "_staging", gpu_memory.Staging(device._stream))
    x = np.arange(10_007, dtype=np.float32)
    np.testing.assert_array_equal(Alone('type: "ReLU"', x).forward(), x)


def test_size_classes_waste_at_most_an_eighth():
    for nbytes in (1, 512, 513, 10**4, 10**6 + 1, 2**30, 2**33 + 5):
        assert nbytes <= size_class(nbytes) <= max(nbytes * 1.125, nbytes + 511)


def test_a_new_net_takes_the_memory_of_a_dead_one(emulator):
    make_net(SMALL).forward()
    gc.collect()
    emulator.counts.clear()
    make_net(SMALL).forward()
    assert emulator.counts["allocations"] == 0


def test_running_out_of_memory_names_the_layer_and_can_be_survived(emulator):
    net = make_net(inputs("data", 64, 8) + dense("wide", "data", 2**16))
    gc.collect()
    context.mode.device._pool.release_unused()
    emulator.memory_bytes = emulator.used_bytes + 2**22
    with pytest.raises(DeviceError, match=r'"wide".*out of GPU memory.*16777216 bytes'):
        net.forward()
    emulator.memory_bytes += 2**25
    assert np.isfinite(net.forward()["wide"]).all()


def test_idle_memory_is_given_back_before_giving_up(emulator):
    Alone('type: "ReLU"', np.ones(2**19)).forward()
    emulator.memory_bytes = emulator.used_bytes
    assert Alone('type: "ReLU"', np.ones(2**19 - 4)).forward().all()


def test_a_net_follows_set_device(emulator):
    emulator.device_count = 2
    net = make_net(SMALL)
    expected = net.forward()["out"].copy()
    for index in (1, 0):
        caffelite.set_device(index)
        np.testing.assert_array_equal(net.forward(start="out")["out"], expected)
        np.testing.assert_array_equal(net.forward()["out"], expected)
        assert context.mode.device.index == index


def test_a_device_that_is_not_there(monkeypatch, caplog):
    with pytest.raises(DeviceError, match="no GPU 99"):
        caffelite.set_device(99)
    monkeypatch.delenv("CAFFELITE_REQUIRE_GPU")
    caffelite.set_device(99)
    assert context.mode.device is None
    assert "no GPU 99" in caplog.text


def test_threads_share_the_device():
    nets = [make_net(SMALL, seed=seed) for seed in range(3)]
    expected = [net.forward()["out"].copy() for net in nets]

    def serve(net):
        return [net.forward()["out"] for _ in range(20)]

    with ThreadPoolExecutor(3) as pool:
        for answers, wanted in zip(pool.map(serve, nets), expected, strict=True):
            np.testing.assert_array_equal(answers, [wanted] * 20)


FORKING = """
import os
import caffelite
from tests.layer_types.alone import Alone

caffelite.set_mode_gpu()
relu = Alone('type: "ReLU"', [-1, 2])
relu.forward()
if os.fork() == 0:
    try:
        relu.forward()
    except caffelite.errors.DeviceError as error:
        print("refused:", error)
    caffelite.set_mode_cpu()
    print("child:", Alone('type: "ReLU"', [-1, 3]).forward(), flush=True)
    os._exit(0)
os.wait()
print("parent:", relu.forward())
"""


def test_a_forked_child_is_refused_the_gpu_and_may_use_the_cpu(gpu_environment):
    output = run_python(gpu_environment, "-c", FORKING)
    assert re.search(r"refused:.*spawn.*\nchild: \[0. 3.\]\nparent: \[0. 2.\]", output)


def test_ranks_of_a_host_take_its_gpus_in_turn(emulator, monkeypatch):
    emulator.device_count = 2
    monkeypatch.setattr("caffelite.gpu.mode._choice.index", None)
    for rank in range(4):
        monkeypatch.setenv("MPI_LOCALRANKID", str(rank))
        caffelite.set_mode_gpu()
        assert context.mode.device.index == rank % 2


def test_device_query(gpu, capfd, caplog):
    caplog.set_level("INFO", "caffelite")
    assert command("device_query -gpu 0") == 0
    assert re.search(rf"Name: +{re.escape(gpu.name)}", caplog.text + capfd.readouterr().err)
    assert command("device_query -gpu 99") != 0
