"""The table of what cuDNN could do for a convolution, with or without a GPU."""

from dataclasses import dataclass, replace

from cudnn_ctypes._cuda.device import Device
from cudnn_ctypes._cuda.streams import Stream
from cudnn_ctypes._dnn.described_devices import described_device
from cudnn_ctypes._dnn.descriptors import ConvolutionDescriptor, FilterDescriptor, TensorDescriptor
from cudnn_ctypes._dnn.graph_api import Target, graph_plans
from cudnn_ctypes._dnn.handle import Handle
from cudnn_ctypes._dnn.planner import Stopwatch, assess, distinct
from cudnn_ctypes._dnn.problem import DEFAULT_WORKSPACE_LIMIT, Pass, Policy, Problem
from cudnn_ctypes._native.enums import NumericalNote

_NOTE_NAMES = {int(note): note.name.lower() for note in NumericalNote}


@dataclass(frozen=True)
class Engine:
    """One row of `engines()`.

    Attributes:
        name: Engine number and knob settings, as in cuDNN's logs.
        notes: cuDNN's numerical notes, such as "tensor_core" or "nondeterministic".
        workspace_bytes: The scratch memory that it needs; None if cuDNN declined to plan it.
        rejected: Why a Convolution with the same options would pass it over, or None.
        milliseconds: Its time on a real GPU; None for a described one, or if it could not run.
    """

    name: str
    notes: tuple[str, ...]
    workspace_bytes: int | None
    rejected: str | None
    milliseconds: float | None


def engines(
    x: TensorDescriptor,
    w: FilterDescriptor,
    convolution: ConvolutionDescriptor,
    *,
    device: Device | int | str = "h100",
    allow_tf32: bool = False,
    deterministic: bool = False,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
) -> dict[str, list[Engine]]:
    """cuDNN's engines for "forward", "backward_data" and "backward_filter", in its own order.

    `device` is "h100", which is only described to cuDNN, or a real GPU, on which each is timed.
    A Convolution takes the first one that is not rejected.
    """
    problem = Problem.describe(x, w, convolution)
    policy = Policy.checked(allow_tf32, deterministic, workspace_limit)
    passes = {direction.value: replace(problem, direction=direction) for direction in Pass}
    if isinstance(device, str):
        target = described_device(device)
        return {name: _table(one, policy, target, None) for name, one in passes.items()}
    with Stream(device) as stream, Handle(stream) as handle:
        return {
            name: _table(one, policy, handle.pointer, Stopwatch(one, handle))
            for name, one in passes.items()
        }


def _table(
    problem: Problem, policy: Policy, target: Target, stopwatch: Stopwatch | None
) -> list[Engine]:
    rows = []
    for plan in distinct(graph_plans(problem, target)):
        candidate = assess(plan, problem, policy)
        _, nbytes, objection = candidate
        notes = tuple(_NOTE_NAMES.get(note, f"note_{note}") for note in sorted(plan.notes))
        time = stopwatch.milliseconds(candidate) if stopwatch and nbytes is not None else None
        rows.append(Engine(plan.name, notes, nbytes, objection, time))
    return rows
