"""GPU mode where there is no GPU."""

import os
import subprocess
import sys

import pytest

import caffelite
from caffelite.errors import UsageError
from caffelite.gpu.options import GpuOptions

TRAINING = """
import sys
import caffelite
from tests.solvers.helpers import make_solver

for mode in sys.argv[1:]:
    caffelite.set_device(0)
    getattr(caffelite, mode)()
    make_solver().step(2)
print("trained", "with" if "cudnn_ctypes" in sys.modules else "without", "cudnn_ctypes")
"""


def train(*modes, required="0"):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "CAFFELITE_REQUIRE_GPU": required}
    environment["PYTHONPATH"] = os.path.dirname(caffelite.__path__[0])
    environment["GLOG_minloglevel"] = "1"
    command = [sys.executable, "-c", TRAINING, *modes]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_cpu_mode_never_imports_the_cuda_bindings():
    result = train("set_mode_cpu")
    assert (result.stdout, result.stderr) == ("trained without cudnn_ctypes\n", "")


def test_gpu_mode_warns_once_and_runs_on_the_cpu():
    result = train("set_mode_gpu", "set_mode_gpu")
    assert result.stdout.startswith("trained")
    assert result.stderr.count("Running on the CPU, because no GPU is usable: ") == 1


def test_a_required_gpu_is_an_error():
    result = train("set_mode_gpu", required="1")
    assert "DeviceError: CAFFELITE_REQUIRE_GPU=1, but no GPU is usable: " in result.stderr
    assert not result.stdout


def test_options_come_from_the_environment():
    assert GpuOptions.from_environment({}) == GpuOptions(False, True, "graph", 2**30)
    given = {"CAFFELITE_TF32": "1", "CAFFELITE_DETERMINISTIC": "0", "CAFFELITE_CUDNN": "streams"}
    assert GpuOptions.from_environment(given) == GpuOptions(True, False, "streams", 2**30)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: caffelite.set_device(-1), "negative: -1"),
        (lambda: caffelite.set_gpu_options(cudnn="fast"), "graph, legacy, streams, not 'fast'"),
        (lambda: caffelite.set_gpu_options(tf32="no"), "True or False, not 'no'"),
        (lambda: GpuOptions.from_environment({"CAFFELITE_TF32": "on"}), "0 or 1, not 'on'"),
    ],
)
def test_bad_choices_are_refused(call, message):
    with pytest.raises(UsageError, match=message):
        call()
