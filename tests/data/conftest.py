import math
import tempfile

import pytest

from caffelite.data import prefetch


@pytest.fixture(autouse=True)
def _own_folders(in_tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))


@pytest.fixture
def threaded(monkeypatch):
    """Every batch comes from the prefetch thread, however quick it is."""
    monkeypatch.setattr(prefetch, "SLOW_BATCHES_TO_START", 0)


@pytest.fixture(params=[math.inf, 0], ids=["on the spot", "prefetched"])
def both_ways(request, monkeypatch):
    monkeypatch.setattr(prefetch, "SLOW_BATCHES_TO_START", request.param)
