"""The pool within one process. tests/simd/test_pool_processes.py forks it and starves it."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from caffelite._kernels import runtime
from caffelite._kernels.pointwise import Combine, Transform
from caffelite.errors import UsageError

SIZE = 200_003  # Thirteen tasks.


def counter():
    """An array and a call that adds 1 to it, so that a task run twice or never shows."""
    counts = np.zeros((1, 1, 1, SIZE), np.float32)
    return counts, Combine("SUM", [counts, np.ones_like(counts)], counts)


def test_every_task_runs_once_as_the_pool_grows_and_shrinks(isa):
    counts, increment = counter()
    sizes = [1, 2, 7, 3, 20, 1, 4] * 5
    for threads in sizes:
        runtime.set_num_threads(threads)
        increment()
    np.testing.assert_array_equal(counts, len(sizes))


def test_more_callers_than_slots_all_get_their_work_done(isa):
    def count_up(caller):
        counts, increment = counter()
        for _ in range(20):
            runtime.set_num_threads(2 + caller % 3)
            increment()
        return np.unique(counts).tolist()

    with ThreadPoolExecutor(12) as callers:
        assert list(callers.map(count_up, range(12))) == [[20]] * 12


def test_a_call_releases_the_gil():
    _, increment = counter()
    main_ran, calls = [], []

    def call_until_main_runs():
        while not main_ran and len(calls) < 100_000:
            calls.append(increment())

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a call that lets go of the GIL lets another thread in.
    try:
        thread = threading.Thread(target=call_until_main_runs)
        thread.start()
        main_ran.append(True)
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert len(calls) < 100_000


def test_denormals_are_flushed_in_every_thread_but_only_during_a_call(isa):
    x, y = np.full((2, 1, 1, 1, SIZE), 1e-30, np.float32)
    Transform(x, y, scale=np.full(SIZE, 1e-10, np.float32))()
    assert not y.view(np.uint32).any()
    assert (x * np.float32(1e-10)).view(np.uint32).all()


def test_a_call_keeps_its_arrays_alive(isa):
    y = np.zeros((1, 1, 1, SIZE), np.float32)
    call = Transform(np.full_like(y, 3), y)
    reused_memory = np.full_like(y, 4)
    call()
    assert (y < reused_memory).all() and y.all()


@pytest.mark.parametrize("count", [0, -1, runtime.MAX_THREADS + 1, 2**70])
def test_an_impossible_thread_count_is_refused(count):
    with pytest.raises(UsageError, match=f"from 1 to {runtime.MAX_THREADS}, not {count}"):
        runtime.set_num_threads(count)


@pytest.mark.parametrize(
    "name", sorted({"avx2", "avx512", "neon", "mmx"} - set(runtime.supported_isas()))
)
def test_an_instruction_set_that_cannot_run_is_refused(name):
    with pytest.raises(UsageError, match="choose one of: baseline"):
        runtime.set_isa(name)
