"""Calls the public API with bad arguments. Run in a process of its own, which must survive.

Usage: python -m tests.cudnn.hostile {arguments,geometry} [seed] [count]
"""

import ctypes
import gc
import random
import sys
from types import SimpleNamespace

import numpy as np

import cudnn_ctypes as c

EXPECTED = (c.CudnnError, ValueError, TypeError)
KERNEL = 'extern "C" __global__ void nothing(int, const float*) {}'


def hostile_values():
    closed = [c.Stream(), c.Event(), c.DeviceArray(4), c.TensorDescriptor((2, 2)), c.Handle()]
    for resource in closed:
        resource.close()
    interfaces = [
        {"shape": (4,), "typestr": "<f4", "data": (8, False)},
        {"shape": (4,), "typestr": "|O", "data": (0, False)},
        {"shape": 3, "typestr": None, "data": None},
    ]
    return [
        *(None, True, -1, 0, 3, 2**31, 2**32 + 2, 2**64, 10**400, 1.5, float("nan"), 1j),
        *("", "a\0b", "\udc80", b"x", (), (0,), (-1, 2), (2**31,) * 4, (1,) * 70, ((1, 2), (3,))),
        *([None], {}, {1: 2}, object(), int, iter(int, 1), range(3), ctypes.c_void_p(8)),
        *(np.zeros(()), np.zeros((2, 2)), np.array([None]), np.float16(1), np.dtype("V0")),
        *(c.Stream(), c.DeviceArray(0), c.DeviceArray(4, "i1"), c.FilterDescriptor((1, 1, 1))),
        *closed,
        *(kind.__new__(kind) for kind in (c.Stream, c.DeviceArray, c.Handle, c.TensorDescriptor)),
        *(SimpleNamespace(__cuda_array_interface__=interface) for interface in interfaces),
    ]


def valid_calls():
    """(function, arguments, options) for everything public that takes an argument."""
    handle = c.Handle()
    stream, event, module = handle.stream, c.Event(), c.Module(KERNEL)
    blas, shape = c.BlasHandle(stream), (1, 1, 2, 2)
    x, y, dy, dx, a, b, product = (c.DeviceArray(s) for s in [shape] * 4 + [(2, 2)] * 3)
    w, dw, bias, u, v = (c.DeviceArray(s) for s in [(1, 1, 1, 1)] * 2 + [1, 2, 2])
    descriptors = c.TensorDescriptor(shape), c.FilterDescriptor(w.shape), c.ConvolutionDescriptor()
    convolution = c.Convolution(handle, shape, w.shape, api="legacy")
    window = {"pad": 0, "stride": 1}
    policy = {"allow_tf32": False, "deterministic": False, "workspace_limit": 0}
    event.record(stream)
    for operation in (c.PoolingDescriptor(1), c.ActivationDescriptor(), c.LRNDescriptor()):
        yield operation.forward, (handle, x, y), {"accumulate": False}
        yield operation.backward, (handle, x, y, dy, dx), {}
    yield from [
        (c.Softmax().backward, (handle, y, dy, dx), {}),
        (c.Softmax, (1,), {"log": False}),
        (c.TensorDescriptor, (shape, "f4", (4, 4, 2, 1)), {"layout": "NCHW"}),
        (c.FilterDescriptor, (shape, "f4"), {"layout": "NCHW"}),
        (c.ConvolutionDescriptor, (0, 1, 1, 1), {}),
        (descriptors[2].output_shape, descriptors[:2], {}),
        (c.PoolingDescriptor, (2, "max"), window),
        (c.PoolingDescriptor(2).output_shape, descriptors[:1], {}),
        (c.ActivationDescriptor, ("elu", 1), {}),
        (c.LRNDescriptor, (5, 1, 1, 1), {}),
        (c.engines, descriptors, {"device": "h100"}),
        (c.Convolution, (handle, shape, w.shape, "f4"), window | policy | {"groups": 1}),
        (c.Convolution, (handle, shape, w.shape), {"layout": "NHWC", "engine": "eng0"}),
        (convolution.forward, (x, w, y, bias), {"accumulate": False}),
        (convolution.add_bias, (bias, y), {}),
        (convolution.backward, (dy,), {"x": x, "w": w, "dx": dx, "dw": dw, "db": bias}),
        (c.Device, (0,), {}),
        (c.Stream, (0,), {}),
        (c.Event, (0,), {"timing": True}),
        (c.Handle, (stream,), {"on_out_of_memory": None}),
        (c.BlasHandle, (stream,), {"allow_tf32": False}),
        (stream.wait, (event,), {}),
        (event.record, (stream,), {}),
        (event.milliseconds_since, (event,), {}),
        (c.DeviceArray, ((2, 2**20), "f4", 0), {}),
        (c.DeviceArray.from_numpy, ([1.0], 0), {}),
        (c.DeviceArray.from_cuda_array, (x,), {}),
        (x.view, (2, "f4"), {"byte_offset": 0}),
        (a.copy_from, (np.eye(2), stream), {}),
        (a.to_numpy, (stream,), {"out": np.eye(2, dtype="f4")}),
        (a.bind_to_numpy, (stream, np.eye(2, dtype="f4")), {}),
        (c.pinned_empty, (2, "f4", 0), {}),
        (c.copy, (stream, a, b), {}),
        (c.memset, (stream, a, 0), {}),
        (blas.gemm, (a, b, product), {"transpose_a": False, "alpha": 1, "beta": 0}),
        (blas.gemv, (a, u, v), {"transpose": False}),
        (c.compile_cubin, (KERNEL, (9, 0)), {"defines": {}, "name": "k.cu", "include_paths": []}),
        (c.Module, (KERNEL, 0), {}),
        (c.Kernel, (module, "nothing"), {}),
        (module.kernel("nothing").launch, (stream, 1, 1, np.int32(0), x), {}),
    ]


