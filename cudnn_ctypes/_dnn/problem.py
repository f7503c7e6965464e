"""One pass of one convolution as plain data, and what a way of running it must offer."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import Enum
from typing import Generic, NamedTuple, TypeVar

from cudnn_ctypes import _checks
from cudnn_ctypes._checks import Shape
from cudnn_ctypes._dnn.descriptors import (
    ConvolutionDescriptor,
    FilterDescriptor,
    TensorDescriptor,
    Window,
    layout_strides,
    with_height,
)
from cudnn_ctypes._dnn.handle import Handle, Workspace
from cudnn_ctypes._native.enums import NumericalNote
from cudnn_ctypes._native.libraries import NativeCall

FULL_ALIGNMENT = 16
DEFAULT_WORKSPACE_LIMIT = 2**30
# cuDNN's heuristics multiply strides and dilations in C ints, then divide by the result: from
# about 2**29 on, that can be zero, which kills the process.
_MAX_STEP = 2**20
_MAX_HALF_TAPS = 2**16  # Beyond this, planning takes minutes.
T = TypeVar("T")


class Pass(Enum):
    FORWARD = "forward"
    BACKWARD_DATA = "backward_data"
    BACKWARD_FILTER = "backward_filter"


class Tensor(NamedTuple):
    shape: Shape
    strides: Shape


@dataclass(frozen=True)
class Operands(Generic[T]):
    """Something for each of input, filters and output, or for the gradient in its place."""

    x: T
    w: T
    y: T

    def listed(self) -> tuple[T, T, T]:
        return self.x, self.w, self.y


@dataclass(frozen=True)
class Problem:
    """Everything that a plan depends on, and so the key under which it is cached."""

    tensors: Operands[Tensor]
    dtype: str
    window: Window
    groups: int
    layout: str  # Of the filters and the output.
    direction: Pass = Pass.FORWARD
    accumulate: bool = False
    alignment: int = FULL_ALIGNMENT

    @classmethod
    def describe(
        cls, x: TensorDescriptor, w: FilterDescriptor, convolution: ConvolutionDescriptor
    ) -> "Problem":
        """The forward pass, with at least two spatial axes and the output laid out like w."""
        _checks.instance("convolution", convolution, ConvolutionDescriptor)
        y = TensorDescriptor(convolution.output_shape(x, w), x.dtype, layout=w.layout)
        tensors = Operands(
            _lifted(x.shape, x.strides),
            _lifted(w.shape, layout_strides(w.shape, w.layout)),
            _lifted(y.shape, y.strides),
        )
        window = convolution._window_for(x.shape).with_height()
        for name, steps in (("stride", window.stride), ("dilation", window.dilation)):
            _checks.integer(f"the product of {name} {steps}", math.prod(steps), 1, _MAX_STEP)
        if str(x.dtype) in ("float16", "bfloat16"):
            taps = math.prod(w.shape[2:])
            _checks.integer(f"the taps of a {x.dtype} filter {w.shape}", taps, 1, _MAX_HALF_TAPS)
        return cls(tensors, str(x.dtype), window, convolution.groups, w.layout)

    def one_group(self) -> "Problem":
        """The same for a single group: fewer channels, within the whole tensors' strides."""
        x, w, y = self.tensors.listed()

        def share(tensor: Tensor, axis: int) -> Tensor:
            shape = list(tensor.shape)
            shape[axis] //= self.groups
            return Tensor(tuple(shape), tensor.strides)

        return replace(self, tensors=Operands(share(x, 1), share(w, 0), share(y, 1)), groups=1)

    def bias_gradient(self) -> "Problem":
        """The gradient of 1 x 1 filters over one channel. If that is all ones, it sums up dy."""
        batch, channels, *pixels = self.tensors.y.shape
        zeros, ones = (0,) * len(pixels), (1,) * len(pixels)
        shapes = (batch, 1, *pixels), (channels, 1, *ones)
        x, w = (Tensor(shape, layout_strides(shape, self.layout)) for shape in shapes)
        tensors, window = Operands(x, w, self.tensors.y), Window(zeros, ones, ones)
        return Problem(tensors, self.dtype, window, 1, self.layout, Pass.BACKWARD_FILTER)

    def __str__(self) -> str:
        pad, stride, dilation = self.window
        return (
            f"the {self.direction.value} pass of a {self.dtype} convolution of "
            f"{self.tensors.x.shape} with {self.tensors.w.shape} "
            f"({pad=}, {stride=}, {dilation=}, groups={self.groups})"
        )


def _lifted(shape: Shape, strides: Shape) -> Tensor:
    if len(shape) == 3:
        strides = (*strides[:2], shape[2] * strides[2], strides[2])
    return Tensor(with_height(shape), strides)


class Plan(ABC):
    """One way to run a Problem: a graph engine with its settings, or a legacy algorithm."""

    engine: str  # Its name without any settings.
    notes: frozenset[int]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def prepare(self) -> int:
        """Get ready to run, and return the workspace size. Raises CudnnError if it cannot."""

    @abstractmethod
    def bind(self, handle: Handle, addresses: Operands[int], workspace: Workspace) -> NativeCall:
        """The call that runs it. The workspace must be large enough already."""

    @abstractmethod
    def close(self) -> None: ...


@dataclass(frozen=True)
class Policy:
    """Which plans are acceptable."""

    allow_tf32: bool
    deterministic: bool
    workspace_limit: int

    @classmethod
    def checked(cls, allow_tf32: bool, deterministic: bool, workspace_limit: int) -> "Policy":
        limit = _checks.integer("workspace_limit", workspace_limit, 0, _checks.INT64_MAX)
        return cls(bool(allow_tf32), bool(deterministic), limit)

    def is_exact_float32(self, dtype: str) -> bool:
        return dtype == "float32" and not self.allow_tf32

    def objection_to_notes(self, notes: frozenset[int], dtype: str) -> str | None:
        # TF32 engines carry only this note; for the other types tensor cores lose nothing.
        if NumericalNote.TENSOR_CORE in notes and self.is_exact_float32(dtype):
            return "TF32"
        if notes & {NumericalNote.DOWN_CONVERT_INPUTS, NumericalNote.REDUCED_PRECISION_REDUCTION}:
            return "reduced precision"
        if NumericalNote.NONDETERMINISTIC in notes and self.deterministic:
            return "not deterministic"
        return None

    def objection_to_workspace(self, nbytes: int) -> str | None:
        return "workspace over the limit" if nbytes > self.workspace_limit else None
