"""GPUs as cuDNN describes them, which lets it plan for one that is not there."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cudnn_ctypes import _checks
from cudnn_ctypes._dnn.backend import BackendDescriptor
from cudnn_ctypes._dnn.handle import Handle, load_engines, version
from cudnn_ctypes._errors import NotSupportedError, UnavailableError
from cudnn_ctypes._native.enums import Attribute, AttributeType, DescriptorType

# A name in DESCRIBED_DEVICES, a file that `properties` wrote, or that file's contents.
Description = str | os.PathLike[str] | Mapping[str, Any]

FIRST_VERSION_WITH_DESCRIPTIONS = 90800
_MAX_FILE_BYTES = 2**16  # A description takes about 600.

_ALIKE = {
    "warpSize": 32,
    "maxGridSize": [2147483647, 65535, 65535],
    "maxBlockSize": [1024, 1024, 64],
    "regsPerBlock": 65536,
    "maxRegistersPerSM": 65536,
    "maxThreadsPerBlock": 1024,
    "maxSharedMemoryPerBlock": 49152,
    "supportCoopLaunch": 1,
    "isTccDriver": 0,
    "pciDeviceId": 0,
    "cudaDeviceId": 0,
    "driverVer": 13000,
}
# From NVIDIA's published figures, not read from cards. `properties` prints a real card's.
_NAMES = ("t4", "a100", "l4", "h100", "b200")
_FIGURES = {
    "deviceName": ("Tesla T4", "NVIDIA A100 80GB", "NVIDIA L4", "NVIDIA H100 80GB", "NVIDIA B200"),
    "deviceVer": (750, 800, 890, 900, 1000),
    "multiProcessorCount": (40, 108, 58, 132, 148),
    "maxCtasPerSM": (16, 32, 24, 32, 32),
    "maxThreadsPerSM": (1024, 2048, 1536, 2048, 2048),
    "maxSharedMemoryPerBlockOptin": (65536, 166912, 101376, 232448, 232448),
    "reservedSharedMemoryPerBlock": (0, 1024, 1024, 1024, 1024),
    "l2CacheSize": tuple(mebibytes << 20 for mebibytes in (4, 40, 48, 50, 126)),
    "totalGlobalMem": tuple(gigabytes * 10**9 for gigabytes in (16, 85, 24, 85, 191)),
    "memoryBusWidth": (256, 5120, 192, 5120, 7680),
    "smClockRateKHz": (1590000, 1410000, 2040000, 1980000, 1965000),
    "memClockRateKHz": (5001000, 1593000, 6251000, 2619000, 3996000),
}
DESCRIBED_DEVICES: dict[str, dict[str, Any]] = {
    name: _ALIKE | {key: figures[column] for key, figures in _FIGURES.items()}
    for column, name in enumerate(_NAMES)
}
# cuDNN 9.19 does not print this, and 9.29 does not plan without it.
_ADDED_LATER = {"memoryBusWidth": DESCRIBED_DEVICES["h100"]["memoryBusWidth"]}
# The heuristics divide by most of the other figures, and a zero would kill the process.
_MAY_BE_ZERO = {
    *("supportCoopLaunch", "isTccDriver", "pciDeviceId", "cudaDeviceId", "driverVer"),
    *("reservedSharedMemoryPerBlock", "smClockRateKHz", "memClockRateKHz", "memoryBusWidth"),
}


class DescribedDevice(BackendDescriptor):
    """cuDNN's descriptor of a GPU's properties."""

    def __init__(self, description: Description) -> None:
        source, given = _read(description)
        figures = _checked(source, given)
        major, minor = divmod(figures["deviceVer"] // 10, 10)
        self.compute_capability: tuple[int, int] = major, minor
        _require_descriptions()
        super().__init__(DescriptorType.DEVICEPROP)
        text = json.dumps(figures).encode()
        try:
            self.set(Attribute.DEVICEPROP_JSON_REPRESENTATION, AttributeType.CHAR, *text, 0)
            self.finalize()
        except NotSupportedError as error:
            raise ValueError(
                f"{source}: cuDNN {version()} knows no GPU with deviceVer {figures['deviceVer']}"
            ) from error


def _read(description: Description) -> tuple[str, object]:
    """What errors call the description, and its contents."""
    if isinstance(description, Mapping):
        return "the device's description", description
    if isinstance(description, str) and description.lower() in DESCRIBED_DEVICES:
        return description, DESCRIBED_DEVICES[description.lower()]
    path = Path(description)
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(
            f"device must be one of {', '.join(map(repr, DESCRIBED_DEVICES))}, "
            f"or a JSON file, not {str(description)!r} ({error.strerror})"
        ) from None
    if len(content) > _MAX_FILE_BYTES:
        raise ValueError(f"{path} has over {_MAX_FILE_BYTES} bytes, so it describes no GPU")
    try:
        return str(path), json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


def _checked(source: str, given: object) -> dict[str, Any]:
    advice = "`python -m cudnn_ctypes properties` prints a GPU's description"
    if not isinstance(given, Mapping):
        raise ValueError(f"{source} holds a {type(given).__name__}, not an object; {advice}")
    figures, example = {**_ADDED_LATER, **given}, DESCRIBED_DEVICES["h100"]
    if missing := [key for key in example if key not in figures]:
        raise ValueError(f"{source} lacks {', '.join(missing)}; {advice}")
    try:
        return figures | {key: _figure(key, figures[key], like) for key, like in example.items()}
    except (TypeError, ValueError) as error:
        raise ValueError(f"{source}: {error}") from None


def _figure(key: str, value: Any, like: object) -> object:
    if isinstance(like, str):
        return _checks.instance(key, value, str)
    if isinstance(like, list):
        return _checks.per_axis(key, _checks.integers(key, value, 1), len(like), 1)
    highest = _checks.INT64_MAX if key == "totalGlobalMem" else _checks.INT_MAX
    return _checks.integer(key, value, int(key not in _MAY_BE_ZERO), highest)


def _require_descriptions() -> None:
    load_engines()
    if version() < FIRST_VERSION_WITH_DESCRIPTIONS:
        raise UnavailableError(f"describing a device needs cuDNN 9.8 or later, not {version()}")


def description_of(handle: Handle) -> str:
    """The JSON with which cuDNN describes the handle's GPU."""
    handle._activate()
    _require_descriptions()
    description = BackendDescriptor(DescriptorType.DEVICEPROP)
    description.set(Attribute.DEVICEPROP_HANDLE, AttributeType.HANDLE, handle.pointer).finalize()
    text = Attribute.DEVICEPROP_JSON_REPRESENTATION, AttributeType.CHAR
    return bytes(description.get(*text, description.count(*text))).rstrip(b"\0").decode()
