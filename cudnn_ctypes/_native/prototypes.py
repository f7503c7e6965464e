"""Every C function that the package calls, and the ctypes twin of every C type they use.

A prototype reads "result: argument, argument". The tests compile each one against NVIDIA's
headers. The names are the exported ones, which the headers' macros often hide.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_void_p
from typing import Any


class AlgorithmPerformance(ctypes.Structure):
    """A row of a legacy algorithm list. The three passes' structs share this layout."""

    _fields_ = (
        ("algo", c_int),
        ("status", c_int),
        ("time", ctypes.c_float),
        ("memory", ctypes.c_size_t),
        ("determinism", c_int),
        ("mathType", c_int),
        ("reserved", c_int * 3),
    )


_OPAQUE_TYPES = """
    cudnnHandle_t cudnnTensorDescriptor_t cudnnFilterDescriptor_t cudnnConvolutionDescriptor_t
    cudnnPoolingDescriptor_t cudnnActivationDescriptor_t cudnnLRNDescriptor_t
    cudnnBackendDescriptor_t cudaStream_t CUcontext CUstream CUevent CUmodule CUfunction
    cublasHandle_t nvrtcProgram
"""
_ENUM_TYPES = """
    cudnnStatus_t cudnnDataType_t cudnnTensorFormat_t cudnnConvolutionMode_t cudnnMathType_t
    cudnnConvolutionFwdAlgo_t cudnnConvolutionBwdDataAlgo_t cudnnConvolutionBwdFilterAlgo_t
    cudnnPoolingMode_t cudnnNanPropagation_t cudnnActivationMode_t cudnnLRNMode_t
    cudnnSoftmaxAlgorithm_t cudnnSoftmaxMode_t cudnnBackendDescriptorType_t
    cudnnBackendAttributeName_t cudnnBackendAttributeType_t CUresult CUdevice_attribute
    CUpointer_attribute cublasStatus_t cublasOperation_t cublasMath_t libraryPropertyType
    nvrtcResult
"""

C_TYPES: dict[str, Any] = {
    **dict.fromkeys(_OPAQUE_TYPES.split(), c_void_p),
    **dict.fromkeys(_ENUM_TYPES.split(), c_int),
    "void": None,
    "void*": c_void_p,
    "const void*": c_void_p,
    "const char*": c_char_p,
    "char": ctypes.c_char,
    "unsigned char": ctypes.c_ubyte,
    "int": c_int,
    "unsigned": ctypes.c_uint,
    "int64_t": ctypes.c_int64,
    "long long": ctypes.c_longlong,
    "size_t": ctypes.c_size_t,
    "double": ctypes.c_double,
    "CUdevice": c_int,
    "CUdeviceptr": ctypes.c_ulonglong,
    # cuBLAS takes device addresses and host scalars alike as pointers to its element type.
    "const float*": c_void_p,
    "const double*": c_void_p,
    "float*": c_void_p,
    "double*": c_void_p,
    "cudnnConvolutionFwdAlgoPerf_t": AlgorithmPerformance,
    "cudnnConvolutionBwdDataAlgoPerf_t": AlgorithmPerformance,
    "cudnnConvolutionBwdFilterAlgoPerf_t": AlgorithmPerformance,
}


def ctypes_twin(c_type: str) -> Any:
    if c_type in C_TYPES:
        return C_TYPES[c_type]
    if c_type.endswith("*"):
        return POINTER(ctypes_twin(c_type.removesuffix("*").removesuffix(" const")))
    return C_TYPES[c_type.removeprefix("const ")]


def split_prototype(prototype: str) -> tuple[str, list[str]]:
    """The result type and the argument types."""
    result, _, arguments = prototype.partition(":")
    return result, [argument.strip() for argument in arguments.split(",") if argument.strip()]


def _returning(result: str, arguments: dict[str, str]) -> dict[str, str]:
    return {name: f"{result}: {listed}" for name, listed in arguments.items()}


def _life_cycle(kind: str) -> dict[str, str]:
    return {
        f"cudnnCreate{kind}Descriptor": f"cudnn{kind}Descriptor_t*",
        f"cudnnDestroy{kind}Descriptor": f"cudnn{kind}Descriptor_t",
    }


