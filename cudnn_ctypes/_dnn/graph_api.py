"""Plans from cuDNN's graph API: an operation, the engines that heuristics offer, their plans."""

from collections.abc import Iterator
from ctypes import c_void_p
from functools import cached_property

from cudnn_ctypes._dnn.backend import BackendDescriptor
from cudnn_ctypes._dnn.descriptors import compute_type, data_type
from cudnn_ctypes._dnn.handle import Handle, Workspace
from cudnn_ctypes._dnn.problem import Operands, Pass, Plan, Problem, Tensor
from cudnn_ctypes._errors import NotSupportedError
from cudnn_ctypes._native.enums import (
    Attribute,
    AttributeType,
    ConvolutionMode,
    DescriptorType,
    HeuristicMode,
)
from cudnn_ctypes._native.libraries import NativeCall, cudnn

# What to plan for: a handle's address, or a described device. Never the Handle itself, which
# owns its plans and must stay collectable.
Target = int | BackendDescriptor

_TENSOR_IDS = (1, 2, 3)
_MAX_NOTES = 32
_MAX_KNOBS = 64  # Asked only for their count, cuDNN answers 0.
_INT64 = AttributeType.INT64

# For each pass: its descriptor, the stem of its attributes, and what it calls x, w and y.
_OPERATIONS = {
    Pass.FORWARD: (DescriptorType.OPERATION_CONVOLUTION_FORWARD, "FORWARD", ("X", "W", "Y")),
    Pass.BACKWARD_DATA: (
        DescriptorType.OPERATION_CONVOLUTION_BACKWARD_DATA,
        "BWD_DATA",
        ("DX", "W", "DY"),
    ),
    Pass.BACKWARD_FILTER: (
        DescriptorType.OPERATION_CONVOLUTION_BACKWARD_FILTER,
        "BWD_FILTER",
        ("X", "DW", "DY"),
    ),
}


def graph_plans(problem: Problem, target: Target) -> Iterator[Plan]:
    """Unprepared plans, the likely fastest first."""
    graph = BackendDescriptor(DescriptorType.OPERATIONGRAPH)
    graph.link(Attribute.OPERATIONGRAPH_OPS, _operation(problem))
    if isinstance(target, int):
        graph.set(Attribute.OPERATIONGRAPH_HANDLE, AttributeType.HANDLE, target)
    graph.finalize()
    # Mode A may offer nothing but TF32 engines. The slower mode B then often has tuned exact ones,
    # and the fallback list has untuned ones.
    for mode in (HeuristicMode.A, HeuristicMode.B, HeuristicMode.FALLBACK):
        for configuration in _configurations(graph, mode, target):
            yield GraphPlan(configuration, target)


def _tensor(problem: Problem, tensor: Tensor, identifier: int) -> BackendDescriptor:
    return (
        BackendDescriptor(DescriptorType.TENSOR)
        .set(Attribute.TENSOR_UNIQUE_ID, _INT64, identifier)
        .set(Attribute.TENSOR_DATA_TYPE, AttributeType.DATA_TYPE, data_type(problem.dtype))
        .set(Attribute.TENSOR_DIMENSIONS, _INT64, *tensor.shape)
        .set(Attribute.TENSOR_STRIDES, _INT64, *tensor.strides)
        .set(Attribute.TENSOR_BYTE_ALIGNMENT, _INT64, problem.alignment)
        .finalize()
    )


def _convolution(problem: Problem) -> BackendDescriptor:
    """It has no group count: cuDNN divides the input's channels by the filters'."""
    window, mode = problem.window, ConvolutionMode.CROSS_CORRELATION
    return (
        BackendDescriptor(DescriptorType.CONVOLUTION)
        .set(Attribute.CONVOLUTION_COMP_TYPE, AttributeType.DATA_TYPE, compute_type(problem.dtype))
        .set(Attribute.CONVOLUTION_CONV_MODE, AttributeType.CONVOLUTION_MODE, mode)
        .set(Attribute.CONVOLUTION_SPATIAL_DIMS, _INT64, len(window.pad))
        .set(Attribute.CONVOLUTION_PRE_PADDINGS, _INT64, *window.pad)
        .set(Attribute.CONVOLUTION_POST_PADDINGS, _INT64, *window.pad)
        .set(Attribute.CONVOLUTION_FILTER_STRIDES, _INT64, *window.stride)
        .set(Attribute.CONVOLUTION_DILATIONS, _INT64, *window.dilation)
        .finalize()
    )


