"""Where a convolution's calls run: all groups at once, or each group on side streams."""

from collections.abc import Callable, Sequence

from cudnn_ctypes._dnn.handle import Handle, Lane
from cudnn_ctypes._native.libraries import NativeCall, driver

# Makes the calls of one job (such as the filter gradient) for one group, on the given handle.
Job = Callable[[Handle, int], list[NativeCall]]


def in_order(handle: Handle, jobs: Sequence[Job]) -> list[NativeCall]:
    """The jobs on the caller's stream; cuDNN deals with the groups."""
    return [call for job in jobs for call in job(handle, 0)]


def side_by_side(handle: Handle, jobs: Sequence[Job], groups: int) -> list[NativeCall]:
    """Each job of each group on a lane, between a fork from the caller's stream and a join."""
    lanes: dict[Lane, None] = {}
    work = []
    for group in range(groups):
        for number, job in enumerate(jobs):
            lane = handle._lane(group * len(jobs) + number)
            lanes[lane] = None
            work += job(lane.handle, group)
    return [*_fork(handle, list(lanes)), *work, *_join(handle, list(lanes))]


def _fork(handle: Handle, lanes: list[Lane]) -> list[NativeCall]:
    """The lanes wait for whatever produces their inputs."""
    started = lanes[0].started
    waits = [driver.cuStreamWaitEvent.bind(lane.handle.stream, started, 0) for lane in lanes]
    return [driver.cuEventRecord.bind(started, handle.stream).using(handle), *waits]


def _join(handle: Handle, lanes: list[Lane]) -> list[NativeCall]:
    """Whatever reads the results waits for the lanes."""
    calls = []
    for lane in lanes:
        calls.append(driver.cuEventRecord.bind(lane.finished, lane.handle.stream))
        calls.append(driver.cuStreamWaitEvent.bind(handle.stream, lane.finished, 0))
    return calls
