"""cuDNN's handle and its fixed functions. Their descriptors are read from the real library."""

import ctypes
import math
from ctypes import c_double, c_float, c_int, c_uint
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from . import numerics
from .convolution import DTYPES, Operand, convolve, stream_of
from .machine import Refusal, real, require

NOT_SUPPORTED, NHWC = 3000, 1
DEFAULT_MATH, TENSOR_OP_MATH, FMA_MATH = 0, 1, 3
# (algorithm, status, math type, deterministic), with the traps of real lists: a row that failed,
# and one for another math type. Algorithm n needs n kB of workspace.
ALGORITHMS = [
    (4, NOT_SUPPORTED, DEFAULT_MATH, True),
    (2, 0, TENSOR_OP_MATH, True),
    (1, 0, DEFAULT_MATH, False),
    (3, 0, DEFAULT_MATH, True),
    (0, 0, DEFAULT_MATH, True),
]
# For each pass: the roles of its operands, in the order of the arguments.
PASSES = {"Forward": "xwy", "BackwardData": "wyx", "BackwardFilter": "xyw"}


def _read(name, descriptor, *outputs, capacity=None):
    """Call a real cudnnGet...; an output is a ctypes type, or `list` for an array of ints."""
    values = [(c_int * 8)() if output is list else output() for output in outputs]
    pointers = [v if isinstance(v, ctypes.Array) else ctypes.byref(v) for v in values]
    real("cudnn", name)(descriptor, *([capacity] if capacity else []), *pointers)
    return [tuple(v) if isinstance(v, ctypes.Array) else v.value for v in values]


def _tensor(descriptor, address=0):
    outputs = c_int, c_int, list, list
    code, rank, shape, strides = _read(
        "cudnnGetTensorNdDescriptor", descriptor, *outputs, capacity=8
    )
    require(rank in (4, 5), f"cuDNN computes on tensors with 4 or 5 axes, not {rank}")
    return Operand(address, shape[:rank], DTYPES[code], strides[:rank])


def _filter(descriptor, address=0):
    outputs = c_int, c_int, c_int, list
    code, order, rank, shape = _read("cudnnGetFilterNdDescriptor", descriptor, *outputs, capacity=8)
    channels_last = [math.prod(shape[axis + 1 : rank]) * shape[1] for axis in range(1, rank)]
    strides = (channels_last[0], 1, *channels_last[1:]) if order == NHWC else None
    return Operand(address, shape[:rank], DTYPES[code], strides)


def _scalar(address, dtype):
    return (c_double if dtype == np.float64 else c_float).from_address(address).value


