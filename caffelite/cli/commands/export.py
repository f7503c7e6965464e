"""Write a model as an ONNX file, with a free batch axis.

The outputs are the net's, with each loss replaced by the prediction that it scores.
After an error, no file is written.
"""

from __future__ import annotations

import argparse
import io
import zipfile
import zlib
from argparse import Namespace
from pathlib import Path

import numpy as np

from caffelite.cli.commands._nets import add_fork_flag
from caffelite.cli.flags import Parser, comma_list, positive_int
from caffelite.core.storage import Array
from caffelite.export import export_onnx
from caffelite.formats.files import read_bytes, wrong_file
from caffelite.logs import logger


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", help="the net definition")
    parser.add_argument("weights", help="its caffemodel")
    parser.add_argument("output", help="the ONNX file to write")
    add_fork_flag(parser)
    parser.add_argument("--outputs", type=comma_list, metavar="A,B", help="the blobs to compute")
    parser.add_argument(
        "--shape",
        type=_named_shape,
        action="append",
        metavar="INPUT=N,C,H,W",
        help="a shape to use instead of the definition's; once per input",
    )
    parser.add_switch("check", "run the result in ONNX Runtime first, and compare")
    parser.add_argument(
        "--check_inputs", metavar="FILE", help="a .npz of inputs to check with, not random ones"
    )


def run(args: Namespace) -> None:
    differences = export_onnx(
        Path(args.model),
        args.weights,
        args.output,
        outputs=args.outputs,
        input_shapes=dict(args.shape or ()),
        fork=args.fork,
        check=args.check,
        check_inputs=_read_arrays(args.check_inputs) if args.check_inputs else None,
    )
    for name, difference in differences.items():
        logger.info('ONNX Runtime matches "%s" to %.1e of its largest value', name, difference)
    logger.info("Wrote %s", args.output)


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f'must look like data=1,3,224,224, not "{text}"')
    return name, [positive_int(size) for size in comma_list(sizes)]


def _read_arrays(path: str) -> dict[str, Array]:
    what = ".npz file of inputs"
    content = io.BytesIO(read_bytes(path, what))
    try:
        with np.lib.npyio.NpzFile(content) as arrays:
            return dict(arrays)
    except (EOFError, OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise wrong_file(path, what, error) from error
