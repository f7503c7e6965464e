"""Runs one convolution pass on emulated memory, for either of cuDNN's APIs."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from . import numerics
from .machine import POISON, require

DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 9: ml_dtypes.bfloat16}


class Operand(NamedTuple):
    address: int
    shape: tuple
    dtype: type
    strides: tuple


def stream_of(machine, handle):
    return machine.find("cuDNN handle", handle).stream


def convolve(machine, handle, written, operands, window, scalars, workspace, tf32):
    """`operands` maps "x", "w" and "y" to an Operand; `workspace` is (address, bytes needed)."""
    address, nbytes = workspace
    # The made-up duration favours large workspaces, so that timing changes the choice of plan.
    stream = machine.begin(stream_of(machine, handle), 1 / np.log(3 + nbytes))
    if nbytes:
        require((address or 0) % 16 == 0, "the workspace is misaligned")
        machine.access(stream, address, (nbytes,), write=True)[:4096] = POISON
    arrays = {
        role: machine.access(stream, *operand, write=role == written)
        for role, operand in operands.items()
    }
    result = arrays[written]
    require(len({array.dtype for array in arrays.values()}) == 1, "the operands' types differ")
    require(result.ndim in (4, 5), f"a convolution needs 4 or 5 axes, not {result.ndim}")
    if tf32 and result.dtype == np.float32:
        machine.counts["tf32_operations"] += 1
        arrays = {role: numerics.to_tf32(array) for role, array in arrays.items()}
    value = 0.0  # A plan's trial is on zeros, and should not double the tests' time.
    if any(array.any() for role, array in arrays.items() if role != written):
        with np.errstate(all="ignore"):
            value = numerics.convolution_pass(written, *(arrays[role] for role in "xwy"), *window)
    alpha, beta = scalars
    numerics.blend(result, alpha, value, beta)
