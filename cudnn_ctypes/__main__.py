"""The command line: `doctor`, `engines` and `properties`."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any

from cudnn_ctypes._checks import PerAxis, Shape
from cudnn_ctypes._cuda.device import Device
from cudnn_ctypes._cuda.streams import Stream
from cudnn_ctypes._dnn.described_devices import DESCRIBED_DEVICES, description_of
from cudnn_ctypes._dnn.descriptors import (
    DATA_TYPES,
    LAYOUTS,
    ConvolutionDescriptor,
    FilterDescriptor,
    TensorDescriptor,
)
from cudnn_ctypes._dnn.engines import engines
from cudnn_ctypes._dnn.handle import Handle
from cudnn_ctypes._dnn.problem import DEFAULT_WORKSPACE_LIMIT
from cudnn_ctypes._doctor import examine
from cudnn_ctypes._engine_report import Survey, as_json, as_text
from cudnn_ctypes._errors import CudnnError, UnavailableError

_CLOSED_PIPE = 128 + 13  # What a shell reports of a program that SIGPIPE has ended.


def _numbers(text: str) -> Shape:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not integers separated by commas") from None


def _per_axis(text: str) -> PerAxis:
    numbers = _numbers(text)
    return numbers[0] if len(numbers) == 1 else numbers


def _devices(text: str) -> list[str]:
    return [text] if os.path.exists(text) else [name.strip() for name in text.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m cudnn_ctypes")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="check libraries and GPUs").set_defaults(run=_doctor)

    properties = commands.add_parser("properties", help="print cuDNN's description of a GPU")
    properties.add_argument("--device", type=int, default=0, help="the GPU's index")
    properties.set_defaults(run=_properties)

    table = commands.add_parser("engines", help="list cuDNN's engines for a convolution")
    table.set_defaults(run=_engines)
    option = table.add_argument
    option("--input", type=_numbers, required=True, metavar="N,C,H,W", help="1 to 3 spatial axes")
    option("--filter", type=_numbers, required=True, metavar="K,C,R,S", help="C is per group")
    for name, default in (("--pad", 0), ("--stride", 1), ("--dilation", 1)):
        option(name, type=_per_axis, default=default, help="a number, or one per axis")
    option("--groups", type=int, default=1)
    option("--dtype", choices=DATA_TYPES, default="float32")
    option("--layout", choices=LAYOUTS, type=str.upper, default="NCHW")
    option(
        "--device",
        type=_devices,
        action="extend",
        help=f"a GPU's index, to time the engines; one of {', '.join(DESCRIBED_DEVICES)}; or a "
        "file from `properties`. Several, with commas between them, are shown side by side. "
        "(default: GPU 0 if there is one, otherwise h100)",
    )
    option("--json", action="store_true", help="print every row as JSON")
    option("--allow-tf32", action="store_true")
    option("--deterministic", action="store_true")
    option("--workspace-limit", type=int, default=DEFAULT_WORKSPACE_LIMIT, metavar="BYTES")
    return parser


def _doctor(_: argparse.Namespace) -> int:
    failures = 0
    for title, passed, finding in examine():
        print(f"{'ok' if passed else 'FIX':<5}{title:<11}{finding}", flush=True)
        failures += not passed
    return int(failures > 0)


def _properties(arguments: argparse.Namespace) -> int:
    print(description_of(Handle(Stream(arguments.device))))
    return 0


def _default_device() -> Device | str:
    try:
        return Device(0)
    except UnavailableError:
        return "h100"


def _engines(arguments: argparse.Namespace) -> int:
    x = TensorDescriptor(arguments.input, arguments.dtype, layout=arguments.layout)
    w = FilterDescriptor(arguments.filter, arguments.dtype, layout=arguments.layout)
    window = _picked(arguments, "pad stride dilation groups")
    policy = _picked(arguments, "allow_tf32 deterministic workspace_limit")
    convolution = ConvolutionDescriptor(**window)
    problem = _picked(arguments, "input filter dtype layout") | window | policy
    problem["output"] = convolution.output_shape(x, w)
    devices = [Device(int(name)) if name.isdecimal() else name for name in arguments.device or ()]
    surveys = []
    for device in devices or [_default_device()]:
        tables = engines(x, w, convolution, device=device, **policy)
        title = device.name if isinstance(device, Device) else device
        surveys.append(Survey(title, isinstance(device, str), tables))
    print((as_json if arguments.json else as_text)(problem, surveys))
    return 0


def _picked(arguments: argparse.Namespace, names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names.split()}


def _run(argv: Sequence[str] | None) -> int:
    try:
        arguments = _parser().parse_args(argv)
        return int(arguments.run(arguments))
    except (CudnnError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        print(end="", flush=True)  # Here, and not at exit, where a closed pipe cannot be caught.


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(argv)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
        return _CLOSED_PIPE


if __name__ == "__main__":
    sys.exit(main())
