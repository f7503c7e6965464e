"""The pool's life in a process of its own: threads, forks, and a system that says no."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.posix("/proc")

PRELUDE = """
import os, pathlib, resource, threading, time
import numpy as np
from caffelite._kernels import layout, pointwise, runtime, softmax
from caffelite.errors import LimitError

def threads():
    return set(pathlib.Path("/proc/self/task").iterdir())

def adds_up():
    ones, y = np.ones((2, 1, 1, 1, 200_000), np.float32)
    pointwise.Combine("SUM", [ones, ones], y)()
    return (y == 2).all()

def allow_only(more_bytes):
    pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + more_bytes
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))

at_start = threads()
runtime.set_num_threads(4)
"""


def run(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_all_modules_share_workers_that_start_late_and_sleep_when_idle():
    script = """
        print(len(threads() - at_start), adds_up())
        layout.fingerprint(np.zeros(10**6))
        workers = threads() - at_start
        while any("(sleeping)" not in (worker / "status").read_text() for worker in workers):
            time.sleep(0.01)
        print(len(workers), adds_up())
    """
    assert run(script) == ["0", "True", "3", "True"]


def test_a_child_forked_in_the_middle_of_a_job_starts_its_own_workers():
    script = """
        def keep_busy():
            while busy:
                adds_up()

        busy = True
        threading.Thread(target=keep_busy).start()
        for _ in range(10):
            child = os.fork()
            if child == 0:
                os._exit(0 if adds_up() and adds_up() and len(threads()) == 4 else 1)
            print(os.waitpid(child, 0)[1])
        busy = False
    """
    assert run(script) == ["0"] * 10


def test_the_caller_does_the_work_of_threads_that_cannot_start():
    script = """
        runtime.set_num_threads(200)
        allow_only(4 * 2**20)  # Not enough for that many stacks.
        print(adds_up(), adds_up(), len(threads()) < 100)
    """
    assert run(script) == ["True"] * 3


def test_no_memory_for_scratch_is_an_exception_and_the_pool_carries_on():
    script = """
        x = np.zeros((1, 1, 2, 2**25), np.float32)
        call = softmax.Forward(x, x)
        allow_only(2**26)
        try:
            call()
        except LimitError as error:
            print("memory" in str(error))
        print(adds_up())
    """
    assert run(script) == ["True", "True"]
