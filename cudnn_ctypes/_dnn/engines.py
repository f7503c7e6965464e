"""The table of what cuDNN could do for a convolution, with or without a GPU."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from cudnn_ctypes import _checks
from cudnn_ctypes._cuda.device import Device
from cudnn_ctypes._cuda.streams import Stream
from cudnn_ctypes._dnn.candidates import Candidate, Judge, distinct
from cudnn_ctypes._dnn.described_devices import DescribedDevice, Description
from cudnn_ctypes._dnn.descriptors import ConvolutionDescriptor, FilterDescriptor, TensorDescriptor
from cudnn_ctypes._dnn.graph_api import Target, graph_plans
from cudnn_ctypes._dnn.handle import Handle
from cudnn_ctypes._dnn.problem import DEFAULT_WORKSPACE_LIMIT, Pass, Policy, Problem
from cudnn_ctypes._dnn.trial import PlanFailed, Trial, objection_to
from cudnn_ctypes._errors import OutOfMemoryError
from cudnn_ctypes._native.enums import NumericalNote

_NOTE_NAMES = {int(note): note.name.lower() for note in NumericalNote}
_PASSES = {direction.value: direction for direction in Pass}
# They open cuBLASLt while they are planned, and drop out in silence if it finds no GPU.
_NEED_A_GPU = {
    "forward": ("eng3", "eng4", "eng6", "eng58"),
    "backward_data": ("eng4", "eng5", "eng7", "eng50", "eng63"),
    "backward_filter": ("eng17", "eng18", "eng62"),
}


@dataclass(frozen=True)
class Engine:
    """One row of `engines()`. A Convolution runs it if it is given as `engine`.

    Attributes:
        name: Engine number and knob settings, as in cuDNN's logs.
        notes: cuDNN's numerical notes, such as "tensor_core" or "nondeterministic".
        workspace_bytes: The scratch memory that it needs; None if cuDNN declined to plan it.
        rejected: Why a Convolution with the same options would pass it over, or None.
        milliseconds: Its time on a real GPU; None for a described one, or if it could not run.
        direction: The pass that it computes, which is also its key in the table.
    """

    name: str
    notes: tuple[str, ...]
    workspace_bytes: int | None
    rejected: str | None
    milliseconds: float | None
    direction: str = "forward"


EngineChoice = Engine | str | Mapping[str, Engine | str] | None


def engines(
    x: TensorDescriptor,
    w: FilterDescriptor,
    convolution: ConvolutionDescriptor,
    *,
    device: Device | int | Description = "h100",
    allow_tf32: bool = False,
    deterministic: bool = False,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
) -> dict[str, list[Engine]]:
    """cuDNN's engines for "forward", "backward_data" and "backward_filter", in its own order.

    A Convolution takes the first one that is not rejected. On a real GPU, each is timed.
    `device` may instead be only described to cuDNN: "t4", "a100", "l4", "h100", "b200", a JSON file
    from `python -m cudnn_ctypes properties`, or its contents as a dict. See `hidden_engines`.
    """
    problem = Problem.describe(x, w, convolution)
    policy = Policy.checked(allow_tf32, deterministic, workspace_limit)
    passes = {name: replace(problem, direction=direction) for name, direction in _PASSES.items()}
    if isinstance(device, str | os.PathLike | Mapping):
        described = DescribedDevice(device)
        return {
            name: _table(Judge(one, policy, described.compute_capability), described, None)
            for name, one in passes.items()
        }
    with Stream(device) as stream, Handle(stream) as handle:
        return {name: _timed_table(one, policy, handle) for name, one in passes.items()}


def hidden_engines() -> dict[str, tuple[str, ...]]:
    """For each pass, the engines that no described device shows here, though a real one may.

    They are FFT, Winograd and matrix-product engines, which need a GPU to be planned. On a host
    with one, all three tuples are empty.
    """
    return dict.fromkeys(_NEED_A_GPU, ()) if _plans_fft() else dict(_NEED_A_GPU)


@cache
def _plans_fft() -> bool:
    """Asks for a convolution that suits an FFT: the second of the CIFAR-10 example."""
    x, w = TensorDescriptor((100, 32, 16, 16)), FilterDescriptor((32, 32, 5, 5))
    plans = graph_plans(Problem.describe(x, w, ConvolutionDescriptor(2)), DescribedDevice("h100"))
    return any(NumericalNote.FFT in plan.notes for plan in plans)


def _table(judge: Judge, target: Target, trial: Trial | None) -> list[Engine]:
    rows = []
    for plan in distinct(graph_plans(judge.problem, target)):
        candidate, time = judge.assess(plan), None
        if trial is not None and candidate.workspace_bytes is not None:
            candidate, time = _timed(candidate, trial)
        _, nbytes, objection = candidate
        notes = tuple(_NOTE_NAMES.get(note, f"note_{note}") for note in sorted(plan.notes))
        rows.append(
            Engine(plan.name, notes, nbytes, objection, time, judge.problem.direction.value)
        )
    return rows


def _timed_table(problem: Problem, policy: Policy, handle: Handle) -> list[Engine]:
    with Trial(problem, handle) as trial:
        judge = Judge(problem, policy, handle.device.compute_capability)
        return _table(judge, handle.pointer, trial)


def _timed(candidate: Candidate, trial: Trial) -> tuple[Candidate, float | None]:
    try:
        return candidate, trial.milliseconds(candidate)
    except (OutOfMemoryError, PlanFailed) as error:
        return candidate._replace(objection=candidate.objection or objection_to(error)), None


def names_by_pass(choice: EngineChoice) -> dict[Pass, str]:
    """A row holds for its own pass, and a name for every pass."""
    if isinstance(choice, Engine):
        choice = {choice.direction: choice}
    elif isinstance(choice, str):
        choice = dict.fromkeys(_PASSES, choice)
    elif choice is None:
        choice = {}
    elif not isinstance(choice, Mapping):
        raise TypeError(f"engine must be an Engine, a name or a dict of them, not {choice!r}")
    return {
        _checks.look_up("each key of engine", key, _PASSES): _name(key, engine)
        for key, engine in choice.items()
    }


def _name(direction: str, engine: Engine | str) -> str:
    if not isinstance(engine, Engine):
        return _checks.instance(f"the {direction} engine", engine, str)
    if engine.direction != direction:
        raise ValueError(f"{engine.name} is a row of the {engine.direction} table, not {direction}")
    return engine.name
