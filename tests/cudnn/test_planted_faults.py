"""Each mistake, planted in the product or in a kernel, must make the usual checks fail."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest

import cudnn_ctypes
from cudnn_ctypes import Convolution, CudnnError, DeviceArray, Module, pinned_empty
from cudnn_ctypes._dnn import convolution, graph_api, grouping, legacy_api, planner, problem
from cudnn_ctypes._native.enums import MathType
from tests.cudnn import test_convolution
from tests.cudnn.cases import CASES, VARIANTS, Run

WRONG_VALUES = "Not equal to tolerance|nan location mismatch"


@pytest.fixture
def caught(emulator):
    yield lambda message: pytest.raises((CudnnError, AssertionError), match=message)
    emulator.faults.clear()


def on_streams(handle):
    return Run(handle, CASES["uneven"], **VARIANTS["streams"])


def test_a_missing_join(handle, monkeypatch, caught):
    monkeypatch.setattr(grouping, "_join", lambda *_: [])
    with caught("race: .* reads memory .* may still be writing"):
        on_streams(handle).check()


def test_a_missing_fork(handle, monkeypatch, caught):
    monkeypatch.setattr(grouping, "_fork", lambda *_: [])
    with caught("race: .* reads memory .* may still be writing"):
        test_convolution.test_side_streams_wait_for_the_work_that_makes_their_input(handle)


def test_a_workspace_shared_between_streams(handle, caught):
    for number in range(6):
        handle._lane(number).handle._workspace = handle._workspace
    with caught("race: .* writes memory .* may still be writing"):
        on_streams(handle).check()


@pytest.mark.parametrize(
    ("wrong_group", "message"),
    [(lambda group: 0, "race"), (lambda group: 2 * group, "not in any allocation|access to byte")],
)
def test_a_wrong_group_offset(handle, monkeypatch, caught, wrong_group, message):
    right = Convolution._group_address
    monkeypatch.setattr(
        Convolution, "_group_address", lambda c, a, g, axis: right(c, a, wrong_group(g), axis)
    )
    with caught(message):
        on_streams(handle).check()


def test_the_filters_of_the_wrong_group(handle, monkeypatch, caught):
    right = Convolution._group_address
    monkeypatch.setattr(
        Convolution, "_group_address", lambda c, a, g, axis: right(c, a, g if axis else 1 - g, axis)
    )
    with caught(WRONG_VALUES):
        on_streams(handle).check()


def test_alpha_of_the_wrong_type(handle, monkeypatch, caught):
    monkeypatch.setattr(legacy_api, "host_scalar", lambda x, _: ctypes.pointer(ctypes.c_double(x)))
    with caught(WRONG_VALUES):
        on_streams(handle).check()


@pytest.mark.parametrize("api", ["graph", "legacy"])
def test_accumulating_into_fresh_memory(handle, monkeypatch, caught, api):
    monkeypatch.setattr(
        convolution, "replace", lambda p, **k: replace(p, **k | {"accumulate": True})
    )
    run = Run(handle, CASES["caffe"], api=api)
    run.y = DeviceArray(run.y.shape)
    with caught(WRONG_VALUES):
        run.check()


@pytest.mark.parametrize("api", ["graph", "legacy"])
def test_tf32_by_default(handle, monkeypatch, caught, api):
    descriptors = legacy_api._descriptors
    monkeypatch.setattr(
        legacy_api, "_descriptors", lambda p, _: descriptors(p, MathType.DEFAULT_MATH)
    )
    if api == "graph":
        monkeypatch.setattr(problem.Policy, "objection_to_notes", lambda *_: None)
    with caught(WRONG_VALUES):
        Run(handle, CASES["tensor-core-sized"], api=api).check()


def test_a_promise_of_too_much_alignment(handle, monkeypatch, caught):
    plan = planner.Planner.plan
    monkeypatch.setattr(
        planner.Planner, "plan", lambda s, p, h: plan(s, replace(p, alignment=16), h)
    )
    with caught("lacks the promised alignment"):
        test_convolution.test_operands_need_only_the_alignment_of_their_type(handle, {})


def test_a_pack_left_with_the_old_workspace(handle, emulator, monkeypatch, caught):
    follow = graph_api._VariantPack.follow_workspace
    monkeypatch.setattr(
        graph_api._VariantPack, "follow_workspace", lambda s: s.address or follow(s)
    )
    with caught("not in any allocation"):
        test_convolution.test_bound_calls_follow_the_shared_workspace_as_it_grows(
            handle, emulator, "graph"
        )


def test_a_pinned_buffer_reused_too_early(stream, caught):
    host, array = pinned_empty(4), DeviceArray(4)
    cudnn_ctypes.copy(stream, array, host)
    host[:] = 1
    with caught("host memory changed while an upload"):
        stream.synchronize()


def test_a_download_read_too_early(stream, emulator):
    host, array = pinned_empty(4), DeviceArray.from_numpy(np.ones(4, np.float32))
    cudnn_ctypes.copy(stream, host, array)
    assert np.isnan(host).all()
    stream.synchronize()
    assert (host == 1).all()


FAULTY_KERNELS = """
extern "C" __global__ void overrun(float* x) { x[threadIdx.x + 1] = 0; }
extern "C" __global__ void misaligned(float* x) { *(float4*)(x + 1) = float4{}; }
extern "C" __global__ void deadlock(float* x) { threadIdx.x ? __syncthreads() : __syncwarp(); }
extern "C" __global__ void no_barrier(float* x) {
    __shared__ float value;
    if (threadIdx.x == 0) value = blockIdx.x;
    x[threadIdx.x] += value != blockIdx.x;
}
__device__ void count_on(unsigned neighbour, unsigned* ran, float* x) {
    if (neighbour < gridDim.x && !ran[neighbour]) x[0] = 1;
    ran[blockIdx.x] = 1;
}
__device__ unsigned ran_up[4], ran_down[4];
extern "C" __global__ void blocks_upwards(float* x) { count_on(blockIdx.x - 1, ran_up, x); }
extern "C" __global__ void blocks_downwards(float* x) { count_on(blockIdx.x + 1, ran_down, x); }
"""


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("overrun", "wrote out of bounds"),
        ("misaligned", "misaligned address"),
        ("deadlock", "deadlock"),
        ("no_barrier", "stale"),
        ("blocks_upwards", "stale"),
        ("blocks_downwards", "stale"),
    ],
)
def test_a_faulty_kernel(stream, caught, name, message):
    x = DeviceArray.from_numpy(np.zeros(64, np.float32))
    with caught(message):
        Module(FAULTY_KERNELS).kernel(name).launch(stream, 4, 64, x)
        assert not x.to_numpy(stream).any(), "stale memory"
