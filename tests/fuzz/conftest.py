import logging
import sys
from collections import Counter

import pytest

from caffelite.core.registry import built_in_factories
from tests.fuzz.campaign import outcomes

# A net may take the time and memory that its shapes imply, so the limits on shapes are low here.
_REPLACED = {"MAX_BLOB_COUNT": 2**16, "MAX_IMAGE_PIXELS": 2**16}
if sys.platform != "win32":  # It has no posix_memalign, and no build with sanitizers.
    from tests.fuzz.exact_memory import aligned_zeros

    _REPLACED["aligned_zeros"] = aligned_zeros


@pytest.fixture(autouse=True)
def _small_world(in_tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.ERROR, "caffelite")
    built_in_factories()  # Imports every module that has a name to replace.
    for module in [each for name, each in sys.modules.items() if name.startswith("caffelite.")]:
        for name in _REPLACED.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, _REPLACED[name])


@pytest.fixture(autouse=True, scope="package")
def _report_counts(request):
    yield
    total = sum(outcomes.values(), Counter())
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f" ({total['ran']:,} trials ran and {total['refused']:,} were refused)", end="")
