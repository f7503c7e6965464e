"""cuDNN's graph API. The real library builds every descriptor; only execution is emulated.

Where the caller passes a handle, the real library is given the described H100 instead.
"""

import ctypes
import json
from ctypes import c_int, c_int64, c_void_p
from functools import cached_property

from cudnn_ctypes._dnn.described_devices import DESCRIBED_DEVICES
from cudnn_ctypes._native.enums import Attribute, AttributeType, DescriptorType, NumericalNote

from .convolution import DTYPES, Operand, convolve, stream_of
from .machine import real, require

_ELEMENTS = {
    AttributeType.HANDLE: c_void_p,
    AttributeType.VOID_PTR: c_void_p,
    AttributeType.BACKEND_DESCRIPTOR: c_void_p,
    AttributeType.INT64: c_int64,
    AttributeType.FLOAT: ctypes.c_float,
    AttributeType.DOUBLE: ctypes.c_double,
    AttributeType.CHAR: ctypes.c_char,
}
_WRITTEN = {
    DescriptorType.OPERATION_CONVOLUTION_FORWARD: "y",
    DescriptorType.OPERATION_CONVOLUTION_BACKWARD_DATA: "x",
    DescriptorType.OPERATION_CONVOLUTION_BACKWARD_FILTER: "w",
}


def _backend(verb):
    return real("cudnn", f"cudnnBackend{verb}")


def _create(kind):
    descriptor = c_void_p()
    _backend("CreateDescriptor")(kind, descriptor)
    return descriptor


def _get(descriptor, attribute, kind, elements):
    count = c_int64()
    _backend("GetAttribute")(descriptor, attribute, kind, len(elements), count, elements)
    return elements[: count.value]


def _describe_h100(descriptor):
    text = json.dumps(DESCRIBED_DEVICES["h100"]).encode()
    attribute = Attribute.DEVICEPROP_JSON_REPRESENTATION
    _backend("SetAttribute")(descriptor, attribute, AttributeType.CHAR, len(text) + 1, text)


class Record(dict):
    """The attributes that were set on a descriptor, by name, with descriptors as Records."""

    def __init__(self, kind, address):
        self.kind, self.address, self.finalized = kind, address, False

    def one(self, name):
        (value,) = self[name]
        return value

    def ending(self, *suffixes):
        (name,) = (name for name in self if name.endswith(suffixes))
        return self.one(name)


