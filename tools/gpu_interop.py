"""Shares arrays with PyTorch or CuPy in both directions, on a real GPU.

Usage: python tools/gpu_interop.py {torch,cupy}
"""

import importlib
import sys

import numpy as np

import cudnn_ctypes as cudnn
from cudnn_ctypes.__main__ import main as command_line


def main(name: str) -> int:
    peer = importlib.import_module(name)  # First, so that its copy of cuDNN is the one found.
    placement = {"device": "cuda"} if name == "torch" else {}
    values = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    x = cudnn.DeviceArray.from_cuda_array(peer.asarray(values, **placement) + 1)
    w = cudnn.DeviceArray.from_numpy(np.full((1, 1, 1, 1), 2, np.float32))
    y = cudnn.DeviceArray(x.shape)
    cudnn.Convolution(cudnn.Handle(), x.shape, w.shape).forward(x, w, y)

    shared = peer.as_tensor(y, **placement) if name == "torch" else peer.asarray(y)
    shared += 3
    np.testing.assert_array_equal(y.to_numpy(), 2 * (values + 1) + 3)
    print(f"{name} {peer.__version__} and cudnn_ctypes work on each other's memory")
    return command_line(["doctor"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
