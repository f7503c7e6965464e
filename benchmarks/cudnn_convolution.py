"""Times the three passes of cudnn_ctypes.Convolution beside PyTorch, on one GPU.

Both run NCHW float32 at the same precision, in alternating rounds, and their results are compared
first. A time is the wall clock per call over a burst of calls, so it includes Python's share.
Ratios are PyTorch's time over ours: above 1, cudnn_ctypes is faster.

    python benchmarks/cudnn_convolution.py [--batch 64] [--allow-tf32] [--benchmark]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import cudnn_ctypes as cudnn

# name: input channels, image size, filters, kernel, stride, pad, groups
LAYERS = {
    "alexnet conv2": (96, 27, 256, 5, 1, 2, 2),
    "alexnet conv4": (384, 13, 384, 3, 1, 1, 2),
    "alexnet conv5": (384, 13, 256, 3, 1, 1, 2),
    "resnet50 conv1": (3, 224, 64, 7, 2, 3, 1),
    "resnet50 res2 3x3": (64, 56, 64, 3, 1, 1, 1),
    "resnet50 res2 1x1": (64, 56, 256, 1, 1, 0, 1),
    "resnet50 res3 1x1/2": (256, 56, 512, 1, 2, 0, 1),
    "resnet50 res3 3x3": (128, 28, 128, 3, 1, 1, 1),
    "resnet50 res4 3x3": (256, 14, 256, 3, 1, 1, 1),
    "resnet50 res4 1x1": (1024, 14, 256, 1, 1, 0, 1),
    "resnet50 res5 3x3": (512, 7, 512, 3, 1, 1, 1),
    "resnet50 res5 1x1": (512, 7, 2048, 1, 1, 0, 1),
}
VARIANTS = {
    "graph": {},
    "legacy": {"api": "legacy"},
    "streams": {"api": "legacy", "grouping": "streams"},
}
PASSES = ("forward", "backward data", "backward filter")
ROUNDS, CALLS_PER_ROUND = 7, 20


def torch_passes(host: list[np.ndarray], stride: int, pad: int, groups: int) -> list[Callable]:
    x, w, dy = (torch.from_numpy(array).cuda() for array in host)
    settings = None, [stride] * 2, [pad] * 2, [1, 1], False, [0, 0], groups
    backward = partial(torch.ops.aten.convolution_backward, dy, x, w, *settings)
    return [
        partial(torch.convolution, x, w, *settings),
        lambda: backward([True, False, False])[0],
        lambda: backward([False, True, False])[1],
    ]


def our_passes(convolution: cudnn.Convolution, host: list[np.ndarray]) -> list[tuple]:
    """For each pass, the bound call and the array that it writes."""
    x, w, dy = map(cudnn.DeviceArray.from_numpy, host)
    dx, dw, y = (cudnn.DeviceArray(array.shape) for array in host)
    return [
        (convolution.bind_forward(x, w, y), y),
        (convolution.bind_backward_data(dy, w, dx), dx),
        (convolution.bind_backward_filter(dy, x, dw), dw),
    ]


def median_seconds(device: cudnn.Device, calls: list[Callable]) -> list[float]:
    rounds = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, times in zip(calls, rounds, strict=True):
            device.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS_PER_ROUND):
                call()
            device.synchronize()
            times.append((time.perf_counter() - start) / CALLS_PER_ROUND)
    return [statistics.median(times) for times in rounds]


def compare(handle: cudnn.Handle, name: str, batch: int, **options: bool) -> list[list[float]]:
    """Print a layer's three rows, and return their ratios."""
    channels, size, filters, kernel, stride, pad, groups = LAYERS[name]
    shapes = (batch, channels, size, size), (filters, channels // groups, kernel, kernel)
    make = partial(cudnn.Convolution, handle, *shapes, stride=stride, pad=pad, groups=groups)
    random = np.random.default_rng(0)
    host = [random.standard_normal(shape, np.float32) for shape in (*shapes, make().output_shape)]
    theirs = torch_passes(host, stride, pad, groups)
    ours = [our_passes(make(**variant, **options), host) for variant in VARIANTS.values()]
    rows = []
    for title, peer, *bound in zip(PASSES, theirs, *ours, strict=True):
        expected = peer().cpu().numpy()
        tolerance = (1e-2 if options["allow_tf32"] else 1e-4) * np.abs(expected).max()
        for call, result in bound:
            call()
            np.testing.assert_allclose(result.to_numpy(), expected, rtol=0, atol=tolerance)
        peer_time, *times = median_seconds(handle.device, [peer, *(call for call, _ in bound)])
        rows.append([peer_time / seconds for seconds in times])
        print_row(name, title, f"{1e3 * peer_time:.3f}", *(f"{ratio:.2f}" for ratio in rows[-1]))
    return rows


def print_row(layer: str, title: str, *figures: str) -> None:
    print(f"{layer:<22}{title:<17}" + "".join(f"{figure:>10}" for figure in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--allow-tf32", action="store_true", help="on both sides")
    parser.add_argument("--benchmark", action="store_true", help="both sides time their plans")
    options = vars(parser.parse_args())
    if not torch.cuda.is_available():
        parser.error("this needs a GPU, and a build of PyTorch that can use it")
    torch.backends.cudnn.allow_tf32 = options["allow_tf32"]
    torch.backends.cudnn.benchmark = options["benchmark"]
    handle = cudnn.Handle()
    print(f"{handle.device.name}, cuDNN {cudnn.version()}, PyTorch {torch.__version__}, {options}")
    print_row("layer", "pass", "torch ms", *VARIANTS)
    rows = [row for name in LAYERS for row in compare(handle, name, **options)]
    means = (statistics.geometric_mean(column) for column in zip(*rows, strict=True))
    print_row("geometric mean", "", "", *(f"{mean:.2f}" for mean in means))


if __name__ == "__main__":
    main()
