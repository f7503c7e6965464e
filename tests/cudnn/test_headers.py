"""Every prototype, type, enumerator and struct of the binding, compiled against the headers."""

import ctypes
import re
import subprocess
import sys
from enum import IntEnum
from pathlib import Path

import pytest

from cudnn_ctypes._native import enums, loader, prototypes
from cudnn_ctypes._native.prototypes import PROTOTYPES, ctypes_twin, split_prototype

PRELUDE = """
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>
#include <cstddef>
#include <type_traits>
template <class T> constexpr char kind() {
    if (std::is_pointer_v<T>) return 'p';
    if (std::is_class_v<T>) return 's';
    if (std::is_floating_point_v<T>) return 'f';
    return std::is_enum_v<T> || std::is_signed_v<T> || std::is_same_v<T, char> ? 'i' : 'u';
}
"""
FUNCTIONS = {name: text for table in PROTOTYPES.values() for name, text in table.items()}
ENUMS = [v for v in vars(enums).values() if isinstance(v, type) and IntEnum in v.__bases__]


def holds(condition, label):
    return f'static_assert({condition}, "WRONG {label}");'


def kind_of(twin):
    if issubclass(twin, ctypes.Structure):
        return "s"
    if not isinstance(twin._type_, str) or twin._type_ in "Pz":
        return "p"
    return "f" if twin._type_ in "fd" else "u" if twin._type_ in "BILQ" else "i"


def type_checks(c_type, twin):
    same = f"sizeof({c_type}) == {ctypes.sizeof(twin)} && kind<{c_type}>() == '{kind_of(twin)}'"
    yield holds(same, c_type)
    if issubclass(twin, ctypes._Pointer):
        yield from type_checks(f"std::remove_pointer_t<{c_type}>", twin._type_)
    for name, field_type in getattr(twin, "_fields_", ()):
        field, member = getattr(twin, name), f"decltype({c_type}::{name})"
        yield holds(f"offsetof({c_type}, {name}) == {field.offset}", name)
        if issubclass(field_type, ctypes.Array):
            yield holds(f"sizeof({member}) == {field.size}", name)
        else:
            yield from type_checks(member, field_type)


def function_checks(name, prototype):
    result, arguments = split_prototype(prototype)
    yield holds(f"std::is_same_v<decltype({name}), {result}({', '.join(arguments)})>", name)
    # A macro would mean that the headers call another symbol than the one that we look up.
    yield f"#ifdef {name}\n{holds('false', name)}\n#endif"
    for c_type in {result, *arguments} - {"void"}:
        yield from type_checks(c_type, ctypes_twin(c_type))


def enum_checks(enum):
    for member in enum:
        name = enum.__doc__.replace("*", member.name)
        yield holds(f"{name} == {member.value}", name)


def complaints(checks):
    """The labels of the checks that fail."""
    folders = [folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/include")]
    command = [
        "g++",
        "-std=c++17",
        "-w",
        "-fsyntax-only",
        *(f"-I{f}" for f in folders),
        "-xc++",
        "-",
    ]
    source = PRELUDE + "\n".join(dict.fromkeys(checks))
    errors = subprocess.run(command, input=source, capture_output=True, text=True).stderr
    labels = re.findall(r"error: static assertion failed: WRONG (.*)", errors)
    assert len(labels) == errors.count("error: "), errors
    return set(labels)


def test_every_declaration_agrees_with_the_headers():
    checks = [check for item in FUNCTIONS.items() for check in function_checks(*item)]
    checks += [check for enum in ENUMS for check in enum_checks(enum)]
    assert len(checks) > 2 * len(FUNCTIONS) + sum(map(len, ENUMS))
    assert complaints(checks) == set()


def test_planted_mistakes_are_caught():
    class Status(IntEnum):
        """CUDNN_STATUS_*"""

        BAD_PARAM = 3  # Its value in cuDNN 8.

    class Reordered(ctypes.Structure):
        _fields_ = (("status", ctypes.c_int), ("algo", ctypes.c_int))

    checks = [
        *function_checks("cudnnSetStream", "cudnnStatus_t: cudaStream_t, cudnnHandle_t"),
        *function_checks("cuMemFree", FUNCTIONS["cuMemFree_v2"]),
        *type_checks("size_t", ctypes.c_uint),
        *type_checks("float", ctypes.c_int),
        *type_checks("cudnnConvolutionFwdAlgoPerf_t", Reordered),
        *enum_checks(Status),
    ]
    assert complaints(checks) == {
        *("cudnnSetStream", "cuMemFree", "size_t", "float", "CUDNN_STATUS_BAD_PARAM"),
        *("cudnnConvolutionFwdAlgoPerf_t", "status", "algo"),
    }


@pytest.mark.parametrize("library", ["cudnn", "cublas", "nvrtc"])
def test_every_function_is_exported(library):
    opened = loader.open_library(library)
    assert [name for name in PROTOTYPES[library] if not hasattr(opened, name)] == []


def test_every_type_in_the_table_is_used_and_so_checked():
    text = " ".join(FUNCTIONS.values())
    assert [c_type for c_type in prototypes.C_TYPES if c_type not in text] == []
