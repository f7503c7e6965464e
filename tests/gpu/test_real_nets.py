"""GPU mode at real nets' sizes, where cuDNN's engines are other ones and want much workspace."""

import gc

import numpy as np
import pytest

import caffelite
import cudnn_ctypes
from caffelite.core import context
from caffelite.errors import UsageError
from caffelite.gpu.options import GpuOptions
from tests.closeness import assert_close
from tests.cudnn.cases import REAL_SIZES
from tests.cudnn.plugin import on_real_gpu
from tests.gpu.helpers import on_cpu
from tests.net.prototxt import inputs, layer, make_net


def net_of(case):
    settings = (
        f"num_output: {case.w[0]} kernel_size: {case.w[2]} pad: {case.pad} stride: {case.stride} "
        f'group: {case.groups} weight_filler {{ type: "xavier" }} bias_filler {{ type: "uniform" }}'
    )
    convolution = layer("y", "Convolution", "x", rest=f"convolution_param {{ {settings} }}")
    return make_net(f"force_backward: true {inputs('x', *case.x)} {convolution}")


def both_passes(net):
    random = np.random.default_rng(0)
    x, dy = (random.standard_normal(net.blobs[name].shape, np.float32) for name in "xy")
    net.clear_param_diffs()
    results = [net.forward(x=x)["y"], net.backward(y=dy)["x"], *(p.diff for p in net.params["y"])]
    return [result.copy() for result in results]


@pytest.mark.parametrize("name", REAL_SIZES)
def test_a_real_layer_agrees_with_the_cpu(request, name):
    case = REAL_SIZES[name]
    if not on_real_gpu(request.config):
        case = case._replace(x=(2, *case.x[1:]))  # The emulator is slow.
    net = net_of(case)
    ours = both_passes(net)
    with on_cpu():
        for actual, expected in zip(ours, both_passes(net), strict=True):
            assert_close(actual, expected, 1e-4)  # See tests/cudnn/test_real_sizes.py.


@pytest.fixture
def handle(monkeypatch):
    """GPU mode's cuDNN handle, with no workspace and no plans yet."""
    device = context.mode.device
    fresh = cudnn_ctypes.Handle(device._stream, on_out_of_memory=device._cudnn._on_out_of_memory)
    monkeypatch.setattr(device, "_cudnn", fresh)
    return fresh


def test_the_workspace_limit_is_kept(handle):
    net = net_of(REAL_SIZES["lenet-conv2"])
    caffelite.set_gpu_options(workspace_limit=2**10)
    frugal = both_passes(net)
    assert handle.workspace_bytes <= 2**10
    caffelite.set_gpu_options(workspace_limit=2**30)
    for actual, expected in zip(frugal, both_passes(net), strict=True):
        assert_close(actual, expected, 1e-4)
    assert handle.workspace_bytes > 2**10


def test_idle_memory_makes_room_for_the_best_plan(handle, emulator, caplog):
    net, device = net_of(REAL_SIZES["lenet-conv2"]), context.mode.device
    caffelite.set_gpu_options(workspace_limit=0)
    both_passes(net)
    gc.collect()
    device._pool.release_unused()
    device.empty((2**26,), np.uint8)  # It goes straight back to the pool.
    emulator.memory_bytes = emulator.used_bytes + 2**21
    caffelite.set_gpu_options(workspace_limit=2**30)
    both_passes(net)
    assert handle.workspace_bytes > 2**21
    assert "No memory" not in caplog.text


@pytest.mark.parametrize("limit", [-1, 1.5, "1G"])
def test_a_limit_that_is_no_number_of_bytes_is_refused(limit):
    with pytest.raises(UsageError, match=f"workspace_limit must be .* bytes, not '?{limit}"):
        caffelite.set_gpu_options(workspace_limit=limit)
    with pytest.raises(UsageError, match=f"CAFFELITE_WORKSPACE_LIMIT must be .* not '{limit}'"):
        GpuOptions.from_environment({"CAFFELITE_WORKSPACE_LIMIT": str(limit)})


def test_the_limit_may_come_from_the_environment():
    assert GpuOptions.from_environment({"CAFFELITE_WORKSPACE_LIMIT": " 0 "}).workspace_limit == 0
    assert GpuOptions.from_environment({}).workspace_limit == 2**30
