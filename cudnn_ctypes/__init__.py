"""cuDNN 9 from Python through ctypes, with the parts of CUDA that using it takes.

Importing loads no NVIDIA library. Descriptors, `engines` and `compile_cubin` need no GPU.
`python -m cudnn_ctypes doctor` says what is installed and what is missing.
"""

from cudnn_ctypes._cuda.arrays import DeviceArray
from cudnn_ctypes._cuda.blas import BlasHandle
from cudnn_ctypes._cuda.calls import BoundCall
from cudnn_ctypes._cuda.compiler import compile_cubin
from cudnn_ctypes._cuda.device import Device, device_count
from cudnn_ctypes._cuda.kernels import Kernel, Module
from cudnn_ctypes._cuda.streams import Event, Stream
from cudnn_ctypes._cuda.transfers import bind_copy, bind_memset, copy, memset, pinned_empty
from cudnn_ctypes._dnn.convolution import Convolution
from cudnn_ctypes._dnn.descriptors import ConvolutionDescriptor, FilterDescriptor, TensorDescriptor
from cudnn_ctypes._dnn.engines import Engine, engines, hidden_engines
from cudnn_ctypes._dnn.handle import Handle, version
from cudnn_ctypes._dnn.operations import (
    ActivationDescriptor,
    LRNDescriptor,
    PoolingDescriptor,
    Softmax,
)
from cudnn_ctypes._errors import (
    CompileError,
    CudnnError,
    NotSupportedError,
    OutOfMemoryError,
    UnavailableError,
)

__all__ = [
    "ActivationDescriptor",
    "BlasHandle",
    "BoundCall",
    "CompileError",
    "Convolution",
    "ConvolutionDescriptor",
    "CudnnError",
    "Device",
    "DeviceArray",
    "Engine",
    "Event",
    "FilterDescriptor",
    "Handle",
    "Kernel",
    "LRNDescriptor",
    "Module",
    "NotSupportedError",
    "OutOfMemoryError",
    "PoolingDescriptor",
    "Softmax",
    "Stream",
    "TensorDescriptor",
    "UnavailableError",
    "bind_copy",
    "bind_memset",
    "compile_cubin",
    "copy",
    "device_count",
    "engines",
    "hidden_engines",
    "memset",
    "pinned_empty",
    "version",
]