_HANDLE = "cudnnHandle_t"
_TENSOR = "cudnnTensorDescriptor_t"
_FILTER = "cudnnFilterDescriptor_t"
_CONV = "cudnnConvolutionDescriptor_t"
_POOLING = "cudnnPoolingDescriptor_t"
_ACTIVATION = "cudnnActivationDescriptor_t"
_LRN = "cudnnLRNDescriptor_t"
_BACKEND = "cudnnBackendDescriptor_t"
_ATTRIBUTE = f"{_BACKEND}, cudnnBackendAttributeName_t, cudnnBackendAttributeType_t, int64_t"
_SCALAR = "const void*"
_INPUT = f"{_TENSOR}, const void*"
_OUTPUT = f"{_SCALAR}, {_TENSOR}, void*"  # beta, then the tensor that it blends into
_FORWARD = f"{_SCALAR}, {_INPUT}, {_OUTPUT}"
_BACKWARD = f"{_SCALAR}, {_INPUT}, {_INPUT}, {_INPUT}, {_OUTPUT}"
_SOFTMAX = f"{_HANDLE}, cudnnSoftmaxAlgorithm_t, cudnnSoftmaxMode_t"


def _legacy_pass(name: str, short: str, first: str, second: str, result: str) -> dict[str, str]:
    operands = f"{_HANDLE}, {first}, {second}, {_CONV}, {result}"
    algorithm = f"cudnnConvolution{short}Algo_t"
    return {
        f"cudnnGetConvolution{name}AlgorithmMaxCount": f"{_HANDLE}, int*",
        f"cudnnGetConvolution{name}Algorithm_v7": (
            f"{operands}, int, int*, cudnnConvolution{short}AlgoPerf_t*"
        ),
        f"cudnnGetConvolution{name}WorkspaceSize": f"{operands}, {algorithm}, size_t*",
        f"cudnnConvolution{name}": (
            f"{_HANDLE}, {_SCALAR}, {first}, const void*, {second}, const void*, {_CONV},"
            f"{algorithm}, void*, size_t, {_SCALAR}, {result}, void*"
        ),
    }


