"""Show the properties of GPUs.

Without -gpu, of all of them. `python -m cudnn_ctypes doctor` checks the libraries as well.
"""

from __future__ import annotations

from argparse import Namespace

from caffelite.cli.commands import _nets
from caffelite.cli.flags import Parser
from caffelite.gpu.device import count_gpus, describe_gpu
from caffelite.logs import logger

# The labels are Caffe's, as far as it has one, for scripts that read them.
_LABELS = {
    "compute_capability_major": "Major revision number",
    "compute_capability_minor": "Minor revision number",
    "name": "Name",
    "total": "Total global memory",
    "free": "Free global memory",
    "max_shared_memory_per_block": "Total shared memory per block",
    "max_registers_per_block": "Total registers per block",
    "warp_size": "Warp size",
    "max_threads_per_block": "Maximum threads per block",
    "clock_rate": "Clock rate",
    "total_constant_memory": "Total constant memory",
    "multiprocessor_count": "Number of multiprocessors",
}


def add_arguments(parser: Parser) -> None:
    _nets.add_gpu_flag(parser)


def run(args: Namespace) -> None:
    indices = args.gpu or range(count_gpus())
    logger.info("Querying GPUs %s", ",".join(map(str, indices)))
    for index in indices:
        properties = describe_gpu(index)
        logger.info("%-30s %d", "Device id:", index)
        for key, label in _LABELS.items():
            logger.info("%-30s %s", f"{label}:", properties[key])
