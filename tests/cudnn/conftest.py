import pytest

import cudnn_ctypes
from tests.cudnn.plugin import *  # noqa: F403


@pytest.fixture
def handle(gpu):
    with cudnn_ctypes.Stream(gpu) as stream:
        yield cudnn_ctypes.Handle(stream)


@pytest.fixture
def stream(gpu):
    with cudnn_ctypes.Stream(gpu) as stream:
        yield stream