_CUDNN_CALLS = {
    "cudnnGraphVersionCheck": "",
    "cudnnOpsVersionCheck": "",
    "cudnnCnnVersionCheck": "",
    "cudnnCreate": f"{_HANDLE}*",
    "cudnnDestroy": _HANDLE,
    "cudnnSetStream": f"{_HANDLE}, cudaStream_t",
    **_life_cycle("Tensor"),
    "cudnnSetTensorNdDescriptor": f"{_TENSOR}, cudnnDataType_t, int, const int*, const int*",
    "cudnnGetTensorNdDescriptor": f"{_TENSOR}, int, cudnnDataType_t*, int*, int*, int*",
    **_life_cycle("Filter"),
    "cudnnSetFilterNdDescriptor": (
        f"{_FILTER}, cudnnDataType_t, cudnnTensorFormat_t, int, const int*"
    ),
    "cudnnGetFilterNdDescriptor": (
        f"{_FILTER}, int, cudnnDataType_t*, cudnnTensorFormat_t*, int*, int*"
    ),
    **_life_cycle("Convolution"),
    "cudnnSetConvolutionNdDescriptor": (
        f"{_CONV}, int, const int*, const int*, const int*, cudnnConvolutionMode_t, cudnnDataType_t"
    ),
    "cudnnGetConvolutionNdDescriptor": (
        f"{_CONV}, int, int*, int*, int*, int*, cudnnConvolutionMode_t*, cudnnDataType_t*"
    ),
    "cudnnSetConvolutionGroupCount": f"{_CONV}, int",
    "cudnnGetConvolutionGroupCount": f"{_CONV}, int*",
    "cudnnSetConvolutionMathType": f"{_CONV}, cudnnMathType_t",
    "cudnnGetConvolutionMathType": f"{_CONV}, cudnnMathType_t*",
    "cudnnGetConvolutionNdForwardOutputDim": f"{_CONV}, {_TENSOR}, {_FILTER}, int, int*",
    **_legacy_pass("Forward", "Fwd", _TENSOR, _FILTER, _TENSOR),
    **_legacy_pass("BackwardData", "BwdData", _FILTER, _TENSOR, _TENSOR),
    **_legacy_pass("BackwardFilter", "BwdFilter", _TENSOR, _TENSOR, _FILTER),
    "cudnnAddTensor": f"{_HANDLE}, {_FORWARD}",
    "cudnnConvolutionBackwardBias": f"{_HANDLE}, {_FORWARD}",
    **_life_cycle("Pooling"),
    "cudnnSetPoolingNdDescriptor": (
        f"{_POOLING}, cudnnPoolingMode_t, cudnnNanPropagation_t, int,"
        "const int*, const int*, const int*"
    ),
    "cudnnGetPoolingNdDescriptor": (
        f"{_POOLING}, int, cudnnPoolingMode_t*, cudnnNanPropagation_t*, int*, int*, int*, int*"
    ),
    "cudnnGetPoolingNdForwardOutputDim": f"{_POOLING}, {_TENSOR}, int, int*",
    "cudnnPoolingForward": f"{_HANDLE}, {_POOLING}, {_FORWARD}",
    "cudnnPoolingBackward": f"{_HANDLE}, {_POOLING}, {_BACKWARD}",
    **_life_cycle("Activation"),
    "cudnnSetActivationDescriptor": (
        f"{_ACTIVATION}, cudnnActivationMode_t, cudnnNanPropagation_t, double"
    ),
    "cudnnGetActivationDescriptor": (
        f"{_ACTIVATION}, cudnnActivationMode_t*, cudnnNanPropagation_t*, double*"
    ),
    "cudnnActivationForward": f"{_HANDLE}, {_ACTIVATION}, {_FORWARD}",
    "cudnnActivationBackward": f"{_HANDLE}, {_ACTIVATION}, {_BACKWARD}",
    **_life_cycle("LRN"),
    "cudnnSetLRNDescriptor": f"{_LRN}, unsigned, double, double, double",
    "cudnnGetLRNDescriptor": f"{_LRN}, unsigned*, double*, double*, double*",
    "cudnnLRNCrossChannelForward": f"{_HANDLE}, {_LRN}, cudnnLRNMode_t, {_FORWARD}",
    "cudnnLRNCrossChannelBackward": f"{_HANDLE}, {_LRN}, cudnnLRNMode_t, {_BACKWARD}",
    "cudnnSoftmaxForward": f"{_SOFTMAX}, {_FORWARD}",
    "cudnnSoftmaxBackward": f"{_SOFTMAX}, {_SCALAR}, {_INPUT}, {_INPUT}, {_OUTPUT}",
    "cudnnBackendCreateDescriptor": f"cudnnBackendDescriptorType_t, {_BACKEND}*",
    "cudnnBackendDestroyDescriptor": _BACKEND,
    "cudnnBackendSetAttribute": f"{_ATTRIBUTE}, const void*",
    "cudnnBackendGetAttribute": f"{_ATTRIBUTE}, int64_t*, void*",
    "cudnnBackendFinalize": _BACKEND,
    "cudnnBackendExecute": f"{_HANDLE}, {_BACKEND}, {_BACKEND}",
}

