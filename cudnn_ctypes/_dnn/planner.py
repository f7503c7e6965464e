"""Chooses among the plans that cuDNN offers: by its own ranking, by timing them, or by name."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from cudnn_ctypes._dnn.candidates import Candidate, Judge, distinct
from cudnn_ctypes._dnn.graph_api import graph_plans
from cudnn_ctypes._dnn.handle import Handle
from cudnn_ctypes._dnn.legacy_api import legacy_plans
from cudnn_ctypes._dnn.problem import Plan, Policy, Problem
from cudnn_ctypes._dnn.trial import PlanFailed, Trial, objection_to
from cudnn_ctypes._errors import NotSupportedError, OutOfMemoryError

_logger = logging.getLogger("cudnn_ctypes")
_MAX_CACHED_PLANS = 4096
MAX_TIMED_PLANS = 10
_MAX_TIMED_PER_ENGINE = 3  # One engine's many settings would leave no turn for the others.


class Planner(NamedTuple):
    api: str
    policy: Policy
    benchmark: bool
    engine: str | None = None

    def plan(self, problem: Problem, handle: Handle) -> Plan:
        """The plan to use, from the handle's cache if possible, with its workspace reserved."""
        handle._activate()
        cache, key = handle._plans, (self, problem)
        if key in cache:
            cache.move_to_end(key)
            cached: Plan = cache[key]
            return cached
        with Trial(problem, handle) as trial:
            search = _Search(self, problem, handle, trial)
            plan = search.best() if self.engine is None else search.named(self.engine)
        if search.lacked_memory:  # Not cached: the next bind may find room for a better one.
            _logger.warning(
                "No memory for the workspace of the best plan for %s. Taking %s, which "
                "may be much slower and round differently.",
                *(problem, plan.name),
            )
            return plan
        cache[key] = plan
        if len(cache) > _MAX_CACHED_PLANS:
            handle.stream.synchronize()  # The oldest plan may still be running.
            cache.popitem(last=False)
        return plan


class _Search:
    """One look through the plans for a problem, with the reasons for those that it passed over."""

    def __init__(self, planner: Planner, problem: Problem, handle: Handle, trial: Trial) -> None:
        self._planner, self._problem, self._handle, self._trial = planner, problem, handle, trial
        self._judge = Judge(problem, planner.policy, handle.device.compute_capability)
        self._objections: Counter[str] = Counter()
        self.lacked_memory = False

    def named(self, name: str) -> Plan:
        """The caller's own pick, which no policy overrules and nothing replaces."""
        # A legacy algorithm is listed once with TF32 and once without, under one name.
        plans = sorted(self._called(name), key=lambda plan: bool(self._judge.objection(plan)))
        for plan in plans:  # An engine may decline only some of its settings.
            candidate = self._assess(plan)
            if candidate.workspace_bytes is not None:
                self._reserve(candidate)
                return plan
        raise NotSupportedError(f"{name} {candidate.objection} for {self._problem}")

    def _called(self, name: str) -> list[Plan]:
        """The plan of this name, which may have no settings, or else all of this engine's."""
        offered = list(self._offered(self._planner.api))
        alike = [plan for plan in offered if plan.engine == name.partition("_")[0]]
        exact = [plan for plan in alike if plan.name == name]
        if plans := exact or [plan for plan in alike if plan.engine == name]:
            return plans
        names = dict.fromkeys([plan.name for plan in alike] or [plan.engine for plan in offered])
        raise NotSupportedError(
            f"cuDNN's {self._planner.api} API does not offer {name} for {self._problem} on "
            f"{self._handle.device.name}. It offers {', '.join(names) or 'none'}."
        )

    def best(self) -> Plan:
        if self._planner.api == "graph":
            if plan := self._best_of("graph"):
                return plan
            _logger.warning("%s; trying the legacy API", self._no_plan("graph"))
            self._objections.clear()
        if plan := self._best_of("legacy"):
            return plan
        kind = OutOfMemoryError if self.lacked_memory else NotSupportedError
        raise kind(self._no_plan("legacy"))

    def _no_plan(self, api: str) -> str:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in self._objections.items())
        return f"cuDNN's {api} API has no plan for {self._problem} ({reasons or 'none offered'})"

    def _best_of(self, api: str) -> Plan | None:
        # Timings vary from run to run, and so would the choice and with it the rounding.
        is_timed = self._planner.benchmark and not self._planner.policy.deterministic
        try:
            plans = distinct(self._unobjectionable(self._offered(api)))
            if is_timed:
                candidates = self._fastest_first(self._prepared(_varied(plans)))
            else:
                candidates = self._prepared(plans)
            return next((each.plan for each in candidates if self._is_ready(each, is_timed)), None)
        except NotSupportedError as error:
            self._objections[str(error)] += 1
            return None

    def _offered(self, api: str) -> Iterator[Plan]:
        if api == "graph":
            return graph_plans(self._problem, self._handle.pointer)
        return legacy_plans(self._problem, self._handle, self._planner.policy)

    def _unobjectionable(self, plans: Iterable[Plan]) -> Iterator[Plan]:
        for plan in plans:
            if objection := self._judge.objection(plan):
                self._objections[objection] += 1
            else:
                yield plan

    def _assess(self, plan: Plan) -> Candidate:
        return self._handle._with_room(partial(self._judge.assess, plan))

    def _prepared(self, plans: Iterable[Plan]) -> Iterator[Candidate]:
        for candidate in map(self._assess, plans):
            if candidate.objection:
                self._objections[candidate.objection] += 1
            else:
                yield candidate

    def _fastest_first(self, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
        """More than the first few are timed only if none of those can be used."""
        if not self._trial.has_memory():
            yield from candidates
        while batch := list(islice(candidates, MAX_TIMED_PLANS)):
            times = {}
            for candidate in batch:
                try:
                    times[candidate] = self._trial.milliseconds(candidate)
                except (OutOfMemoryError, PlanFailed) as error:
                    self._pass_over(candidate, error)
            yield from sorted(times, key=times.__getitem__)

    def _is_ready(self, candidate: Candidate, has_run: bool) -> bool:
        """Reserve its workspace and try it. With no room for a trial, it is taken on trust."""
        try:
            self._reserve(candidate)
            if not has_run and self._trial.has_memory():
                self._trial.run(candidate, self._handle._workspace)
        except (OutOfMemoryError, PlanFailed) as error:
            self._pass_over(candidate, error)
            return False
        return True

    def _reserve(self, candidate: Candidate) -> None:
        self._trial.release_memory()  # It must not take the room of a workspace.
        workspace = self._handle._workspace
        self._handle._with_room(partial(workspace.reserve, candidate.workspace_bytes or 0))

    def _pass_over(self, candidate: Candidate, error: OutOfMemoryError | PlanFailed) -> None:
        if isinstance(error, PlanFailed):
            _logger.warning("%s cannot run %s: %s", candidate.plan.name, self._problem, error)
        else:
            self.lacked_memory = True
        self._objections[objection_to(error)] += 1


def _varied(plans: Iterable[Plan]) -> Iterator[Plan]:
    """The same order, except that an engine's settings beyond its first few come last."""
    seen: Counter[str] = Counter()
    later = []
    for plan in plans:
        seen[plan.engine] += 1
        if seen[plan.engine] <= _MAX_TIMED_PER_ENGINE:
            yield plan
        else:
            later.append(plan)
    yield from later
