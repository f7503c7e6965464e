"""The command line: `doctor`, `engines` and `properties`."""

import argparse
import sys
from collections.abc import Sequence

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
from cudnn_ctypes._dnn.engines import Engine, engines
from cudnn_ctypes._dnn.handle import Handle, version
from cudnn_ctypes._dnn.problem import DEFAULT_WORKSPACE_LIMIT
from cudnn_ctypes._doctor import examine
from cudnn_ctypes._errors import CudnnError, UnavailableError


def _numbers(text: str) -> Shape:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not integers separated by commas") from None


def _per_axis(text: str) -> PerAxis:
    numbers = _numbers(text)
    return numbers[0] if len(numbers) == 1 else numbers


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
        type=str.lower,
        help=f"a GPU's index, to time the engines, or one of: {', '.join(DESCRIBED_DEVICES)} "
        "(default: GPU 0 if there is one, otherwise h100)",
    )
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


def _device(name: str | None) -> Device | str:
    if name is not None:
        return Device(int(name)) if name.isdecimal() else name
    try:
        return Device(0)
    except UnavailableError:
        return "h100"


def _engines(arguments: argparse.Namespace) -> int:
    x = TensorDescriptor(arguments.input, arguments.dtype, layout=arguments.layout)
    w = FilterDescriptor(arguments.filter, arguments.dtype, layout=arguments.layout)
    convolution = ConvolutionDescriptor(
        arguments.pad, arguments.stride, arguments.dilation, arguments.groups
    )
    device = _device(arguments.device)
    tables = engines(
        x,
        w,
        convolution,
        device=device,
        allow_tf32=arguments.allow_tf32,
        deterministic=arguments.deterministic,
        workspace_limit=arguments.workspace_limit,
    )
    target = device.name if isinstance(device, Device) else f"a described {device}; nothing is run"
    print(f"cuDNN {version()}, for {target}")
    print(f"{x.shape} * {w.shape} -> {convolution.output_shape(x, w)}, {x.dtype}, {w.layout}")
    for name, rows in tables.items():
        print(f"\n{name}\n{_table(rows, timed=isinstance(device, Device))}")
    return 0


def _table(rows: list[Engine], timed: bool) -> str:
    chosen = next((row for row in rows if row.rejected is None), None)
    lines = [["engine", "workspace", *["ms"] * timed, "notes", "verdict"]]
    for row in rows:
        workspace = "-" if row.workspace_bytes is None else f"{row.workspace_bytes:,}"
        time = "-" if row.milliseconds is None else f"{row.milliseconds:.3f}"
        verdict = f"rejected: {row.rejected}" if row.rejected else "chosen" * (row is chosen)
        lines.append([row.name, workspace, *[time] * timed, ", ".join(row.notes) or "-", verdict])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    alignments = ["<", ">", *[">"] * timed, "<", "<"]
    template = "".join(f"  {{:{a}{width}}}" for a, width in zip(alignments, widths, strict=True))
    return "\n".join(template.format(*line).rstrip() for line in lines)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except (CudnnError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