_DRIVER_CALLS = {
    "cuInit": "unsigned",
    "cuDriverGetVersion": "int*",
    "cuGetErrorName": "CUresult, const char**",
    "cuGetErrorString": "CUresult, const char**",
    "cuDeviceGetCount": "int*",
    "cuDeviceGet": "CUdevice*, int",
    "cuDeviceGetName": "char*, int, CUdevice",
    "cuDeviceGetAttribute": "int*, CUdevice_attribute, CUdevice",
    "cuDevicePrimaryCtxRetain": "CUcontext*, CUdevice",
    "cuCtxSetCurrent": "CUcontext",
    "cuCtxPushCurrent_v2": "CUcontext",
    "cuCtxPopCurrent_v2": "CUcontext*",
    "cuCtxSynchronize": "",
    "cuMemGetInfo_v2": "size_t*, size_t*",
    "cuMemAlloc_v2": "CUdeviceptr*, size_t",
    "cuMemFree_v2": "CUdeviceptr",
    "cuMemHostAlloc": "void**, size_t, unsigned",
    "cuMemFreeHost": "void*",
    "cuPointerGetAttribute": "void*, CUpointer_attribute, CUdeviceptr",
    "cuMemcpyHtoDAsync_v2": "CUdeviceptr, const void*, size_t, CUstream",
    "cuMemcpyDtoHAsync_v2": "void*, CUdeviceptr, size_t, CUstream",
    "cuMemcpyDtoDAsync_v2": "CUdeviceptr, CUdeviceptr, size_t, CUstream",
    "cuMemsetD8Async": "CUdeviceptr, unsigned char, size_t, CUstream",
    "cuStreamCreate": "CUstream*, unsigned",
    "cuStreamDestroy_v2": "CUstream",
    "cuStreamSynchronize": "CUstream",
    "cuStreamWaitEvent": "CUstream, CUevent, unsigned",
    "cuEventCreate": "CUevent*, unsigned",
    "cuEventDestroy_v2": "CUevent",
    "cuEventRecord": "CUevent, CUstream",
    "cuEventSynchronize": "CUevent",
    "cuEventElapsedTime_v2": "float*, CUevent, CUevent",
    "cuModuleLoadData": "CUmodule*, const void*",
    "cuModuleUnload": "CUmodule",
    "cuModuleGetFunction": "CUfunction*, CUmodule, const char*",
    "cuFuncGetParamInfo": "CUfunction, size_t, size_t*, size_t*",
    "cuLaunchKernel": f"CUfunction, {'unsigned, ' * 7} CUstream, void**, void**",
}


def _products(letter: str, real: str) -> dict[str, str]:
    scalar, operand, result = f"const {real}*", f"const {real}*, int", f"{real}*, int"
    gemm = f"cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, {scalar}"
    return {
        f"cublas{letter}gemm_v2": f"{gemm}, {operand}, {operand}, {scalar}, {result}",
        f"cublas{letter}gemmStridedBatched": (
            f"{gemm}, {operand}, long long, {operand}, long long,{scalar}, {result}, long long, int"
        ),
        f"cublas{letter}gemv_v2": (
            f"cublasHandle_t, cublasOperation_t, int, int,"
            f"{scalar}, {operand}, {operand}, {scalar}, {result}"
        ),
    }


_CUBLAS_CALLS = {
    "cublasGetProperty": "libraryPropertyType, int*",
    "cublasCreate_v2": "cublasHandle_t*",
    "cublasDestroy_v2": "cublasHandle_t",
    "cublasSetStream_v2": "cublasHandle_t, cudaStream_t",
    "cublasSetMathMode": "cublasHandle_t, cublasMath_t",
    **_products("S", "float"),
    **_products("D", "double"),
}

_STRINGS = "const char* const*"
_NVRTC_CALLS = {
    "nvrtcVersion": "int*, int*",
    "nvrtcCreateProgram": f"nvrtcProgram*, const char*, const char*, int, {_STRINGS}, {_STRINGS}",
    "nvrtcDestroyProgram": "nvrtcProgram*",
    "nvrtcCompileProgram": f"nvrtcProgram, int, {_STRINGS}",
    "nvrtcGetProgramLogSize": "nvrtcProgram, size_t*",
    "nvrtcGetProgramLog": "nvrtcProgram, char*",
    "nvrtcGetCUBINSize": "nvrtcProgram, size_t*",
    "nvrtcGetCUBIN": "nvrtcProgram, char*",
}

STATUS_TYPES = ("cudnnStatus_t", "CUresult", "cublasStatus_t", "nvrtcResult")

PROTOTYPES = {
    "cudnn": {
        "cudnnGetVersion": "size_t:",
        "cudnnGetCudartVersion": "size_t:",
        "cudnnGetErrorString": "const char*: cudnnStatus_t",
        "cudnnGetLastErrorString": "void: char*, size_t",
        **_returning("cudnnStatus_t", _CUDNN_CALLS),
    },
    "driver": _returning("CUresult", _DRIVER_CALLS),
    "cublas": {
        "cublasGetStatusName": "const char*: cublasStatus_t",
        "cublasGetStatusString": "const char*: cublasStatus_t",
        **_returning("cublasStatus_t", _CUBLAS_CALLS),
    },
    "nvrtc": {
        "nvrtcGetErrorString": "const char*: nvrtcResult",
        **_returning("nvrtcResult", _NVRTC_CALLS),
    },
}
