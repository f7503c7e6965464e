"""Chooses among the plans that cuDNN offers, by its own ranking or by timing them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cudnn_ctypes._cuda.arrays import DeviceArray
from cudnn_ctypes._cuda.calls import BoundCall
from cudnn_ctypes._cuda.streams import Event
from cudnn_ctypes._cuda.transfers import memset
from cudnn_ctypes._dnn.descriptors import span
from cudnn_ctypes._dnn.graph_api import graph_plans
from cudnn_ctypes._dnn.handle import Handle
from cudnn_ctypes._dnn.legacy_api import legacy_plans
from cudnn_ctypes._dnn.problem import Operands, Plan, Policy, Problem
from cudnn_ctypes._errors import CudnnError, NotSupportedError, OutOfMemoryError

_logger = logging.getLogger("cudnn_ctypes")
_MAX_CACHED_PLANS = 4096
_TIMED_RUNS = 3
_SMALL_NUMBER_BYTE = 0x3C  # Repeated, it is a small normal number in every float type.


class Candidate(NamedTuple):
    plan: Plan
    workspace_bytes: int | None
    objection: str | None


def assess(plan: Plan, problem: Problem, policy: Policy) -> Candidate:
    """Prepare a plan and judge it."""
    try:
        nbytes = plan.prepare()
    except OutOfMemoryError:
        raise
    except CudnnError as error:  # Heuristics do offer engines that then decline.
        _logger.debug("%s declined: %s", plan.name, error)
        return Candidate(plan, None, f"declined with status {error.status}")
    objection = policy.objection_to_notes(plan.notes, problem.dtype)
    return Candidate(plan, nbytes, objection or policy.objection_to_workspace(nbytes))


def distinct(plans: Iterable[Plan]) -> Iterator[Plan]:
    """The heuristics' lists overlap."""
    return iter({(plan.name, plan.notes): plan for plan in plans}.values())


class Stopwatch:
    """Times plans on scratch arrays, since a plan writes to its result."""

    def __init__(self, problem: Problem, handle: Handle) -> None:
        itemsize = 2 if problem.dtype == "bfloat16" else np.dtype(problem.dtype).itemsize
        self._arrays = [
            DeviceArray(span(*tensor) * itemsize, np.uint8, handle.device)
            for tensor in problem.tensors.listed()
        ]
        for array in self._arrays:
            memset(handle.stream, array, _SMALL_NUMBER_BYTE)
        # A handle of its own, so that the losers' workspace is freed afterwards.
        self._handle = Handle(handle.stream)

    def milliseconds(self, candidate: Candidate) -> float | None:
        """The best of a few runs, or None if the plan cannot run."""
        handle = self._handle
        start, end = Event(handle.device), Event(handle.device)
        try:
            handle._workspace.reserve(candidate.workspace_bytes or 0)
            addresses = Operands(*(array.pointer for array in self._arrays))
            run = BoundCall(handle.device, [candidate.plan.bind(handle, addresses)])
            run()  # The first run loads the kernels.
        except CudnnError as error:  # If it has ruined the context, the next call says so.
            _logger.debug("%s cannot run: %s", candidate.plan.name, error)
            return None
        times = []
        for _ in range(_TIMED_RUNS):
            start.record(handle.stream)
            run()
            end.record(handle.stream)
            times.append(end.milliseconds_since(start))
        return min(times)


class Planner(NamedTuple):
    api: str
    policy: Policy
    benchmark: bool

    def plan(self, problem: Problem, handle: Handle) -> Plan:
        """The plan to use, from the handle's cache if possible, with its workspace reserved."""
        handle._activate()
        cache, key = handle._plans, (self, problem)
        if key not in cache:
            cache[key] = self._choose(problem, handle)
            if len(cache) > _MAX_CACHED_PLANS:
                handle.stream.synchronize()  # The oldest plan may still be running.
                cache.popitem(last=False)
        cache.move_to_end(key)
        plan: Plan = cache[key]
        return plan

    def _choose(self, problem: Problem, handle: Handle) -> Plan:
        objections: Counter[str] = Counter()
        try:
            for candidate in self._ranked(problem, handle, objections):
                if not _reserved(handle, candidate):
                    objections["out of memory"] += 1
                    continue
                if objections["out of memory"]:
                    _logger.warning(
                        "No memory for the workspace of the best plan for %s. Taking %s, which "
                        "may be much slower and round differently.",
                        *(problem, candidate.plan.name),
                    )
                return candidate.plan
        except NotSupportedError as error:
            objections[str(error)] += 1
        reasons = ", ".join(f"{reason}: {count}" for reason, count in objections.items())
        message = f"cuDNN's {self.api} API has no plan for {problem} ({reasons or 'none offered'})"
        if self.api == "graph":
            _logger.warning("%s; trying the legacy API", message)
            return self._replace(api="legacy")._choose(problem, handle)
        raise (OutOfMemoryError if objections["out of memory"] else NotSupportedError)(message)

    def _ranked(
        self, problem: Problem, handle: Handle, objections: Counter[str]
    ) -> Iterable[Candidate]:
        if self.api == "graph":
            plans = graph_plans(problem, handle.pointer)
        else:
            plans = legacy_plans(problem, handle, self.policy.allow_tf32)
        # Timings vary from run to run, and so would the choice and with it the rounding.
        if not self.benchmark or self.policy.deterministic:
            return self._acceptable(plans, problem, objections)
        return _fastest_first(
            self._acceptable(distinct(plans), problem, objections), problem, handle
        )

    def _acceptable(
        self, plans: Iterable[Plan], problem: Problem, objections: Counter[str]
    ) -> Iterator[Candidate]:
        for plan in plans:
            # Notes first: preparing a plan can mean compiling a kernel.
            objection = self.policy.objection_to_notes(plan.notes, problem.dtype)
            if objection is None:
                candidate = assess(plan, problem, self.policy)
                objection = candidate.objection
            if objection is None:
                yield candidate
            else:
                objections[objection] += 1


def _reserved(handle: Handle, candidate: Candidate) -> bool:
    try:
        handle._workspace.reserve(candidate.workspace_bytes or 0)
    except OutOfMemoryError:
        return False
    return True


def _fastest_first(
    candidates: Iterable[Candidate], problem: Problem, handle: Handle
) -> list[Candidate]:
    stopwatch = Stopwatch(problem, handle)
    timed = [(stopwatch.milliseconds(candidate), candidate) for candidate in candidates]
    ran = [(time, candidate) for time, candidate in timed if time is not None]
    return [candidate for _, candidate in sorted(ran, key=lambda pair: pair[0])]
