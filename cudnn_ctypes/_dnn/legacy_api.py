"""Plans from cuDNN's legacy API: fixed functions, each with a short list of algorithms."""

from collections.abc import Iterator
from ctypes import c_int, c_size_t
from operator import attrgetter

from cudnn_ctypes._cuda.arrays import host_scalar
from cudnn_ctypes._dnn.descriptors import (
    ConvolutionDescriptor,
    Descriptor,
    FilterDescriptor,
    TensorDescriptor,
    compute_type,
    dtype_of,
)
from cudnn_ctypes._dnn.handle import Handle, Workspace
from cudnn_ctypes._dnn.problem import Operands, Pass, Plan, Policy, Problem
from cudnn_ctypes._native.enums import Determinism, MathType, NumericalNote
from cudnn_ctypes._native.libraries import Function, NativeCall, cudnn
from cudnn_ctypes._native.prototypes import AlgorithmPerformance

# For each pass: its name within function names, and its two inputs followed by its result.
_PASSES = {
    Pass.FORWARD: ("Forward", attrgetter("x", "w", "y")),
    Pass.BACKWARD_DATA: ("BackwardData", attrgetter("w", "y", "x")),
    Pass.BACKWARD_FILTER: ("BackwardFilter", attrgetter("x", "y", "w")),
}

_MATH_NOTES: dict[int, set[int]] = {
    MathType.TENSOR_OP_MATH: {NumericalNote.TENSOR_CORE},
    MathType.TENSOR_OP_MATH_ALLOW_CONVERSION: {NumericalNote.DOWN_CONVERT_INPUTS},
}


def legacy_plans(problem: Problem, handle: Handle, policy: Policy) -> Iterator[Plan]:
    """Unprepared plans, the likely fastest first."""
    # The default math type permits TF32, silently.
    exact = policy.is_exact_float32(problem.dtype)
    math_type = MathType.FMA_MATH if exact else MathType.DEFAULT_MATH
    capacity = _function(problem, "cudnnGetConvolution{}AlgorithmMaxCount").query(c_int, handle)
    rows, count = (AlgorithmPerformance * capacity)(), c_int()
    _function(problem, "cudnnGetConvolution{}Algorithm_v7")(
        handle, *_descriptors(problem, math_type), capacity, count, rows
    )
    for row in rows[: count.value]:
        if row.status == 0:
            row_math = row.mathType if row.mathType in _MATH_NOTES else math_type
            yield LegacyPlan(problem, handle.pointer, row, row_math)


def _function(problem: Problem, pattern: str) -> Function:
    function: Function = getattr(cudnn, pattern.format(_PASSES[problem.direction][0]))
    return function


def _descriptors(problem: Problem, math_type: int) -> list[Descriptor]:
    """In the order of cuDNN's arguments: two inputs, the convolution, the result."""
    x, w, y = problem.tensors.listed()
    descriptors = Operands(
        TensorDescriptor(x.shape, problem.dtype, x.strides),
        FilterDescriptor(w.shape, problem.dtype, layout=problem.layout),
        TensorDescriptor(y.shape, problem.dtype, y.strides),
    )
    convolution = ConvolutionDescriptor(*problem.window, problem.groups)
    convolution._configure(problem.window, compute_type(problem.dtype), math_type)
    first, second, result = _PASSES[problem.direction][1](descriptors)
    return [first, second, convolution, result]


class LegacyPlan(Plan):
    def __init__(
        self, problem: Problem, handle_address: int, row: AlgorithmPerformance, math_type: int
    ) -> None:
        self._problem = problem
        self._handle_address = handle_address
        self._algorithm: int = row.algo
        self.engine = f"algo{row.algo}"
        self._descriptors = _descriptors(problem, math_type)
        self._workspace_bytes = 0
        self.notes = frozenset(_MATH_NOTES.get(math_type, ()))
        if row.determinism != Determinism.DETERMINISTIC:
            self.notes |= {NumericalNote.NONDETERMINISTIC}

    @property
    def name(self) -> str:
        return self.engine

    def prepare(self) -> int:
        # The list's own figure may be for another math type.
        ask = _function(self._problem, "cudnnGetConvolution{}WorkspaceSize").query
        arguments = self._handle_address, *self._descriptors, self._algorithm
        self._workspace_bytes = int(ask(c_size_t, *arguments))
        return self._workspace_bytes

    def bind(self, handle: Handle, addresses: Operands[int], workspace: Workspace) -> NativeCall:
        problem = self._problem
        first, second, convolution, result = self._descriptors
        first_data, second_data, result_data = _PASSES[problem.direction][1](addresses)
        scalar_type = dtype_of(compute_type(problem.dtype))
        return _function(problem, "cudnnConvolution{}").bind(
            handle,
            *(host_scalar(1.0, scalar_type), first, first_data, second, second_data),
            *(convolution, self._algorithm, workspace.address, self._workspace_bytes),
            *(host_scalar(problem.accumulate, scalar_type), result, result_data),
        )

    def close(self) -> None:
        for descriptor in self._descriptors:
            descriptor.close()
