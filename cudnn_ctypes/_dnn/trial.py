"""Runs plans on scratch memory, to see that they can run and how fast."""

from contextlib import ExitStack, closing
from functools import cached_property, partial

import numpy as np

from cudnn_ctypes._cuda.arrays import DeviceArray
from cudnn_ctypes._cuda.calls import BoundCall
from cudnn_ctypes._cuda.streams import Event
from cudnn_ctypes._cuda.transfers import memset
from cudnn_ctypes._dnn.candidates import Candidate
from cudnn_ctypes._dnn.descriptors import item_size, span
from cudnn_ctypes._dnn.handle import Handle, Workspace
from cudnn_ctypes._dnn.problem import Operands, Problem
from cudnn_ctypes._errors import CudnnError, OutOfMemoryError

_TIMED_RUNS = 3


class PlanFailed(CudnnError):
    """cuDNN refused to run a plan that it had accepted. The GPU is still usable."""


def objection_to(error: OutOfMemoryError | PlanFailed) -> str:
    return "failed to run" if isinstance(error, PlanFailed) else "out of memory"


class Trial(ExitStack):
    """The caller's own arrays will not do: a plan that fails may have written half its result.

    Memory is taken when a plan first runs, and given back at the end of the `with` block.
    """

    def __init__(self, problem: Problem, handle: Handle) -> None:
        super().__init__()
        self._problem, self._handle = problem, handle

    @cached_property
    def _addresses(self) -> Operands[int]:
        itemsize, tensors = item_size(self._problem.dtype), self._problem.tensors.listed()
        with ExitStack() as stack:
            arrays = [stack.enter_context(self._zeros(span(*t) * itemsize)) for t in tensors]
            self.enter_context(stack.pop_all())
        return Operands(*(array.pointer for array in arrays))

    def release_memory(self) -> None:
        """Until the next run."""
        self.close()
        vars(self).pop("_addresses", None)

    def _zeros(self, nbytes: int) -> DeviceArray:
        handle = self._handle
        array = handle._with_room(partial(DeviceArray, nbytes, np.uint8, handle.device))
        memset(handle.stream, array)
        return array

    def has_memory(self) -> bool:
        """Whether there is room for the operands."""
        try:
            return bool(self._addresses)
        except OutOfMemoryError:
            return False

    def run(self, candidate: Candidate, workspace: Workspace) -> BoundCall:
        """Run it once and wait, or raise PlanFailed. Returns the call that runs it again."""
        handle, plan = self._handle, candidate.plan
        call = BoundCall(handle.device, [plan.bind(handle, self._addresses, workspace)])
        try:
            handle._with_room(call)
        except OutOfMemoryError:
            raise
        except CudnnError as error:
            raise PlanFailed(str(error)) from error
        finally:
            self._wait_for(candidate)
        return call

    def _wait_for(self, candidate: Candidate) -> None:
        """A fault inside a kernel ruins the context, so no other plan could run after it."""
        try:
            self._handle.stream.synchronize()
        except CudnnError as error:
            message = f"the GPU failed at or before {candidate.plan.name} for {self._problem}"
            raise CudnnError(
                f"{message}: {error}", error.function, error.status, error.explanation
            ) from None

    def milliseconds(self, candidate: Candidate) -> float:
        """The best of a few runs, after one that loads the kernels."""
        handle, times = self._handle, []
        # A workspace of its own, so that a slower plan's need does not stay with the handle.
        with closing(Workspace(handle.device)) as workspace:
            handle._with_room(partial(workspace.reserve, candidate.workspace_bytes or 0))
            call = self.run(candidate, workspace)
            start, end = Event(handle.device), Event(handle.device)
            for _ in range(_TIMED_RUNS):
                start.record(handle.stream)
                call()
                end.record(handle.stream)
                times.append(end.milliseconds_since(start))
        return min(times)
