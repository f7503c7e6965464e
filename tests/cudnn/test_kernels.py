import ctypes

import ml_dtypes
import numpy as np
import pytest

from cudnn_ctypes import CompileError, DeviceArray, Module, compile_cubin
from cudnn_ctypes._cuda import compiler

SOURCE = """
extern "C" __global__ void scale_add(long long count, real a, const real* x, real* y) {
    long long step = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step)
        y[i] += x ? a * x[i] : a;
}

extern "C" __global__ void row_sums(int width, const real* x, real* sums) {
    __shared__ real of_warp[4];
    real sum = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x) sum += x[blockIdx.x * width + i];
    for (int delta = 16; delta; delta /= 2) sum += __shfl_down_sync(~0u, sum, delta);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0) sums[blockIdx.x] = of_warp[0] + of_warp[1] + of_warp[2] + of_warp[3];
}

struct Line { int offset; double slope; };
extern "C" __global__ void coordinates(Line line, real* out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int row = (block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y;
    int i = row * blockDim.x + threadIdx.x;
    out[i] = line.offset + line.slope * i;
}
"""


class Line(ctypes.Structure):
    _fields_ = (("offset", ctypes.c_int), ("slope", ctypes.c_double))


@pytest.fixture
def module(gpu):
    return Module(SOURCE, gpu, defines={"real": "float"})


@pytest.mark.parametrize(("dtype", "real"), [(np.float32, "float"), (np.float64, "double")])
def test_a_bound_launch_runs_again_and_again(stream, dtype, real):
    kernel = Module(SOURCE, defines={"real": real}).kernel("scale_add")
    values = np.arange(1001, dtype=dtype)
    y = DeviceArray.from_numpy(np.ones_like(values))
    # The call alone keeps x and the module alive.
    launch = kernel.bind_launch(
        stream, 3, 64, np.int64(1001), dtype(2), DeviceArray.from_numpy(values), y
    )
    del kernel
    launch()
    launch()
    np.testing.assert_array_equal(y.to_numpy(stream), 1 + 4 * values)


def test_none_is_a_null_pointer(module, stream):
    y = DeviceArray.from_numpy(np.ones(5, np.float32))
    module.kernel("scale_add").launch(stream, 1, 32, np.int64(5), np.float32(2), None, y)
    assert y.to_numpy(stream).tolist() == [3] * 5


def test_a_0d_array_is_read_at_each_launch(module, stream):
    addend, y = np.zeros((), np.float32), DeviceArray.from_numpy(np.zeros(1, np.float32))
    launch = module.kernel("scale_add").bind_launch(stream, 1, 1, np.int64(1), addend, None, y)
    for addend[()] in (1, 20, 300):
        launch()
    assert y.to_numpy(stream) == 321


def test_shared_memory_barriers_and_shuffles(module, stream):
    x = np.random.default_rng(0).integers(100, size=(5, 333)).astype(np.float32)
    sums = DeviceArray(5)
    module.kernel("row_sums").launch(stream, 5, 128, np.int32(333), DeviceArray.from_numpy(x), sums)
    np.testing.assert_array_equal(sums.to_numpy(stream), x.sum(1))


@pytest.mark.parametrize("line", [Line(7, 0.5), np.array((7, 0.5), np.dtype(Line))[()]], ids=type)
def test_structs_by_value_on_a_three_dimensional_grid(module, stream, line):
    out = DeviceArray(720)
    module.kernel("coordinates").launch(stream, (2, 3, 4), (5, 3, 2), line, out)
    np.testing.assert_array_equal(out.to_numpy(stream), 7 + 0.5 * np.arange(720))


