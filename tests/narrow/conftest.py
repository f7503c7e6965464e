import pytest

from caffelite._kernels import narrow
from caffelite.narrow import cost


@pytest.fixture
def always_narrow(monkeypatch):
    """Every layer that can be narrow is, whether or not that is faster on this CPU."""
    assert narrow.variant_names(), "these tests need AVX2 or NEON"
    monkeypatch.setattr(cost, "pays", lambda *arguments, **keywords: True)
    monkeypatch.setattr(cost, "pooling_pays", lambda *arguments: True)
