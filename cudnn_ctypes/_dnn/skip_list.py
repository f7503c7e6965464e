"""Engines that are passed over although cuDNN offers them, and their notes look harmless."""

from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from cudnn_ctypes._dnn.handle import version
from cudnn_ctypes._dnn.problem import Pass, Policy, Problem


class Skip(NamedTuple):
    """`engines` are graph engines without their knobs, or legacy algorithms, for each pass."""

    reason: str
    engines: Mapping[Pass, Container[str]]
    versions: range = range(90000, 100000)  # Another major version may number them otherwise.
    capabilities: Container[tuple[int, int]] | None = None  # None is every GPU.
    when: Callable[[Problem, Policy], bool] = lambda problem, policy: True


def _is_exact_with_5x5_filters(problem: Problem, policy: Policy) -> bool:
    return policy.is_exact_float32(problem.dtype) and problem.tensors.w.shape[2:] == (5, 5)


SKIP_LIST = (
    # The non-fused Winograd takes 13 x 13 tiles for these filters, and a float32 model of that errs
    # ten times more than TF32. No GPU has confirmed it; test_real_sizes.py records the true error.
    Skip(
        "large-tile Winograd",
        {
            Pass.FORWARD: {"eng6", "algo7"},
            Pass.BACKWARD_DATA: {"eng7", "algo5"},
            Pass.BACKWARD_FILTER: {"eng17", "algo5"},
        },
        when=_is_exact_with_5x5_filters,
    ),
    # Reported in PyTorch's pull requests 188318, 189207 and 189483.
    Skip(
        "not deterministic on this GPU",
        {Pass.FORWARD: {"eng5"}},
        versions=range(92301, 92400),
        capabilities={(8, 6)},
        when=lambda problem, policy: policy.deterministic,
    ),
    # Reported in PyTorch's pull requests 190112 and 191701. The fault is in a kernel of cuBLASLt.
    Skip(
        "illegal memory access on this GPU",
        {Pass.FORWARD: {"eng58"}, Pass.BACKWARD_DATA: {"eng63"}},
        capabilities={(12, 0)},
    ),
)


def reason_to_skip(
    engine: str, problem: Problem, policy: Policy, capability: tuple[int, int]
) -> str | None:
    for skip in SKIP_LIST:
        if (
            engine in skip.engines.get(problem.direction, ())
            and version() in skip.versions
            and (skip.capabilities is None or capability in skip.capabilities)
            and skip.when(problem, policy)
        ):
            return skip.reason
    return None
