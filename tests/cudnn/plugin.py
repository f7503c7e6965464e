"""Fixtures and the --real-gpu switch, for the conftest.py of every folder that needs a GPU."""

import contextlib
import os

import pytest

import cudnn_ctypes
from tests.cudnn import emulator as host_emulator

__all__ = [
    "emulator",
    "gpu",
    "gpu_environment",
    "pytest_addoption",
    "pytest_collection_modifyitems",
    "pytest_configure",
]


def pytest_addoption(parser):
    with contextlib.suppress(ValueError):  # Another folder's conftest.py has added it.
        parser.addoption("--real-gpu", action="store_true", help="use a GPU, not the emulator")


def on_real_gpu(config):
    return config.getoption("--real-gpu", default=False)


def pytest_configure(config):
    """Now, because the first test to plan for a described device may not ask for the emulator."""
    if not on_real_gpu(config):
        host_emulator.cublas_lt.preload()


def pytest_collection_modifyitems(config, items):
    """Tests that look inside the emulator have no meaning on a GPU."""
    if on_real_gpu(config):
        config.hook.pytest_deselected(items=[i for i in items if "emulator" in i.fixturenames])
        items[:] = [item for item in items if "emulator" not in item.fixturenames]


@pytest.fixture
def gpu(request):
    """Device 0: the emulator's, or with --real-gpu a real one, whose absence is a failure."""
    if on_real_gpu(request.config):
        yield cudnn_ctypes.Device(0)
        return
    machine = host_emulator.install()
    settings = machine.memory_bytes, machine.device_count
    yield cudnn_ctypes.Device(0)
    machine.memory_bytes, machine.device_count = settings
    faults, machine.faults = machine.faults, []
    assert not faults, "a test that provokes a fault must clear emulator.faults"


@pytest.fixture
def emulator(gpu):
    """The emulator's Machine, with its counters at zero."""
    machine = host_emulator.install()
    for counter in (machine.counts, machine.calls, machine.launches):
        counter.clear()
    return machine


@pytest.fixture
def gpu_environment(request, gpu):
    """The environment for a child process that is to see the same kind of device."""
    return dict(os.environ) if on_real_gpu(request.config) else host_emulator.child_environment()
