import gc
import logging

import ml_dtypes
import numpy as np
import pytest

from cudnn_ctypes import (
    Convolution,
    DeviceArray,
    Handle,
    NotSupportedError,
    OutOfMemoryError,
    bind_copy,
)
from cudnn_ctypes._dnn import planner
from cudnn_ctypes._dnn.handle import MAX_LANES
from cudnn_ctypes._native.enums import NumericalNote
from tests.cudnn.cases import CASES, VARIANTS, Run, assert_exact_to
from tests.cudnn.emulator import legacy
from tests.cudnn.emulator.machine import Refusal

every_variant = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@every_variant
@both_dtypes
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_pass_overwrites_nan_with_the_reference(handle, case, dtype, options):
    Run(handle, case, dtype, **options).check()


@every_variant
@both_dtypes
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_pass_accumulates(handle, case, dtype, options):
    run = Run(handle, case, dtype, initial=0.5, **options)
    run.check(run.bind(accumulate=True), offset=0.5)


@pytest.mark.parametrize(
    ("name", "api"),
    [
        *((name, "graph") for name in ("uneven", "tensor-core-sized", "depthwise", "1d", "3d")),
        ("tensor-core-sized", "legacy"),  # It takes fewer shapes in these types and layouts.
    ],
)
@pytest.mark.parametrize(
    ("dtype", "layout"),
    [("float32", "NHWC"), *((t, a) for t in ("float16", "bfloat16") for a in ("NCHW", "NHWC"))],
)
def test_other_types_and_layouts_match_the_reference(handle, name, dtype, layout, api):
    Run(handle, CASES[name], dtype, layout=layout, api=api).check()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_accumulates(handle, dtype):
    run = Run(handle, CASES["tensor-core-sized"], dtype, initial=8, layout="NHWC")
    run.check(run.bind(accumulate=True), offset=8)


@every_variant
def test_the_bias_gradient_of_bfloat16_groups(handle, options):
    run = Run(handle, CASES["uneven"], "bfloat16", **options)
    run.convolution.backward_bias(run.dy, run.db)
    assert_exact_to(run.results()["db"], run.expected["db"], "bfloat16")


def test_bfloat16_may_be_held_as_its_bits(handle):
    run = Run(handle, CASES["pointwise"], "bfloat16")
    x, w, y, bias = (each.view(each.shape, np.uint16) for each in (run.x, run.w, run.y, run.bias))
    run.convolution.forward(x, w, y, bias)
    assert_exact_to(run.results()["y"], run.expected["y"], "bfloat16")
    with pytest.raises(ValueError, match="x is float16, but must be bfloat16"):
        run.convolution.forward(x.view(x.shape, np.float16), w, y)


def test_channels_last_arrays_have_their_channels_last(handle):
    run = Run(handle, CASES["caffe"], layout="NHWC")
    assert run.convolution.output_shape == (2, 4, 2, 1)
    assert run.convolution.array_shapes == ((2, 6, 4, 3), (4, 3, 3, 3), (2, 2, 1, 4))
    with pytest.raises(ValueError, match=r"x has shape \(2, 3, 6, 4\), but must .* \(2, 6, 4, 3\)"):
        run.convolution.forward(run.x.view((2, 3, 6, 4)), run.w, run.y)


@every_variant
def test_each_pass_runs_alone(handle, options):
    run = Run(handle, CASES["uneven"], **options)
    convolution = run.convolution
    run.check(
        [
            lambda: convolution.forward(run.x, run.w, run.y),
            lambda: convolution.add_bias(run.bias, run.y),
            lambda: convolution.backward_data(run.dy, run.w, run.dx),
            lambda: convolution.backward_filter(run.dy, run.x, run.dw),
            lambda: convolution.backward_bias(run.dy, run.db),
        ]
    )


