"""Why an extra has left out one of its packages. The markers in pyproject.toml do the leaving."""

from __future__ import annotations

import platform
import sys
from typing import NamedTuple


class Host(NamedTuple):
    """In the words of those markers."""

    sys_platform: str
    platform_machine: str
    python_version: tuple[int, int]


def this_host() -> Host:
    return Host(sys.platform, platform.machine(), sys.version_info[:2])


def why_left_out(package: str, host: Host) -> str | None:
    system, version = host[:2], host.python_version
    if package == "plyvel" and system == ("win32", "ARM64"):
        return "It has no wheel for Windows on Arm. Use a Python for x86-64, or an LMDB."
    if package == "plyvel" and version < (3, 12) and system != ("linux", "x86_64"):
        return "On this system it has wheels only from Python 3.12 on. Use that, or an LMDB."
    if package == "onnxruntime" and version >= (3, 14) and system == ("darwin", "x86_64"):
        return "On an Intel Mac it has wheels only up to Python 3.13. Use that."
    return None
