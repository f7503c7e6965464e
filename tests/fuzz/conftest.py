import logging
import sys

import pytest

import caffelite.layer_types  # noqa: F401 (so that every module that names a limit is loaded)
from tests.fuzz.campaign import outcomes

_LOW_LIMITS = {"MAX_BLOB_COUNT": 2**16, "MAX_IMAGE_PIXELS": 2**16}


@pytest.fixture(autouse=True)
def _small_world(in_tmp_path, monkeypatch, caplog):
    """A net may take the time and memory that its shapes imply, so the limits on shapes are low."""
    caplog.set_level(logging.ERROR, "caffelite")
    for name, module in list(sys.modules.items()):
        if name.startswith("caffelite."):
            for limit in _LOW_LIMITS.keys() & vars(module).keys():
                monkeypatch.setattr(module, limit, _LOW_LIMITS[limit])


@pytest.fixture(autouse=True, scope="package")
def _report_counts(request):
    yield
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f" ({outcomes['ran']:,} trials ran and {outcomes['refused']:,} were refused)", end="")
