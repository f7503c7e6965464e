"""GPUs as cuDNN describes them, which lets it plan for one that is not there."""

import json

from cudnn_ctypes import _checks
from cudnn_ctypes._dnn.backend import BackendDescriptor
from cudnn_ctypes._dnn.handle import Handle, load_engines, version
from cudnn_ctypes._errors import UnavailableError
from cudnn_ctypes._native.enums import Attribute, AttributeType, DescriptorType

FIRST_VERSION_WITH_DESCRIPTIONS = 90800

# From NVIDIA's published figures, not read from a card. `doctor` prints a real card's.
DESCRIBED_DEVICES = {
    "h100": {
        "deviceName": "NVIDIA H100 80GB HBM3",
        "deviceVer": 900,
        "multiProcessorCount": 132,
        "warpSize": 32,
        "maxGridSize": [2147483647, 65535, 65535],
        "maxBlockSize": [1024, 1024, 64],
        "regsPerBlock": 65536,
        "maxRegistersPerSM": 65536,
        "maxCtasPerSM": 32,
        "maxThreadsPerBlock": 1024,
        "maxThreadsPerSM": 2048,
        "maxSharedMemoryPerBlock": 49152,
        "maxSharedMemoryPerBlockOptin": 232448,
        "reservedSharedMemoryPerBlock": 1024,
        "l2CacheSize": 52428800,
        "totalGlobalMem": 85000000000,
        "memoryBusWidth": 5120,
        "smClockRateKHz": 1980000,
        "memClockRateKHz": 2619000,
        "supportCoopLaunch": 1,
        "isTccDriver": 0,
        "pciDeviceId": 0,
        "cudaDeviceId": 0,
        "driverVer": 13000,
    },
}


def _empty_description() -> BackendDescriptor:
    load_engines()
    if version() < FIRST_VERSION_WITH_DESCRIPTIONS:
        raise UnavailableError(f"describing a device needs cuDNN 9.8 or later, not {version()}")
    return BackendDescriptor(DescriptorType.DEVICEPROP)


def described_device(name: str) -> BackendDescriptor:
    text = json.dumps(_checks.look_up("device", name, DESCRIBED_DEVICES)).encode()
    attribute = Attribute.DEVICEPROP_JSON_REPRESENTATION
    return _empty_description().set(attribute, AttributeType.CHAR, *text, 0).finalize()


def description_of(handle: Handle) -> str:
    """The JSON with which cuDNN describes the handle's GPU."""
    handle._activate()
    description = _empty_description()
    description.set(Attribute.DEVICEPROP_HANDLE, AttributeType.HANDLE, handle.pointer).finalize()
    text = Attribute.DEVICEPROP_JSON_REPRESENTATION, AttributeType.CHAR
    return bytes(description.get(*text, description.count(*text))).rstrip(b"\0").decode()
