"""How a plan is chosen: by name, past the skip list, past failures, and with little memory."""

import gc
from collections import Counter
from dataclasses import replace

import pytest

from cudnn_ctypes import (
    CudnnError,
    DeviceArray,
    Handle,
    NotSupportedError,
    OutOfMemoryError,
    engines,
)
from cudnn_ctypes._dnn import graph_api, skip_list, trial
from cudnn_ctypes._dnn.planner import MAX_TIMED_PLANS
from cudnn_ctypes._dnn.problem import Pass, Policy, Problem
from tests.cudnn.cases import CASES, REAL_SIZES, Run
from tests.cudnn.emulator import graph, legacy
from tests.cudnn.emulator.machine import Refusal

both_apis = pytest.mark.parametrize("api", ["graph", "legacy"])


def bound_engines(handle, case, **options):
    """The engines of the three passes. Nothing is run but their trials."""
    convolution = case.on(handle, **options)
    x, w, y, dx, dw = map(DeviceArray, (*convolution.array_shapes, *convolution.array_shapes[:2]))
    convolution.bind_forward(x, w, y)
    convolution.bind_backward(y, x=x, w=w, dx=dx, dw=dw)
    return convolution.chosen_engines


def test_without_a_name_the_first_accepted_row_runs(gpu, handle):
    case = REAL_SIZES["lenet-conv2"]
    tables = engines(*case.descriptors(), device=gpu)
    first = {
        name: next(row.name for row in rows if not row.rejected) for name, rows in tables.items()
    }
    assert bound_engines(handle, case) == first


def test_a_row_or_a_name_runs_for_each_pass(gpu, handle):
    case = CASES["tensor-core-sized"]
    tables = engines(*case.descriptors(), device=gpu)
    last = {name: [row for row in rows if not row.rejected][-1] for name, rows in tables.items()}
    names = {direction: row.name for direction, row in last.items()}
    usual = bound_engines(handle, case)
    assert all(usual[direction] != names[direction] for direction in names)
    for choice in (last, names):
        run = Run(handle, case, engine=choice)
        run.check()
        assert run.convolution.chosen_engines == names
    alone = bound_engines(handle, case, engine=last["backward_data"])
    assert alone == usual | {"backward_data": names["backward_data"]}


@pytest.mark.parametrize(("api", "name"), [("graph", "eng0"), ("legacy", "algo0")])
def test_a_bare_name_holds_for_every_pass(handle, api, name):
    run = Run(handle, CASES["caffe"], api=api, engine=name)
    run.check()
    assert [each.partition("_")[0] for each in run.convolution.chosen_engines.values()] == [
        name
    ] * 3


def test_a_named_engine_runs_whatever_the_options_allow(gpu, handle, emulator):
    case = CASES["tensor-core-sized"]
    row = next(row for row in engines(*case.descriptors())["forward"] if row.rejected == "TF32")
    Run(handle, case, engine=row, workspace_limit=0).bind()[0]()
    assert emulator.counts["tf32_operations"] == 1


@pytest.mark.parametrize("allow_tf32", [False, True])
def test_a_legacy_name_takes_tf32_only_if_allowed(handle, emulator, monkeypatch, allow_tf32):
    twice = [(1, 0, math, True) for math in (legacy.TENSOR_OP_MATH, legacy.DEFAULT_MATH)]
    monkeypatch.setattr(legacy, "ALGORITHMS", [legacy.ALGORITHMS[0], *twice])
    Run(handle, CASES["caffe"], api="legacy", engine="algo1", allow_tf32=allow_tf32).bind()[0]()
    assert emulator.counts["tf32_operations"] == allow_tf32


def test_an_engine_that_is_not_offered_names_those_that_are(handle):
    with pytest.raises(
        NotSupportedError, match=r"not offer eng999 for the forward .* offers .*eng0"
    ):
        Run(handle, CASES["caffe"], engine="eng999").bind()
    with pytest.raises(NotSupportedError, match=r"not offer eng28_k2=99 .* offers eng28_k2=\d"):
        Run(handle, CASES["caffe"], engine="eng28_k2=99").bind()


