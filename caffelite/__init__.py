"""Caffe as a package that pip installs: the same files, Python API and command line.

The names below and the modules in `_MODULES` are the public API, as docs/api.md describes it.
Each is imported on first use, so that a program pays only for what it needs.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from caffelite.logs import init_log, log

if TYPE_CHECKING:
    from caffelite import coord_map, dnn, draw, errors, io, net_spec, proto
    from caffelite.alias import install_as_caffe
    from caffelite.classifier import Classifier
    from caffelite.core.blob import Blob
    from caffelite.core.cpu import get_num_threads, set_num_threads
    from caffelite.core.layer import Layer
    from caffelite.core.randomness import set_random_seed
    from caffelite.core.timer import Timer
    from caffelite.detector import Detector
    from caffelite.dnn.into_opencv import install_into_opencv
    from caffelite.errors import CaffeliteError
    from caffelite.export import export_onnx
    from caffelite.gpu.mode import set_device, set_gpu_options, set_mode_cpu, set_mode_gpu
    from caffelite.gradient_check import GradientChecker, GradientError
    from caffelite.layer_types import create_layer, layer_type_list, register_layer
    from caffelite.narrow.calibration import Calibration
    from caffelite.net import Net
    from caffelite.net_spec import NetSpec, layers, params, to_proto
    from caffelite.solvers import (
        NCCL,
        AdaDeltaSolver,
        AdaGradSolver,
        AdamSolver,
        NesterovSolver,
        RMSPropSolver,
        SGDSolver,
        Solver,
        get_solver,
        has_nccl,
        set_multiprocess,
        set_solver_count,
        set_solver_rank,
        solver_count,
        solver_rank,
    )

__version__ = "1.0.0"

TRAIN = 0
TEST = 1

_NAMES = {
    "alias": "install_as_caffe",
    "classifier": "Classifier",
    "core.blob": "Blob",
    "core.cpu": "get_num_threads set_num_threads",
    "gpu.mode": "set_device set_gpu_options set_mode_cpu set_mode_gpu",
    "core.layer": "Layer",
    "core.randomness": "set_random_seed",
    "core.timer": "Timer",
    "detector": "Detector",
    "dnn.into_opencv": "install_into_opencv",
    "errors": "CaffeliteError",
    "export": "export_onnx",
    "gradient_check": "GradientChecker GradientError",
    "layer_types": "create_layer layer_type_list register_layer",
    "narrow.calibration": "Calibration",
    "net": "Net",
    "net_spec": "NetSpec layers params to_proto",
    "solvers": "Solver SGDSolver NesterovSolver AdaGradSolver RMSPropSolver AdaDeltaSolver "
    "AdamSolver get_solver solver_count solver_rank set_solver_count set_solver_rank "
    "set_multiprocess has_nccl NCCL",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
_MODULES = [
    "_caffe",
    "classifier",
    "cli",
    "coord_map",
    "detector",
    "dnn",
    "draw",
    "errors",
    "io",
    "net_spec",
    "proto",
    "pycaffe",
]

__all__ = [
    "NCCL",
    "TEST",
    "TRAIN",
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "Blob",
    "CaffeliteError",
    "Calibration",
    "Classifier",
    "Detector",
    "GradientChecker",
    "GradientError",
    "Layer",
    "NesterovSolver",
    "Net",
    "NetSpec",
    "RMSPropSolver",
    "SGDSolver",
    "Solver",
    "Timer",
    "coord_map",
    "create_layer",
    "dnn",
    "draw",
    "errors",
    "export_onnx",
    "get_num_threads",
    "get_solver",
    "has_nccl",
    "init_log",
    "install_as_caffe",
    "install_into_opencv",
    "io",
    "layer_type_list",
    "layers",
    "log",
    "net_spec",
    "params",
    "proto",
    "register_layer",
    "set_device",
    "set_gpu_options",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_multiprocess",
    "set_num_threads",
    "set_random_seed",
    "set_solver_count",
    "set_solver_rank",
    "solver_count",
    "solver_rank",
    "to_proto",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
