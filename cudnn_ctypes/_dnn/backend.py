"""Descriptors of cuDNN's graph API: bags of typed attributes that are set, then finalized."""

import ctypes
from ctypes import c_int, c_int64, c_void_p
from typing import Any

from cudnn_ctypes._native.enums import Attribute, AttributeType, DescriptorType
from cudnn_ctypes._native.libraries import cudnn
from cudnn_ctypes._native.resource import Resource

_ELEMENT_TYPES: dict[AttributeType, Any] = {
    AttributeType.HANDLE: c_void_p,
    AttributeType.DATA_TYPE: c_int,
    AttributeType.INT64: c_int64,
    AttributeType.FLOAT: ctypes.c_float,
    AttributeType.DOUBLE: ctypes.c_double,
    AttributeType.VOID_PTR: c_void_p,
    AttributeType.CONVOLUTION_MODE: c_int,
    AttributeType.HEUR_MODE: c_int,
    AttributeType.KNOB_TYPE: c_int,
    AttributeType.NUMERICAL_NOTE: c_int,
    AttributeType.BACKEND_DESCRIPTOR: c_void_p,
    AttributeType.CHAR: ctypes.c_ubyte,
}


class BackendDescriptor(Resource):
    """Owns a cudnnBackendDescriptor_t, and keeps alive the descriptors that it was made from."""

    def __init__(self, kind: DescriptorType) -> None:
        super().__init__(cudnn.cudnnBackendCreateDescriptor.query(c_void_p, kind))
        self._parts: list[BackendDescriptor] = []
        self._release_with(cudnn.cudnnBackendDestroyDescriptor, self._parts)

    def set(self, attribute: Attribute, kind: AttributeType, *values: float) -> "BackendDescriptor":
        elements = (_ELEMENT_TYPES[kind] * len(values))(*values)
        cudnn.cudnnBackendSetAttribute(self, attribute, kind, len(values), elements)
        return self

    def link(self, attribute: Attribute, part: "BackendDescriptor") -> "BackendDescriptor":
        self._parts.append(part)
        return self.set(attribute, AttributeType.BACKEND_DESCRIPTOR, part.pointer)

    def finalize(self) -> "BackendDescriptor":
        cudnn.cudnnBackendFinalize(self)
        return self

    def count(self, attribute: Attribute, kind: AttributeType) -> int:
        return self._fill(attribute, kind, None)

    def get(self, attribute: Attribute, kind: AttributeType, capacity: int = 1) -> list[int]:
        elements = (_ELEMENT_TYPES[kind] * capacity)()
        return list(elements[: self._fill(attribute, kind, elements)])

    def get_parts(
        self, attribute: Attribute, kind: DescriptorType, capacity: int
    ) -> list["BackendDescriptor"]:
        """cuDNN does not create result descriptors: it fills in empty ones."""
        parts = [BackendDescriptor(kind) for _ in range(capacity)]
        for part in parts:
            part._parts.append(self)
        elements = (c_void_p * capacity)(*(part.pointer for part in parts))
        return parts[: self._fill(attribute, AttributeType.BACKEND_DESCRIPTOR, elements)]

    def _fill(self, attribute: Attribute, kind: AttributeType, elements: Any) -> int:
        count, capacity = c_int64(), 0 if elements is None else len(elements)
        cudnn.cudnnBackendGetAttribute(self, attribute, kind, capacity, count, elements)
        return count.value