def test_a_bare_name_gets_the_first_settings_that_its_engine_accepts(handle, emulator, monkeypatch):
    case, prepare = CASES["tensor-core-sized"], graph_api.GraphPlan.prepare
    names = [row.name for row in engines(*case.descriptors())["forward"] if row.workspace_bytes]
    ((engine, _),) = Counter(name.partition("_")[0] for name in names).most_common(1)
    first, second, *_ = (name for name in names if name.startswith(f"{engine}_"))

    def decline_the_first(plan):
        if plan.name == first:
            raise NotSupportedError("declined", status=3000)
        return prepare(plan)

    monkeypatch.setattr(graph_api.GraphPlan, "prepare", decline_the_first)
    assert bound_engines(handle, case, engine={"forward": engine})["forward"] == second
    with pytest.raises(NotSupportedError, match=f"{first} declined with status 3000"):
        bound_engines(handle, case, engine={"forward": first})


def test_a_row_of_another_pass_is_refused(handle):
    row = engines(*CASES["caffe"].descriptors())["backward_data"][0]
    with pytest.raises(ValueError, match="a row of the backward_data table, not forward"):
        CASES["caffe"].on(handle, engine={"forward": row})


def test_fft_engines_get_their_large_workspace(handle, emulator):
    case = REAL_SIZES["cifar-conv2"]
    rows = {row.name: row for row in engines(*case.descriptors())["backward_filter"]}
    chosen = rows[bound_engines(handle, case)["backward_filter"]]
    assert "fft" in chosen.notes
    assert handle.workspace_bytes >= chosen.workspace_bytes > 2**25


def test_exact_float32_passes_over_the_winograd_that_cudnn_ranks_first(handle, emulator):
    case = REAL_SIZES["alexnet-conv2"]
    exact = [
        row for row in engines(*case.descriptors())["backward_filter"] if row.rejected != "TF32"
    ]
    assert exact[0].name.startswith("eng17")
    assert bound_engines(handle, case)["backward_filter"] == exact[1].name


@pytest.mark.parametrize(
    ("name", "allow_tf32", "expected"),
    [
        ("lenet-conv2", False, ["algo5", "algo7", "algo7"]),
        ("lenet-conv2", True, ["algo7", "algo5", "algo5"]),
        ("resnet-res3", False, ["algo7", "algo5", "algo5"]),
    ],
)
def test_the_legacy_api_refuses_it_too(handle, emulator, monkeypatch, name, allow_tf32, expected):
    chosen = []
    for direction, winograd, other in zip(Pass, (7, 5, 5), (5, 7, 7), strict=True):
        rows = [legacy.ALGORITHMS[0], (winograd, 0, 0, True), (other, 0, 0, True)]
        monkeypatch.setattr(legacy, "ALGORITHMS", rows)
        options = {"api": "legacy", "allow_tf32": allow_tf32}
        chosen.append(bound_engines(Handle(), REAL_SIZES[name], **options)[direction.value])
    assert chosen == expected


@pytest.mark.parametrize(
    ("engine", "direction", "version", "capability", "deterministic", "is_skipped"),
    [
        ("eng5", Pass.FORWARD, 92301, (8, 6), True, True),
        ("eng5", Pass.FORWARD, 92400, (8, 6), True, False),
        ("eng5", Pass.FORWARD, 92301, (9, 0), True, False),
        ("eng5", Pass.FORWARD, 92301, (8, 6), False, False),
        ("eng5", Pass.BACKWARD_DATA, 92301, (8, 6), True, False),
        ("eng63", Pass.BACKWARD_DATA, 91900, (12, 0), False, True),
        ("eng63", Pass.BACKWARD_DATA, 91900, (10, 0), False, False),
    ],
)
def test_a_skip_holds_only_for_its_version_device_and_problem(
    monkeypatch, engine, direction, version, capability, deterministic, is_skipped
):
    monkeypatch.setattr(skip_list, "version", lambda: version)
    problem = replace(Problem.describe(*CASES["caffe"].descriptors()), direction=direction)
    reason = skip_list.reason_to_skip(engine, problem, Policy(False, deterministic, 0), capability)
    assert bool(reason) == is_skipped


