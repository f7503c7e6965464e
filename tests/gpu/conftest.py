import pytest

import caffelite
from caffelite.gpu import memory as gpu_memory
from tests.cudnn.plugin import *  # noqa: F403


@pytest.fixture(autouse=True)
def gpu_mode(gpu, monkeypatch, in_tmp_path):
    """GPU mode with the default options, in an empty folder."""
    monkeypatch.setenv("CAFFELITE_REQUIRE_GPU", "1")
    # With no slack after an array, the emulator sees a kernel that goes one value too far.
    monkeypatch.setattr(gpu_memory, "size_class", lambda nbytes: nbytes)
    caffelite.set_gpu_options(tf32=False, deterministic=True, cudnn="graph", workspace_limit=2**30)
    caffelite.set_device(0)
    caffelite.set_mode_gpu()
    yield
    caffelite.set_mode_cpu()