class GraphApi:
    def __init__(self, machine):
        self.machine = machine
        self.records = {}

    @cached_property
    def h100(self):
        descriptor = _create(DescriptorType.DEVICEPROP)
        _describe_h100(descriptor)
        _backend("Finalize")(descriptor)
        return descriptor

    def _link_h100(self, descriptor, attribute):
        kind = AttributeType.BACKEND_DESCRIPTOR
        _backend("SetAttribute")(descriptor, attribute, kind, 1, ctypes.byref(self.h100))

    def _record(self, descriptor):
        require(descriptor in self.records, f"{descriptor} is not a live backend descriptor")
        return self.records[descriptor]

    def cudnnBackendCreateDescriptor(self, kind, result):
        result[0] = address = _create(kind).value
        self.records[address] = Record(kind, address)

    def cudnnBackendDestroyDescriptor(self, descriptor):
        self.records.pop(descriptor, None)  # It may be older than the emulator.
        _backend("DestroyDescriptor")(descriptor)

    def cudnnBackendSetAttribute(self, descriptor, attribute, kind, count, address):
        values = list((_ELEMENTS.get(kind, c_int) * count).from_address(address))
        if kind == AttributeType.BACKEND_DESCRIPTOR:
            values = [self._record(value) for value in values]
        self._record(descriptor)[Attribute(attribute).name] = values
        if kind != AttributeType.HANDLE:
            _backend("SetAttribute")(descriptor, attribute, kind, count, address)
            return
        stream_of(self.machine, values[0])
        if attribute == Attribute.EXECUTION_PLAN_HANDLE:
            self._link_h100(descriptor, Attribute.EXECUTION_PLAN_DEVICEPROP)
        elif attribute == Attribute.DEVICEPROP_HANDLE:
            _describe_h100(descriptor)

    def cudnnBackendGetAttribute(self, descriptor, attribute, kind, capacity, count, address):
        _backend("GetAttribute")(descriptor, attribute, kind, capacity, count, address)
        if attribute == Attribute.ENGINEHEUR_RESULTS and address:
            for configuration in (c_void_p * min(capacity, count[0])).from_address(address):
                self._record(configuration).update(self._record(descriptor))

    def cudnnBackendFinalize(self, descriptor):
        record = self._record(descriptor)
        is_heuristic = record.kind == DescriptorType.ENGINEHEUR
        if is_heuristic and "OPERATIONGRAPH_HANDLE" in record.one("ENGINEHEUR_OPERATION_GRAPH"):
            self._link_h100(descriptor, Attribute.ENGINEHEUR_DEVICEPROP)
        _backend("Finalize")(descriptor)
        record.finalized = True
        if record.kind == DescriptorType.EXECUTION_PLAN:
            size = Attribute.EXECUTION_PLAN_WORKSPACE_SIZE, AttributeType.INT64
            (record.workspace_bytes,) = _get(descriptor, *size, (c_int64 * 1)())
            record.notes = _notes(record.one("EXECUTION_PLAN_ENGINE_CONFIG").address)

    def cudnnBackendExecute(self, handle, plan_address, pack_address):
        plan, pack = self._record(plan_address), self._record(pack_address)
        require(plan.finalized and pack.finalized, "the plan or the pack is not finalized")
        require("EXECUTION_PLAN_HANDLE" in plan, "the plan was made for a described device")
        stream_of(self.machine, plan.one("EXECUTION_PLAN_HANDLE"))  # It must still be alive.
        graph = plan.one("EXECUTION_PLAN_ENGINE_CONFIG").one("ENGINEHEUR_OPERATION_GRAPH")
        operation = graph.one("OPERATIONGRAPH_OPS")
        operands = {
            role.lower(): _operand(operation.ending(f"_{role}", f"_D{role}"), pack)
            for role in "XWY"
        }
        convolve(
            self.machine,
            handle,
            _WRITTEN[operation.kind],
            operands,
            _window(operation.ending("_CONV_DESC")),
            (operation.ending("_ALPHA"), operation.ending("_BETA")),
            (pack.one("VARIANT_PACK_WORKSPACE"), plan.workspace_bytes),
            tf32=NumericalNote.TENSOR_CORE in plan.notes,
        )


def _notes(configuration):
    engine = _create(DescriptorType.ENGINE)
    engines = (c_void_p * 1)(engine)
    _get(configuration, Attribute.ENGINECFG_ENGINE, AttributeType.BACKEND_DESCRIPTOR, engines)
    notes = _get(
        engine, Attribute.ENGINE_NUMERICAL_NOTE, AttributeType.NUMERICAL_NOTE, (c_int * 32)()
    )
    _backend("DestroyDescriptor")(engine)
    return notes


def _operand(tensor, pack):
    position = pack["VARIANT_PACK_UNIQUE_IDS"].index(tensor.one("TENSOR_UNIQUE_ID"))
    address = pack["VARIANT_PACK_DATA_POINTERS"][position] or 0
    alignment = tensor.one("TENSOR_BYTE_ALIGNMENT")
    require(address % alignment == 0, f"{address:#x} lacks the promised alignment of {alignment}")
    dtype = DTYPES[tensor.one("TENSOR_DATA_TYPE")]
    return Operand(address, tensor["TENSOR_DIMENSIONS"], dtype, tensor["TENSOR_STRIDES"])


def _window(convolution):
    pad = convolution["CONVOLUTION_PRE_PADDINGS"]
    require(pad == convolution["CONVOLUTION_POST_PADDINGS"], "only even padding is emulated")
    require(convolution.one("CONVOLUTION_CONV_MODE") == 1, "only cross-correlation is emulated")
    return pad, convolution["CONVOLUTION_FILTER_STRIDES"], convolution["CONVOLUTION_DILATIONS"]