def is_merely_huge(function, value):
    """Valid, but takes gigabytes or minutes."""
    is_large = isinstance(value, int) and 2**31 <= value < 2**40
    return is_large and function in (c.pinned_empty, c.DeviceArray)


def each_argument_replaced(*_):
    values, device = hostile_values(), c.Device(0)
    for function, arguments, options in valid_calls():
        device.synchronize()
        function(*arguments, **options)
        for value in values:
            if is_merely_huge(function, value):
                continue
            for position in range(len(arguments)):
                device.synchronize()  # The calls share arrays, but not always a stream.
                yield function, (*arguments[:position], value, *arguments[position + 1 :]), options
            for name in options:
                yield function, arguments, options | {name: value}


def list_engines(x, w, window, dtype, layout):
    x, w = c.TensorDescriptor(x, dtype, layout=layout), c.FilterDescriptor(w, dtype, layout=layout)
    c.engines(x, w, c.ConvolutionDescriptor(*window))


def extreme_convolutions(seed, count):
    """Consistent shapes with sizes at the edges of a C int, for the real heuristics."""
    choose = random.Random(seed).choice
    edges = [
        64,
        255,
        256,
        1024,
        4096,
        32767,
        32768,
        46341,
        65535,
        65536,
        2**20,
        2**24,
        2**29,
        2**30 - 1,
        2**30,
    ]

    def size():
        return choose([*edges, 2**31 - 1]) if choose(range(8)) == 0 else choose([1, 1, 2, 3, 8])

    for _ in range(count):
        axes, groups, channels = choose([1, 2, 2, 3]), choose([1, size()]), size()
        pad, stride, dilation, kernel, image = ([size() for _ in range(axes)] for _ in range(5))
        image = [n + (k - 1) * d for n, k, d in zip(image, kernel, dilation, strict=True)]
        x, w = (size(), channels * groups, *image), (size() * groups, channels, *kernel)
        window = [p - 1 for p in pad], stride, dilation, groups
        dtype = choose(["float32", "float32", "float64", "float16", "bfloat16"])
        yield list_engines, (x, w, window, dtype, choose(["NCHW", "NHWC"])), {}


def main(kind, seed="0", count="100"):
    calls = {"arguments": each_argument_replaced, "geometry": extreme_convolutions}[kind]
    outcomes = {"returned": 0, "raised": 0}
    for function, arguments, options in calls(int(seed), int(count)):
        # The last line printed names the call that crashed.
        print(function.__name__, repr((arguments, options))[:300], file=sys.stderr, flush=True)
        try:
            function(*arguments, **options)
            outcomes["returned"] += 1
        except EXPECTED as error:
            assert "emulator fault" not in str(error)
            outcomes["raised"] += 1
    gc.collect()
    print(*outcomes.values())


if __name__ == "__main__":
    main(*sys.argv[1:])
