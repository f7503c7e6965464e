import logging

import pytest


@pytest.fixture(autouse=True)
def _own_folder(in_tmp_path):
    """Solvers write to the working directory."""


@pytest.fixture
def log(caplog):
    """caplog, with the information lines too."""
    caplog.set_level(logging.INFO, "caffelite")
    return caplog
