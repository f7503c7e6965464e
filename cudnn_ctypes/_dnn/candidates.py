"""Judges plans without running them: by their notes, the skip list and their workspace."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cudnn_ctypes._dnn.problem import Plan, Policy, Problem
from cudnn_ctypes._dnn.skip_list import reason_to_skip
from cudnn_ctypes._errors import CudnnError, OutOfMemoryError

_logger = logging.getLogger("cudnn_ctypes")


class Candidate(NamedTuple):
    plan: Plan
    workspace_bytes: int | None  # None if cuDNN declined to prepare it.
    objection: str | None


class Judge(NamedTuple):
    """A policy, applied to one problem on one kind of GPU."""

    problem: Problem
    policy: Policy
    capability: tuple[int, int]

    def objection(self, plan: Plan) -> str | None:
        """What can be said without preparing the plan, which may mean compiling a kernel."""
        to_notes = self.policy.objection_to_notes(plan.notes, self.problem.dtype)
        return to_notes or reason_to_skip(plan.engine, self.problem, self.policy, self.capability)

    def assess(self, plan: Plan) -> Candidate:
        """Prepare a plan and judge it."""
        try:
            nbytes = plan.prepare()
        except OutOfMemoryError:
            raise
        except CudnnError as error:  # Heuristics do offer engines that then decline.
            _logger.debug("%s declined: %s", plan.name, error)
            return Candidate(plan, None, f"declined with status {error.status}")
        objection = self.objection(plan) or self.policy.objection_to_workspace(nbytes)
        return Candidate(plan, nbytes, objection)


def distinct(plans: Iterable[Plan]) -> Iterator[Plan]:
    """The heuristics' lists overlap."""
    seen = set()
    for plan in plans:
        if (key := (plan.name, plan.notes)) not in seen:
            seen.add(key)
            yield plan
