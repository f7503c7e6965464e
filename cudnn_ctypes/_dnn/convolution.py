"""Convolution and its gradients."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from cudnn_ctypes import _checks
from cudnn_ctypes._checks import PerAxis, Shape
from cudnn_ctypes._cuda.arrays import DeviceArray, host_scalar, require_apart, require_array
from cudnn_ctypes._cuda.calls import BoundCall, bind_and_run
from cudnn_ctypes._dnn import grouping
from cudnn_ctypes._dnn.descriptors import (
    ConvolutionDescriptor,
    FilterDescriptor,
    TensorDescriptor,
    array_shape,
)
from cudnn_ctypes._dnn.engines import EngineChoice, names_by_pass
from cudnn_ctypes._dnn.grouping import Job
from cudnn_ctypes._dnn.handle import Handle
from cudnn_ctypes._dnn.planner import Planner
from cudnn_ctypes._dnn.problem import (
    DEFAULT_WORKSPACE_LIMIT,
    FULL_ALIGNMENT,
    Operands,
    Pass,
    Policy,
    Problem,
)
from cudnn_ctypes._native.libraries import NativeCall, cudnn

_BFLOAT16_BITS = "bfloat16", np.dtype(np.uint16)
_BFLOAT16_ONE = np.uint16(0x3F80)


class Convolution:
    """Cross-correlation of dense arrays over 1 to 3 spatial axes, with its gradients.

    Each `bind_...` method has a twin without the prefix that runs at once. Results are
    overwritten, or added to with `accumulate`. Planning happens at the first bind.

    Args:
        handle: Gives the stream, the shared workspace and the cache of plans.
        input_shape: (N, C, ...), whatever the layout.
        filter_shape: (K, C / groups, ...).
        dtype: float32, float64, float16 or "bfloat16". The last two are summed in float32.
            A bfloat16 array has the dtype of `ml_dtypes`, or holds its bits as uint16.
        pad, stride, dilation: Each a number, or one per spatial axis.
        layout: "NCHW", or "NHWC" for arrays and filters whose channels come last.
        engine: Runs instead of the usual choice, whatever the other options allow. It is a row of
            `engines()`, for that row's pass; a name, for every pass; or a dict of either by pass.
        api: "graph" or "legacy".
        grouping: "native" for one call, or "streams" for one call per group on side streams,
            which needs the legacy API.
        allow_tf32: Let float32 inputs be rounded to 10 bits of mantissa, for speed.
        deterministic: Use only plans that give the same bits on every run.
        benchmark: Time the plans and take the fastest. `deterministic` overrides it.
        workspace_limit: The most scratch memory that a plan may need, in bytes.
    """

    def __init__(
        self,
        handle: Handle,
        input_shape: Sequence[int],
        filter_shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        *,
        pad: PerAxis = 0,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        groups: int = 1,
        api: str = "graph",
        grouping: str = "native",
        allow_tf32: bool = False,
        deterministic: bool = False,
        benchmark: bool = False,
        workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
        layout: str = "NCHW",
        engine: EngineChoice = None,
    ) -> None:
        self._handle = _checks.instance("handle", handle, Handle)
        policy = Policy.checked(allow_tf32, deterministic, workspace_limit)
        api = _checks.one_of("api", api, ("graph", "legacy"))
        names = names_by_pass(engine)
        self._planners = {
            one: Planner(api, policy, bool(benchmark), names.get(one)) for one in Pass
        }
        self._bias_planner = Planner("graph", policy, bool(benchmark))
        self._ones: DeviceArray | None = None
        self._chosen: dict[str, str] = {}
        self._on_streams = _checks.one_of("grouping", grouping, ("native", "streams")) == "streams"
        if self._on_streams and api != "legacy":
            raise ValueError('grouping="streams" needs api="legacy"')
        x = TensorDescriptor(input_shape, dtype, layout=layout)
        w = FilterDescriptor(filter_shape, dtype, layout=layout)
        if self._on_streams and layout != "NCHW":
            raise ValueError(
                'grouping="streams" needs layout="NCHW", where a group is in one piece'
            )
        self._dtype = x.dtype
        descriptor = ConvolutionDescriptor(pad, stride, dilation, groups)
        self._shapes = Operands(x.shape, w.shape, descriptor.output_shape(x, w))
        self._whole = Problem.describe(x, w, descriptor)
        self._part = self._whole.one_group() if self._on_streams else self._whole

    @property
    def output_shape(self) -> Shape:
        """(N, K, ...), whatever the layout."""
        return self._shapes.y

    @property
    def array_shapes(self) -> tuple[Shape, Shape, Shape]:
        """The shapes that the arrays x, w and y must have: in NHWC, with the channels last."""
        x, w, y = (array_shape(shape, self._whole.layout) for shape in self._shapes.listed())
        return x, w, y

    @property
    def chosen_engines(self) -> dict[str, str]:
        """For each pass that has been bound, the name of the engine that it got last."""
        return dict(self._chosen)

    def bind_forward(
        self,
        x: DeviceArray,
        w: DeviceArray,
        y: DeviceArray,
        bias: DeviceArray | None = None,
        *,
        accumulate: bool = False,
    ) -> BoundCall:
        """y = x * w, plus a bias of shape (K,) if one is given."""
        self._require(y=y, x=x, w=w, **({} if bias is None else {"bias": bias}))
        convolve = self._convolve(Pass.FORWARD, Operands(x, w, y), accumulate)
        if bias is None:
            return self._schedule(convolve)
        add_bias = self._add_bias(bias, y)
        return self._schedule(
            lambda handle, group: convolve(handle, group) + add_bias(handle, group)
        )

    def bind_add_bias(self, bias: DeviceArray, y: DeviceArray) -> BoundCall:
        """y[:, k] += bias[k]."""
        self._require(y=y, bias=bias)
        return self._schedule(self._add_bias(bias, y))

    def bind_backward_data(
        self, dy: DeviceArray, w: DeviceArray, dx: DeviceArray, *, accumulate: bool = False
    ) -> BoundCall:
        """dx = the gradient with respect to the input."""
        return self.bind_backward(dy, w=w, dx=dx, accumulate_data=accumulate)

    def bind_backward_filter(
        self, dy: DeviceArray, x: DeviceArray, dw: DeviceArray, *, accumulate: bool = False
    ) -> BoundCall:
        """dw = the gradient with respect to the filters."""
        return self.bind_backward(dy, x=x, dw=dw, accumulate_parameters=accumulate)

    def bind_backward_bias(
        self, dy: DeviceArray, db: DeviceArray, *, accumulate: bool = False
    ) -> BoundCall:
        """db[k] = the sum of dy[:, k]."""
        return self.bind_backward(dy, db=db, accumulate_parameters=accumulate)

    def bind_backward(
        self,
        dy: DeviceArray,
        *,
        x: DeviceArray | None = None,
        w: DeviceArray | None = None,
        dx: DeviceArray | None = None,
        dw: DeviceArray | None = None,
        db: DeviceArray | None = None,
        accumulate_data: bool = False,
        accumulate_parameters: bool = False,
    ) -> BoundCall:
        """Any of the three gradients: dx (which needs w), dw (which needs x) and db.

        With grouping="streams" they run side by side.
        """
        if (dx is not None and w is None) or (dw is not None and x is None):
            raise ValueError("dx needs w, and dw needs x")
        given = {"dy": dy, "x": x, "w": w, "dx": dx, "dw": dw, "db": db}
        arrays = {name: array for name, array in given.items() if array is not None}
        require_array("dy", dy)
        for name in arrays.keys() & {"dx", "dw", "db"}:
            self._require(**{name: arrays[name], **arrays})
        jobs = []
        if db is not None:
            is_bfloat16 = self._whole.dtype == "bfloat16"
            sum_bias = self._sum_bias_by_plan if is_bfloat16 else self._sum_bias
            jobs.append(sum_bias(dy, db, accumulate_parameters))
        if dw is not None and x is not None:
            operands = Operands(x, dw, dy)
            jobs.append(self._convolve(Pass.BACKWARD_FILTER, operands, accumulate_parameters))
        if dx is not None and w is not None:
            jobs.append(self._convolve(Pass.BACKWARD_DATA, Operands(dx, w, dy), accumulate_data))
        return self._schedule(*jobs)

    forward = bind_and_run(bind_forward)
    add_bias = bind_and_run(bind_add_bias)
    backward_data = bind_and_run(bind_backward_data)
    backward_filter = bind_and_run(bind_backward_filter)
    backward_bias = bind_and_run(bind_backward_bias)
    backward = bind_and_run(bind_backward)

    def _require(self, **arrays: DeviceArray) -> None:
        """Check the arrays, of which the first is written."""
        x, w, y = self.array_shapes
        shapes = {"x": x, "dx": x, "w": w, "dw": w, "y": y, "dy": y, "bias": w[:1], "db": w[:1]}
        result = next(iter(arrays))
        for name, array in arrays.items():
            dtype = require_array(name, array, shapes[name], written=name == result).dtype
            if str(dtype) != self._whole.dtype and (self._whole.dtype, dtype) != _BFLOAT16_BITS:
                raise ValueError(f"{name} is {dtype}, but must be {self._dtype}")
        require_apart(result, arrays.pop(result), **arrays)

    def _schedule(self, *jobs: Job) -> BoundCall:
        handle = self._handle
        handle._activate()
        if self._on_streams and jobs:
            calls = grouping.side_by_side(handle, jobs, self._whole.groups)
        else:
            calls = grouping.in_order(handle, jobs)
        return BoundCall(handle.device, calls)

    def _group_address(self, array: DeviceArray, group: int, axis: int) -> int:
        """Where a group's share of the given axis starts."""
        elements = math.prod(array.shape[axis:]) // self._whole.groups
        return array.pointer + group * elements * array.dtype.itemsize

    def _convolve(self, direction: Pass, arrays: Operands[DeviceArray], accumulate: bool) -> Job:
        def job(handle: Handle, group: int) -> list[NativeCall]:
            addresses = Operands(
                self._group_address(arrays.x, group, axis=1),
                self._group_address(arrays.w, group, axis=0),
                self._group_address(arrays.y, group, axis=1),
            )
            problem = _placed(replace(self._part, direction=direction), addresses, accumulate)
            plan = self._planners[direction].plan(problem, handle)
            self._chosen[direction.value] = plan.name
            return [plan.bind(handle, addresses, handle._workspace).using(*arrays.listed())]

        return job

    def _bias_operands(
        self, bias: DeviceArray, y: DeviceArray, group: int
    ) -> tuple[tuple[TensorDescriptor, int], tuple[TensorDescriptor, int]]:
        """A bias ignores spatial structure, so three spatial axes are described as two."""
        (batch, channels, *rows, width), strides = self._part.tensors.y
        shape = (batch, channels, math.prod(rows), width)
        output = TensorDescriptor(shape, self._dtype, (*strides[:2], *strides[-2:]))
        per_channel = TensorDescriptor((1, channels, 1, 1), self._dtype)
        return (
            (per_channel, self._group_address(bias, group, axis=0)),
            (output, self._group_address(y, group, axis=1)),
        )

    def _add_bias(self, bias: DeviceArray, y: DeviceArray) -> Job:
        def job(handle: Handle, group: int) -> list[NativeCall]:
            addend, output = self._bias_operands(bias, y, group)
            one = host_scalar(1.0, self._dtype)
            return [cudnn.cudnnAddTensor.bind(handle, one, *addend, one, *output).using(bias, y)]

        return job

    def _sum_bias(self, dy: DeviceArray, db: DeviceArray, accumulate: bool) -> Job:
        def job(handle: Handle, group: int) -> list[NativeCall]:
            sums, gradient = self._bias_operands(db, dy, group)
            one, beta = host_scalar(1.0, self._dtype), host_scalar(bool(accumulate), self._dtype)
            call = cudnn.cudnnConvolutionBackwardBias.bind(handle, one, *gradient, beta, *sums)
            return [call.using(dy, db)]

        return job

    def _sum_bias_by_plan(self, dy: DeviceArray, db: DeviceArray, accumulate: bool) -> Job:
        """cudnnConvolutionBackwardBias has no kernel for bfloat16."""
        problem = self._part.bias_gradient()
        if self._ones is None:
            values = np.full(problem.tensors.x.shape, _BFLOAT16_ONE)
            self._ones = DeviceArray.from_numpy(values, self._handle.device)
        ones = self._ones

        def job(handle: Handle, group: int) -> list[NativeCall]:
            sums, gradient = self._group_address(db, group, 0), self._group_address(dy, group, 1)
            addresses = Operands(ones.pointer, sums, gradient)
            plan = self._bias_planner.plan(_placed(problem, addresses, accumulate), handle)
            return [plan.bind(handle, addresses, handle._workspace).using(ones, db, dy)]

        return job

    def __repr__(self) -> str:
        return (
            f"Convolution({self._shapes.x} * {self._shapes.w} -> {self._shapes.y}, {self._dtype})"
        )


def _placed(problem: Problem, addresses: Operands[int], accumulate: bool) -> Problem:
    alignment = math.gcd(FULL_ALIGNMENT, *addresses.listed())
    return replace(problem, accumulate=bool(accumulate), alignment=alignment)