@pytest.fixture
def failing(monkeypatch):
    """Makes the next plans to run fail, after they have spoiled their result."""

    def fail(count, status=5000):
        failures = [Refusal(status)] * count

        def convolve(machine, handle, written, operands, window, scalars, *rest, **options):
            scalars = (float("nan"), 0) if failures else scalars
            real_convolve(machine, handle, written, operands, window, scalars, *rest, **options)
            if failures:
                raise failures.pop()

        for api in (graph, legacy):
            monkeypatch.setattr(api, "convolve", convolve)

    real_convolve = graph.convolve
    return fail


@both_apis
@pytest.mark.parametrize("status", [3000, 4005, 5000])
def test_a_plan_that_fails_to_run_gives_way_and_spoils_nothing(
    handle, emulator, failing, caplog, api, status
):
    usual = bound_engines(Handle(), CASES["uneven"], api=api)["forward"]
    failing(1, status)
    run = Run(handle, CASES["uneven"], initial=0.5, api=api)
    run.check(run.bind(accumulate=True), offset=0.5)
    assert run.convolution.chosen_engines["forward"] != usual
    assert f"{usual} cannot run the forward pass" in caplog.text


@pytest.mark.parametrize("timed", [False, True])
def test_if_every_plan_fails_the_error_says_so(handle, emulator, failing, timed):
    failing(1000)
    with pytest.raises(NotSupportedError, match=r"no plan for the forward .*failed to run: \d+"):
        Run(handle, CASES["caffe"], benchmark=timed).bind()


def test_a_named_engine_that_fails_gives_way_to_none(handle, emulator, failing):
    failing(1)
    with pytest.raises(CudnnError, match="EXECUTION_FAILED"):
        Run(handle, CASES["caffe"], engine="eng0").check()


def test_the_table_shows_an_engine_that_fails_to_run(gpu, emulator, failing):
    failing(1)
    first, second, *_ = engines(*CASES["caffe"].descriptors(), device=gpu, allow_tf32=True)[
        "forward"
    ]
    assert (first.rejected, first.milliseconds) == ("failed to run", None)
    assert second.milliseconds > 0


def test_at_most_ten_plans_of_several_engines_are_timed(handle, emulator, monkeypatch):
    timed, milliseconds = [], trial.Trial.milliseconds
    monkeypatch.setattr(
        trial.Trial, "milliseconds", lambda t, c: timed.append(c.plan.engine) or milliseconds(t, c)
    )
    convolution = CASES["tensor-core-sized"].on(handle, benchmark=True, allow_tf32=True)
    convolution.bind_forward(*map(DeviceArray, convolution.array_shapes))
    assert len(timed) == MAX_TIMED_PLANS == 10
    assert max(Counter(timed).values()) <= 3
    assert emulator.calls["cudnnCreate"] == 0


def fill_memory(emulator):
    gc.collect()
    emulator.memory_bytes = emulator.used_bytes


@pytest.mark.parametrize(
    "options", [{}, {"benchmark": True}, {"api": "legacy", "grouping": "streams"}], ids=str
)
def test_out_of_memory_frees_what_is_idle_and_takes_the_best_plan(emulator, caplog, options):
    best = bound_engines(Handle(), CASES["uneven"], **options)
    idle = DeviceArray(2**24)
    run = Run(Handle(on_out_of_memory=idle.close), CASES["uneven"], **options)
    fill_memory(emulator)
    run.check()
    assert idle.closed
    assert run.convolution.chosen_engines == best
    assert "No memory" not in caplog.text


def test_cudnn_itself_may_run_out_of_memory_while_it_plans(emulator, monkeypatch):
    prepare, freed = graph_api.GraphPlan.prepare, []

    def prepare_once_there_is_room(plan):
        if not freed:
            raise OutOfMemoryError("no room for the kernel")
        return prepare(plan)

    monkeypatch.setattr(graph_api.GraphPlan, "prepare", prepare_once_there_is_room)
    Run(Handle(on_out_of_memory=lambda: freed.append(1)), CASES["caffe"]).check()
    assert freed == [1]


def test_a_plan_taken_for_lack_of_memory_is_not_kept(handle, emulator):
    run = Run(handle, CASES["caffe"], api="legacy")
    fill_memory(emulator)
    run.check()
    assert run.convolution.chosen_engines["forward"] == "algo0"
    emulator.memory_bytes += 2**20
    run.check()
    assert run.convolution.chosen_engines["forward"] == "algo1"