@every_variant
def test_frozen_filters_still_give_the_data_gradient(handle, options):
    run = Run(handle, CASES["caffe-groups"], **options)
    run.convolution.backward(run.dy, w=run.w, dx=run.dx)
    results = run.results()
    assert_exact_to(results["dx"], run.expected["dx"], np.float32)
    assert np.isnan(results["dw"]).all()


def convolve(handle, x, w, bias, **options):
    convolution = Convolution(handle, x.shape, w.shape, **options)
    x, w, bias = (DeviceArray.from_numpy(np.float32(array)) for array in (x, w, bias))
    y = DeviceArray(convolution.output_shape)
    convolution.forward(x, w, y, bias)
    return y.to_numpy()


@every_variant
@pytest.mark.parametrize(("value", "expected"), [(1, 27.1), (2, 54.1)])
def test_caffes_constant_example(handle, options, value, expected):
    x = np.full((2, 3, 6, 4), value)
    y = convolve(handle, x, np.ones((4, 3, 3, 3)), [0.1] * 4, stride=2, **options)
    assert_exact_to(y, np.full((2, 4, 2, 1), expected), np.float32)


@every_variant
def test_caffes_grouped_example(handle, options):
    channel = np.arange(3).reshape(1, 3, 1, 1)
    x = np.broadcast_to(channel, (2, 3, 6, 4))
    y = convolve(handle, x, np.ones((3, 1, 3, 3)), [0.1] * 3, stride=2, groups=3, **options)
    assert_exact_to(y, np.broadcast_to(9 * channel + 0.1, (2, 3, 2, 1)), np.float32)


@every_variant
def test_sobel_is_its_column_filter_followed_by_its_row_filter(handle, options):
    x = np.random.default_rng(0).normal(size=(2, 3, 6, 4))
    column, row = np.tile([[1], [2], [1]], (1, 3, 1, 1)), np.reshape([-1, 0, 1], (1, 1, 1, 3))
    columns = convolve(handle, x, column, [0], stride=(2, 1), **options)
    separated = convolve(handle, columns, row, [0], stride=(1, 2), **options)
    assert_exact_to(
        convolve(handle, x, column * row, [0], stride=2, **options), separated, np.float32
    )


@every_variant
def test_operands_need_only_the_alignment_of_their_type(handle, options):
    run = Run(handle, CASES["tensor-core-sized"], **options)
    run.check()  # Fills the cache with plans for aligned operands.
    for name in ("x", "w", "y", "dy", "dx", "dw"):
        array = getattr(run, name)
        shifted = DeviceArray(array.size + 1).view(array.shape, byte_offset=4)
        shifted.copy_from(array.to_numpy() * (name in ("x", "w", "dy")))
        setattr(run, name, shifted)
    run.check()


def test_side_streams_wait_for_the_work_that_makes_their_input(handle):
    run = Run(handle, CASES["uneven"], **VARIANTS["streams"])
    source, run.x = run.x, DeviceArray(run.x.shape)
    run.check([bind_copy(handle.stream, run.x, source), *run.bind()])


def plans_of(handle):
    handles = [handle, *(lane.handle for lane in handle._lanes.values())]
    plans = [plan for each in handles for plan in each._plans.values()]
    assert plans
    return plans


@every_variant
def test_deterministic_runs_are_bit_identical(handle, options):
    run = Run(handle, CASES["uneven"], deterministic=True, **options)
    calls, seen = run.bind(), set()
    for _ in range(100):
        for call in calls:
            call()
        seen.add(b"".join(result.tobytes() for result in run.results().values()))
    assert len(seen) == 1
    assert not any(NumericalNote.NONDETERMINISTIC in plan.notes for plan in plans_of(handle))


@every_variant
def test_benchmarking_leaves_results_and_accumulators_right(handle, options):
    run = Run(handle, CASES["uneven"], initial=0.5, benchmark=True, **options)
    run.check(run.bind(accumulate=True), offset=0.5)


