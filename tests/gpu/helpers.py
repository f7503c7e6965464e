"""Runs the same work in GPU mode and on the CPU's general kernels."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite.core.kernel import Site, bind_backward, bind_forward
from tests.conftest import unoptimized

ROOT = Path(caffelite.__file__).parents[1]

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@contextlib.contextmanager
def on_cpu():
    caffelite.set_mode_cpu()
    try:
        with unoptimized():
            yield
    finally:
        caffelite.set_mode_gpu()


def is_on_device(kernel):
    return kernel.startswith(("gpu ", "cudnn", "cublas")) or kernel in ("copy", "shared")


def assert_same(actual, expected, roundings=100):
    """Lists of arrays. The two sides add in different orders, so errors scale with the largest."""
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        tolerance = roundings * np.finfo(ours.dtype).eps * largest
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=f"array {index}")


def both_passes(layer, bottom, top):
    """All that forward and backward leave behind. Diffs start at 3, which shows who adds."""
    rng = np.random.default_rng(2)
    for blob in (*bottom, *layer.blobs):
        blob.diff[...] = 3
    layer.forward(bottom, top)
    results = [blob.data.copy() for blob in (*top, *layer.blobs)]
    for blob in top:
        blob.diff[...] = rng.normal(size=blob.shape)
    layer.backward(top, [layer.allows_force_backward(i) for i in range(len(bottom))], bottom)
    return results + [blob.diff.copy() for blob in (*bottom, *layer.blobs)]


def assert_agrees_with_cpu(case, dtype, **options):
    ours = both_passes(*case.build(dtype, **options))
    with on_cpu():
        assert_same(ours, both_passes(*case.build(dtype, **options)))


def kernels_of(layer, bottom, top):
    """The names of the forward kernel and, if the layer has a gradient, of the backward one."""
    wanted = [layer.allows_force_backward(index) for index in range(len(bottom))]
    steps = [bind_forward(Site(layer, bottom, top))]
    if any(wanted):
        steps.append(bind_backward(Site(layer, bottom, top), wanted))
    return [step.kernel for step in steps]


def run_python(environment, *arguments, **variables):
    path = f"{ROOT}:{environment.get('PYTHONPATH', '')}"
    environment = environment | {"PYTHONPATH": path, "GLOG_minloglevel": "0", **variables}
    command = [sys.executable, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout + result.stderr
