"""The four libraries as objects whose attributes are checked C functions, bound on first use."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

from cudnn_ctypes import _checks
from cudnn_ctypes._errors import CudnnError, NotSupportedError, OutOfMemoryError
from cudnn_ctypes._native import loader
from cudnn_ctypes._native.enums import BlasStatus, DriverStatus, Status
from cudnn_ctypes._native.prototypes import PROTOTYPES, STATUS_TYPES, ctypes_twin, split_prototype
from cudnn_ctypes._native.resource import Resource


class Diagnosis(NamedTuple):
    kind: type[CudnnError]
    status_name: str
    explanation: str


class NativeCall(NamedTuple):
    """A function with its arguments converted, and the objects that those came from."""

    function: "Function"
    converted: tuple[Any, ...]
    sources: tuple[Any, ...]

    def run(self) -> Any:
        result = self.function.unchecked(*self.converted)
        if result and self.function.returns_status:
            raise self.error(result)
        return result

    def error(self, status: int) -> CudnnError:
        name = self.function.name
        kind, status_name, explanation = self.function.diagnose(status)
        arguments = ", ".join(map(_show, self.sources[: len(self.converted)]))
        message = f"{name}({arguments}) returned {status_name} ({status})"
        return kind(": ".join(filter(None, (message, explanation))), name, status, explanation)

    def using(self, *objects: object) -> "NativeCall":
        """The same call, also holding on to objects that it reaches through raw addresses."""
        return self._replace(sources=self.sources + objects)


class Function:
    """A C function. Calling it checks the arguments' types and ranges, then the status."""

    def __init__(self, library: str, name: str, diagnose: Callable[[int], Diagnosis]) -> None:
        result, arguments = split_prototype(PROTOTYPES[library][name])
        self.name = name
        self.diagnose = diagnose
        self.returns_status = result in STATUS_TYPES
        self._converters = [_converter(name, ctypes_twin(argument)) for argument in arguments]
        # It has no argtypes: `bind` converts once what ctypes would convert on every call.
        self.unchecked = ctypes.CFUNCTYPE(ctypes_twin(result))(loader.find_function(library, name))

    def bind(self, *arguments: object) -> NativeCall:
        pairs = zip(self._converters, arguments, strict=True)
        return NativeCall(self, tuple([convert(value) for convert, value in pairs]), arguments)

    def __call__(self, *arguments: object) -> Any:
        return self.bind(*arguments).run()

    def query(self, c_type: Any, *arguments: object) -> Any:
        """Call a function whose last argument receives a value, and return the value."""
        result = c_type()
        self(*arguments, result)
        return result.value

    def create(self, *arguments: object, c_type: Any = ctypes.c_void_p) -> int:
        """Call a function whose first argument receives a handle or number, and return that."""
        result = c_type()
        self(result, *arguments)
        return int(result.value or 0)


def _converter(function_name: str, c_type: Any) -> Callable[[Any], Any]:
    code = getattr(c_type, "_type_", None)
    is_integer = isinstance(code, str) and code in "BiIlLqQ"
    bits = 8 * ctypes.sizeof(c_type)
    lowest = -(2 ** (bits - 1)) if is_integer and c_type(-1).value < 0 else 0
    label = f"an argument of {function_name}"

    def convert(value: Any) -> Any:
        if isinstance(value, Resource):
            value = value.pointer
        if is_integer:
            value = _checks.integer(label, value, lowest, lowest + 2**bits - 1)
        return c_type.from_param(value)

    return convert


def _show(argument: object) -> str:
    if isinstance(argument, Resource):  # Its repr would call the library that has just failed.
        return type(argument).__name__
    if isinstance(argument, ctypes.Array) and argument._type_ in (ctypes.c_int, ctypes.c_int64):
        return str(list(argument))
    if isinstance(argument, int | float):
        return str(getattr(argument, "name", argument))
    return "NULL" if argument is None else "..."


class Library:
    def __init__(self, name: str, diagnose: Callable[[int], Diagnosis]) -> None:
        self._name = name
        self._diagnose = diagnose

    def __getattr__(self, name: str) -> Function:
        if name not in PROTOTYPES[self._name]:
            raise AttributeError(f"{name} is not among the prototypes of {self._name}")
        function = Function(self._name, name, self._diagnose)
        setattr(self, name, function)
        return function


def _text(characters: bytes | None) -> str:
    return (characters or b"").decode(errors="replace").strip()


def _diagnose_cudnn(status: int) -> Diagnosis:
    last_error = ctypes.create_string_buffer(4096)
    cudnn.cudnnGetLastErrorString(last_error, len(last_error))
    kind = CudnnError
    if status // 1000 * 1000 == Status.NOT_SUPPORTED:
        kind = NotSupportedError
    elif status in (
        Status.INTERNAL_ERROR_HOST_ALLOCATION_FAILED,
        Status.INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
    ):
        kind = OutOfMemoryError
    return Diagnosis(kind, _text(cudnn.cudnnGetErrorString(status)), _text(last_error.value))


def _diagnose_driver(status: int) -> Diagnosis:
    def ask(function: Function) -> str:
        answer = ctypes.c_char_p()
        function.unchecked(status, ctypes.byref(answer))  # An unknown status leaves it NULL.
        return _text(answer.value)

    kind = OutOfMemoryError if status == DriverStatus.OUT_OF_MEMORY else CudnnError
    return Diagnosis(kind, ask(driver.cuGetErrorName), ask(driver.cuGetErrorString))


def _diagnose_cublas(status: int) -> Diagnosis:
    kinds: dict[int, type[CudnnError]] = {
        BlasStatus.ALLOC_FAILED: OutOfMemoryError,
        BlasStatus.NOT_SUPPORTED: NotSupportedError,
    }
    name, explanation = cublas.cublasGetStatusName(status), cublas.cublasGetStatusString(status)
    return Diagnosis(kinds.get(status, CudnnError), _text(name), _text(explanation))


def _diagnose_nvrtc(status: int) -> Diagnosis:
    return Diagnosis(CudnnError, _text(nvrtc.nvrtcGetErrorString(status)), "")


def int_array(values: tuple[int, ...]) -> "ctypes.Array[ctypes.c_int]":
    checked = _checks.integers("a C int array", values, -_checks.INT_MAX)
    return (ctypes.c_int * len(checked))(*checked)


cudnn = Library("cudnn", _diagnose_cudnn)
driver = Library("driver", _diagnose_driver)
cublas = Library("cublas", _diagnose_cublas)
nvrtc = Library("nvrtc", _diagnose_nvrtc)