def test_benchmarking_takes_the_fastest_plan(handle, emulator):
    """The emulator's fastest is the one with the most workspace, which it does not list first."""
    Run(handle, CASES["caffe"], api="legacy").check()
    assert {plan.name for plan in handle._plans.values()} == {"algo1"}
    Run(handle, CASES["caffe"], api="legacy", benchmark=True).check()
    assert {plan.name for plan in handle._plans.values()} == {"algo1", "algo3"}


def test_benchmarking_passes_over_a_plan_that_fails_to_run(handle, emulator, monkeypatch):
    convolve = legacy.convolve

    def fail_with_algorithm_3(*arguments):
        *_, (_, workspace_bytes), _ = arguments
        if workspace_bytes == 3 * 1024:
            raise Refusal(5000)
        convolve(*arguments)

    monkeypatch.setattr(legacy, "convolve", fail_with_algorithm_3)
    Run(handle, CASES["caffe"], api="legacy", benchmark=True).check()
    assert {plan.name for plan in handle._plans.values()} == {"algo1"}


@every_variant
def test_tf32_is_used_only_when_allowed(handle, emulator, options):
    Run(handle, CASES["tensor-core-sized"], **options).check()
    assert emulator.counts["tf32_operations"] == 0
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        Run(handle, CASES["tensor-core-sized"], allow_tf32=True, **options).check()
    assert emulator.counts["tf32_operations"] > 0


@every_variant
def test_tf32_stays_within_its_own_precision(handle, options):
    run = Run(handle, CASES["tensor-core-sized"], allow_tf32=True, **options)
    run.bind()[0]()
    expected = run.expected["y"]
    # Each factor is rounded by up to 2**-11, and errors of random sign mostly cancel.
    np.testing.assert_allclose(run.results()["y"], expected, atol=2**-9 * np.abs(expected).max())


@every_variant
def test_a_workspace_limit_of_zero_is_kept(handle, options):
    Run(handle, CASES["tensor-core-sized"], workspace_limit=0, **options).check()
    assert handle.workspace_bytes == 0


@pytest.mark.parametrize("api", ["graph", "legacy"])
def test_bound_calls_follow_the_shared_workspace_as_it_grows(handle, emulator, api):
    run = Run(handle, CASES["uneven"], api=api, deterministic=True)
    calls = run.bind()
    for call in calls:
        call()
    assert handle.workspace_bytes > 0
    handle._workspace.reserve(handle.workspace_bytes + 2**20)
    run.check(calls)


def test_a_plan_whose_workspace_does_not_fit_gives_way_to_the_next(handle, emulator, caplog):
    run = Run(handle, CASES["caffe"], api="legacy")
    gc.collect()
    emulator.memory_bytes = emulator.used_bytes
    run.check()
    assert handle.workspace_bytes == 0
    assert "No memory for the workspace of the best plan for the forward pass" in caplog.text


def test_no_memory_for_any_workspace_is_out_of_memory(handle, emulator, monkeypatch):
    monkeypatch.setattr(legacy, "ALGORITHMS", [(4, 3000, 0, 1), (3, 0, 0, 1)])
    run = Run(handle, CASES["caffe"], api="legacy")
    gc.collect()
    emulator.memory_bytes = emulator.used_bytes
    with pytest.raises(OutOfMemoryError, match=r"forward pass .* \(out of memory: 1\)"):
        run.bind()


def test_without_a_graph_plan_the_legacy_api_takes_over(handle, monkeypatch, caplog):
    def refuse(*_):
        raise NotSupportedError("no such pattern")

    monkeypatch.setattr(planner, "graph_plans", refuse)
    with caplog.at_level(logging.WARNING, "cudnn_ctypes"):
        Run(handle, CASES["caffe"]).check()
    assert "(no such pattern: 1); trying the legacy API" in caplog.text
    monkeypatch.setattr(planner, "legacy_plans", lambda *_: iter(()))
    with pytest.raises(NotSupportedError, match=r"no plan for .*\(2, 16, 5, 5\).*none offered"):
        Run(handle, CASES["pointwise"]).bind()


