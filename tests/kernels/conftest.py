"""Kernel tests need only numpy and pytest, so that they also run under an emulator."""

import pytest

from caffelite._kernels import runtime


@pytest.fixture(params=runtime.supported_isas())
def isa(request):
    """Runs a test once per instruction set of this CPU, on three threads: shares are uneven."""
    before = runtime.isa(), runtime.num_threads()
    runtime.set_isa(request.param)
    runtime.set_num_threads(3)
    yield request.param
    runtime.set_isa(before[0])
    runtime.set_num_threads(before[1])