HALVES = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include "factor.h"
extern "C" __global__ void convert(const __half* x, __nv_bfloat16* y) {
    y[threadIdx.x] = __float2bfloat16(FACTOR * __half2float(x[threadIdx.x]));
}
"""


def test_kernels_include_cudas_headers_and_the_latest_of_their_own(stream, tmp_path):
    x = DeviceArray.from_numpy(np.arange(8, dtype=np.float16))
    y = DeviceArray(8, ml_dtypes.bfloat16)
    for factor in (2, 3):
        (tmp_path / "factor.h").write_text(f"#define FACTOR {factor}")
        Module(HALVES, include_paths=[tmp_path]).kernel("convert").launch(stream, 1, 8, x, y)
        assert y.to_numpy(stream).tolist() == [factor * n for n in range(8)]


@pytest.mark.parametrize(
    ("paths", "error", "message"),
    [
        ((), CompileError, 'open source file "factor.h"'),
        ("include", TypeError, "must be a list of folders, not 'include'"),
        (["absent"], ValueError, "'absent' is not a folder"),
    ],
)
def test_a_header_that_cannot_be_found_is_named(paths, error, message):
    with pytest.raises(error, match=message):
        compile_cubin(HALVES, (7, 5), include_paths=paths)


def test_without_cudas_headers_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(compiler, "cuda_include_folder", lambda: None)
    with pytest.raises(CompileError, match="pip install nvidia-cuda-runtime"):
        compile_cubin(HALVES, (9, 0))


GOOD = (np.int64(0), np.float32(2), None, None)


@pytest.mark.parametrize(
    ("grid", "block", "arguments", "error", "message"),
    [
        (
            1,
            1,
            GOOD[:3],
            ValueError,
            r"arguments of \[8, 4, 8, 8\] bytes, but was given \[8, 4, 8\]",
        ),
        (1, 1, (np.int32(0), *GOOD[1:]), ValueError, r"was given \[4, 4, 8, 8\]"),
        (1, 1, (0, *GOOD[1:]), TypeError, "argument 0 is a int"),
        (1, 1, (*GOOD[:3], np.zeros(3)), TypeError, "argument 3 is a ndarray"),
        (0, 1, GOOD, ValueError, "grid.x must be from 1"),
        ((1, 65536), 1, GOOD, ValueError, "grid.y must be from 1 to 65535"),
        (1, (64, 32), GOOD, ValueError, "threads in a block must be from 1 to 1024, not 2048"),
        ((1, 1, 1, 1), 1, GOOD, ValueError, "1 to 3 entries"),
    ],
)
def test_a_wrong_launch_is_refused(module, stream, grid, block, arguments, error, message):
    with pytest.raises(error, match=message):
        module.kernel("scale_add").bind_launch(stream, grid, block, *arguments)


def test_an_unknown_kernel_is_named(module):
    with pytest.raises(ValueError, match="no extern \"C\" kernel named 'absent'"):
        module.kernel("absent")


def test_closing_a_module_closes_its_launches(module, stream):
    launch = module.kernel("scale_add").bind_launch(stream, 1, 1, *GOOD)
    module.close()
    with pytest.raises(ValueError, match="because a Module that it uses was"):
        launch()


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """The sources that reach NVRTC, with an empty cache in tmp_path."""
    monkeypatch.setenv("CUDNN_CTYPES_CACHE_DIR", str(tmp_path))
    seen, compile_for_real = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *a: seen.append(a) or compile_for_real(*a))
    return seen


TINY = 'extern "C" __global__ void fill(real* x) { *x = 1; }'


def test_the_cache_is_keyed_by_source_macros_and_architecture(compilations):
    requests = [
        (TINY, (9, 0), "float"),
        (TINY, (7, 5), "float"),
        (TINY, (9, 0), "double"),
        (TINY.replace("1", "2"), (9, 0), "float"),
    ]
    cubins = [compile_cubin(s, gpu, defines={"real": real}) for s, gpu, real in requests * 2]
    assert len(compilations) == len(set(cubins)) == 4
    assert cubins[:4] == cubins[4:]
    assert all(cubin.startswith(b"\x7fELF") for cubin in cubins)


def test_a_damaged_cache_file_is_compiled_again(compilations, tmp_path):
    cubin = compile_cubin(TINY, (9, 0), defines={"real": "float"})
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert compile_cubin(TINY, (9, 0), defines={"real": "float"}) == cubin
    assert len(compilations) == 2


def test_an_unusable_cache_folder_only_warns(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CUDNN_CTYPES_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compile_cubin(TINY, (9, 0), defines={"real": "float"})
    assert "Kernels are not cached" in caplog.text


@pytest.mark.parametrize(
    ("capability", "message"),
    [((9, 0), r'tiny\.cu\(1\).*"real" is undefined'), ((2, 0), "gpu-arch")],
)
def test_a_compile_error_carries_the_log(compilations, capability, message):
    with pytest.raises(CompileError, match=message):
        compile_cubin(TINY, capability, name="tiny.cu")
