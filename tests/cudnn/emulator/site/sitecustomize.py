"""With this folder on PYTHONPATH, every Python process starts with the emulator installed."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[4]))

from tests.cudnn.emulator import install

install()