@pytest.mark.parametrize(
    ("api", "executes"), [("graph", "cudnnBackendExecute"), ("legacy", "cudnnConvolutionForward")]
)
def test_plans_are_made_once_and_bound_calls_only_execute(handle, emulator, api, executes):
    Run(handle, CASES["caffe"], api=api).check()
    plans = list(handle._plans.values())
    run = Run(handle, CASES["caffe"], api=api)
    forward, _ = run.bind()
    assert list(handle._plans.values()) == plans
    gc.collect()
    emulator.calls.clear()
    forward()
    assert emulator.calls == {"cuCtxSetCurrent": 1, executes: 1, "cudnnAddTensor": 1}


def test_an_evicted_plan_keeps_working_for_calls_bound_to_it(handle, monkeypatch):
    monkeypatch.setattr(planner, "_MAX_CACHED_PLANS", 1)
    Run(handle, CASES["caffe"]).check()
    assert len(handle._plans) == 1


def test_each_gradient_of_each_group_has_its_own_stream_up_to_a_cap(handle):
    run = Run(handle, CASES["uneven"], **VARIANTS["streams"])
    run.check()
    assert len({lane.handle.stream.pointer for lane in handle._lanes.values()}) == 2 * 3
    Run(handle, CASES["depthwise"], **VARIANTS["streams"]).check()
    assert len(handle._lanes) == MAX_LANES


@every_variant
@pytest.mark.parametrize("explicitly", [True, False], ids=["closed", "collected"])
def test_a_handle_takes_everything_with_it(emulator, options, explicitly):
    def census():
        gc.collect()
        return emulator.used_bytes, *map(emulator.live, ("cuDNN handle", "stream", "event"))

    before = census()
    handle = Handle()
    Run(handle, CASES["uneven"], **options).check()
    if explicitly:
        handle.stream.close()
    else:
        del handle
    assert census() == before


@every_variant
@pytest.mark.parametrize("victim", ["x", "bias", "stream"])
def test_a_bound_call_refuses_to_run_once_a_part_is_closed(handle, options, victim):
    run = Run(handle, CASES["caffe"], **options)
    forward, _ = run.bind()
    getattr(run, victim).close()
    with pytest.raises(ValueError, match="BoundCall is closed, because a"):
        forward()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda r: r.convolution.forward(r.x, r.w, r.dx), r"y has shape \(2, 3, 6, 4\), but must"),
        (lambda r: r.convolution.forward(r.x, r.w, r.y, r.w), r"bias has shape .* \(4,\)"),
        (lambda r: r.convolution.forward(r.x, r.w, r.x.view(r.y.shape)), "y must not overlap x"),
        (lambda r: r.convolution.backward(r.dy, x=r.x, w=r.w, dx=r.x), "dx must not overlap x"),
        (lambda r: r.convolution.backward(r.dy, dx=r.dx), "dx needs w"),
        (lambda r: r.convolution.add_bias(r.bias, r.y.view(r.y.shape, "i4")), "y is int32"),
    ],
)
def test_wrong_operands_are_named(handle, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(Run(handle, CASES["caffe"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": np.int8}, "dtype must be one of 'float32', 'float64'"),
        ({"layout": "CHWN"}, "layout must be one of 'NCHW', 'NHWC'"),
        (VARIANTS["streams"] | {"layout": "NHWC"}, 'needs layout="NCHW"'),
        ({"engine": {"backward": "eng0"}}, "each key of engine must be one of 'forward'"),
        ({"api": "v7"}, "api must be one of"),
        ({"grouping": "streams"}, 'needs api="legacy"'),
        ({"workspace_limit": -1}, "workspace_limit must be from 0"),
    ],
)
def test_wrong_options_are_named(handle, options, message):
    with pytest.raises(ValueError, match=message):
        CASES["caffe"].on(handle, **options)
