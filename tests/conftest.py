import contextlib

import pytest

pytest_plugins = ["tests.systems"]


@contextlib.contextmanager
def unoptimized():
    """What CAFFELITE_OPTIMIZE=0 gives: one step per layer, on the general kernels."""
    from caffelite.core import context

    before = context.mode
    context.set_mode(device=before.device, optimize=False)
    try:
        yield
    finally:
        context.set_mode(device=before.device, optimize=before.optimize)


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