def _checked_convolution(descriptor, operands):
    """The window and math type, once the operands are known to agree with the descriptor."""
    outputs = c_int, list, list, list, c_int, c_int
    axes, *window, mode, compute = _read(
        "cudnnGetConvolutionNdDescriptor", descriptor, *outputs, capacity=3
    )
    (groups,) = _read("cudnnGetConvolutionGroupCount", descriptor, c_int)
    x, w, y = (operands[role].shape for role in "xwy")
    sizes = zip(x[2:], w[2:], *(values[:axes] for values in window), strict=True)
    expected = (x[0], w[0], *((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, p, s, d in sizes))
    require(mode == 1, "only cross-correlation is emulated")
    sums = np.float64 if operands["x"].dtype == np.float64 else np.float32
    require(DTYPES[compute] == sums, "the compute type does not suit the data's")
    require(x[1] == w[1] * groups and w[0] % groups == 0, f"{x}, {w} and {groups} groups disagree")
    require(y == expected, f"the output has shape {y}, not {expected}")
    (math_type,) = _read("cudnnGetConvolutionMathType", descriptor, c_int)
    return [values[:axes] for values in window], math_type


def _operands(roles, *descriptors_and_addresses):
    return {
        role: (_filter if role == "w" else _tensor)(*pair)
        for role, pair in zip(roles, descriptors_and_addresses, strict=True)
    }


class LegacyApi:
    def __init__(self, machine):
        self.machine = machine
        for name, roles in PASSES.items():
            setattr(self, f"cudnnGetConvolution{name}AlgorithmMaxCount", self._max_count)
            setattr(self, f"cudnnGetConvolution{name}Algorithm_v7", partial(self._list, roles))
            setattr(
                self, f"cudnnGetConvolution{name}WorkspaceSize", partial(self._workspace, roles)
            )
            setattr(self, f"cudnnConvolution{name}", partial(self._convolve, roles))

    def cudnnGetLastErrorString(self, text, size):
        fault = self.machine.last_fault
        real("cudnn", "cudnnGetLastErrorString")(text, size)
        if fault.value:
            ctypes.memmove(text, fault, min(size - 1, len(fault.value) + 1))
            fault.value = b""

    def cudnnCreate(self, handle):
        handle[0] = self.machine.create("cuDNN handle", SimpleNamespace(stream=None))

    def cudnnDestroy(self, handle):
        self.machine.stream(stream_of(self.machine, handle))  # Its stream must outlive it.
        self.machine.destroy("cuDNN handle", handle)

    def cudnnSetStream(self, handle, stream):
        self.machine.stream(stream)
        self.machine.find("cuDNN handle", handle).stream = stream

    def _max_count(self, handle, count):
        stream_of(self.machine, handle)
        count[0] = len(ALGORITHMS)

    def _list(self, roles, handle, first, second, convolution, result, capacity, count, rows):
        stream_of(self.machine, handle)
        _checked_convolution(convolution, _operands(roles, [first], [second], [result]))
        count[0] = min(capacity, len(ALGORITHMS))
        for position in range(count[0]):
            row = rows[position]
            row.algo, row.status, row.mathType, row.determinism = ALGORITHMS[position]
            row.memory = 0  # Only the workspace query is to be trusted.

    def _workspace(self, roles, handle, first, second, convolution, result, algorithm, size):
        stream_of(self.machine, handle)
        _checked_convolution(convolution, _operands(roles, [first], [second], [result]))
        if algorithm == ALGORITHMS[0][0]:
            raise Refusal(NOT_SUPPORTED)
        size[0] = 1024 * algorithm

    def _convolve(self, roles, handle, alpha, *arguments):
        *inputs, convolution, algorithm, workspace, size, beta, result, result_data = arguments
        operands = _operands(roles, inputs[:2], inputs[2:], (result, result_data))
        window, math_type = _checked_convolution(convolution, operands)
        require(algorithm != ALGORITHMS[0][0], "the algorithm was listed as not supported")
        require(size >= 1024 * algorithm, f"a workspace of {size} bytes is too small")
        scalars = [_scalar(address, operands["x"].dtype) for address in (alpha, beta)]
        scratch, tf32 = (workspace, 1024 * algorithm), math_type != FMA_MATH
        convolve(self.machine, handle, roles[2], operands, window, scalars, scratch, tf32)

    def _apply(self, handle, arguments, function):
        """`arguments` are alpha, the inputs, beta and the result. `function` gets the inputs."""
        alpha, *inputs, beta, descriptor, address = arguments
        stream = self.machine.begin(stream_of(self.machine, handle))
        operands = [_tensor(*inputs[start : start + 2]) for start in range(0, len(inputs), 2)]
        arrays = [self.machine.access(stream, *operand) for operand in operands]
        result = self.machine.access(stream, *_tensor(descriptor, address), write=True)
        require(all(array.dtype == result.dtype for array in arrays), "the operands' types differ")
        with np.errstate(all="ignore"):
            value = function(*(array.astype(float) for array in arrays))
        require(value.shape == result.shape, f"the result is {result.shape}, not {value.shape}")
        numerics.blend(result, _scalar(alpha, result.dtype), value, _scalar(beta, result.dtype))

    def cudnnAddTensor(self, handle, *arguments):
        shape = _tensor(arguments[-2]).shape
        self._apply(handle, arguments, lambda addend: np.broadcast_to(addend, shape))

    def cudnnConvolutionBackwardBias(self, handle, *arguments):
        if _tensor(arguments[1]).dtype == ml_dtypes.bfloat16:
            raise Refusal(NOT_SUPPORTED)  # As the real one does, before it looks for a GPU.
        self._apply(handle, arguments, lambda dy: dy.sum((0, *range(2, dy.ndim)), keepdims=True))

    def _pooling(self, descriptor, output):
        outputs = c_int, c_int, c_int, list, list, list
        mode, _, axes, *arrays = _read(
            "cudnnGetPoolingNdDescriptor", descriptor, *outputs, capacity=3
        )
        return numerics.Pooling(mode, *(array[:axes] for array in arrays), _tensor(output).shape)

    def cudnnPoolingForward(self, handle, descriptor, *arguments):
        self._apply(handle, arguments, self._pooling(descriptor, arguments[-2]).forward)

    def cudnnPoolingBackward(self, handle, descriptor, *arguments):
        pooling = self._pooling(descriptor, arguments[1])
        self._apply(handle, arguments, lambda y, dy, x: pooling.backward(x, y, dy))

    def _activation(self, descriptor):
        mode, _, c = _read("cudnnGetActivationDescriptor", descriptor, c_int, c_int, c_double)
        return *numerics.ACTIVATIONS[mode], c

    def cudnnActivationForward(self, handle, descriptor, *arguments):
        function, _, coefficient = self._activation(descriptor)
        self._apply(handle, arguments, lambda x: function(x, coefficient))

    def cudnnActivationBackward(self, handle, descriptor, *arguments):
        _, slope, coefficient = self._activation(descriptor)
        self._apply(handle, arguments, lambda y, dy, x: dy * slope(x, y, coefficient))

    def _normalization(self, descriptor, mode, tensor):
        require(mode == 0, "unknown LRN mode")
        settings = _read("cudnnGetLRNDescriptor", descriptor, c_uint, c_double, c_double, c_double)
        return numerics.ResponseNormalization(*settings, _tensor(tensor).shape[1])

    def cudnnLRNCrossChannelForward(self, handle, descriptor, mode, *arguments):
        self._apply(handle, arguments, self._normalization(descriptor, mode, arguments[1]).forward)

    def cudnnLRNCrossChannelBackward(self, handle, descriptor, mode, *arguments):
        normalization = self._normalization(descriptor, mode, arguments[1])
        self._apply(handle, arguments, lambda y, dy, x: normalization.backward(x, y, dy))

    def cudnnSoftmaxForward(self, handle, algorithm, mode, *arguments):
        self._apply(handle, arguments, partial(numerics.softmax, log=_is_log(algorithm, mode)))

    def cudnnSoftmaxBackward(self, handle, algorithm, mode, *arguments):
        gradient = partial(numerics.softmax_gradient, log=_is_log(algorithm, mode))
        self._apply(handle, arguments, gradient)


def _is_log(algorithm, mode):
    require(mode == 1 and algorithm in (1, 2), "only accurate softmax over channels is emulated")
    return algorithm == 2