def _operation(problem: Problem) -> BackendDescriptor:
    kind, stem, roles = _OPERATIONS[problem.direction]

    def attribute(name: str) -> Attribute:
        return Attribute[f"OPERATION_CONVOLUTION_{stem}_{name}"]

    operation = BackendDescriptor(kind).link(attribute("CONV_DESC"), _convolution(problem))
    for role, tensor, identifier in zip(roles, problem.tensors.listed(), _TENSOR_IDS, strict=True):
        operation.link(attribute(role), _tensor(problem, tensor, identifier))
    scalar = AttributeType.DOUBLE if problem.dtype == "float64" else AttributeType.FLOAT
    operation.set(attribute("ALPHA"), scalar, 1.0)
    return operation.set(attribute("BETA"), scalar, float(problem.accumulate)).finalize()


def _configurations(
    graph: BackendDescriptor, mode: HeuristicMode, target: Target
) -> list[BackendDescriptor]:
    heuristic = BackendDescriptor(DescriptorType.ENGINEHEUR)
    heuristic.link(Attribute.ENGINEHEUR_OPERATION_GRAPH, graph)
    heuristic.set(Attribute.ENGINEHEUR_MODE, AttributeType.HEUR_MODE, mode)
    if isinstance(target, BackendDescriptor):
        heuristic.link(Attribute.ENGINEHEUR_DEVICEPROP, target)
    results = Attribute.ENGINEHEUR_RESULTS
    try:
        count = heuristic.finalize().count(results, AttributeType.BACKEND_DESCRIPTOR)
        return heuristic.get_parts(results, DescriptorType.ENGINECFG, count) if count else []
    except NotSupportedError:
        return []


class GraphPlan(Plan):
    def __init__(self, configuration: BackendDescriptor, target: Target) -> None:
        self._configuration = configuration
        self._target = target
        (engine,) = configuration.get_parts(Attribute.ENGINECFG_ENGINE, DescriptorType.ENGINE, 1)
        self.engine = f"eng{engine.get(Attribute.ENGINE_GLOBAL_INDEX, _INT64)[0]}"
        self.notes = frozenset(
            engine.get(Attribute.ENGINE_NUMERICAL_NOTE, AttributeType.NUMERICAL_NOTE, _MAX_NOTES)
        )

    @cached_property
    def name(self) -> str:
        """Engine and knob settings, spelled as in cuDNN's logs and errata: eng28_k2=3."""
        knobs = self._configuration.get_parts(
            Attribute.ENGINECFG_KNOB_CHOICES, DescriptorType.KNOB_CHOICE, _MAX_KNOBS
        )
        settings = sorted(
            knob.get(Attribute.KNOB_CHOICE_KNOB_TYPE, AttributeType.KNOB_TYPE)
            + knob.get(Attribute.KNOB_CHOICE_KNOB_VALUE, _INT64)
            for knob in knobs
        )
        return self.engine + "".join(f"_k{knob}={value}" for knob, value in settings)

    def prepare(self) -> int:
        self._plan = BackendDescriptor(DescriptorType.EXECUTION_PLAN)
        plan = self._plan.link(Attribute.EXECUTION_PLAN_ENGINE_CONFIG, self._configuration)
        if isinstance(self._target, int):
            plan.set(Attribute.EXECUTION_PLAN_HANDLE, AttributeType.HANDLE, self._target)
        else:
            plan.link(Attribute.EXECUTION_PLAN_DEVICEPROP, self._target)
        return plan.finalize().get(Attribute.EXECUTION_PLAN_WORKSPACE_SIZE, _INT64)[0]

    def bind(self, handle: Handle, addresses: Operands[int], workspace: Workspace) -> NativeCall:
        pack = _VariantPack(addresses, workspace)
        return cudnn.cudnnBackendExecute.bind(handle, self._plan, pack.address).using(pack)

    def close(self) -> None:
        self._plan.close()


class _VariantPack:
    """The addresses that a plan runs on. cuDNN cannot alter a pack, so it is made anew."""

    def __init__(self, addresses: Operands[int], workspace: Workspace) -> None:
        self._addresses = addresses
        self._workspace = workspace
        self.address = c_void_p()
        self.follow_workspace()
        workspace.users.add(self)

    def follow_workspace(self) -> None:
        pointer = AttributeType.VOID_PTR
        self._pack = (
            BackendDescriptor(DescriptorType.VARIANT_PACK)
            .set(Attribute.VARIANT_PACK_UNIQUE_IDS, _INT64, *_TENSOR_IDS)
            .set(Attribute.VARIANT_PACK_DATA_POINTERS, pointer, *self._addresses.listed())
            .set(Attribute.VARIANT_PACK_WORKSPACE, pointer, self._workspace.address.value or 0)
            .finalize()
        )
        self.address.value = self._pack.pointer
