"""tools/test-gpu.sh gets few chances on a GPU, so its steps are rehearsed with a false Python."""

import os
import re
import subprocess

import pytest

from tests.cudnn.test_process import ROOT

# They check sources against headers, the emulator, and this script.
NEED_NO_GPU = {"test_headers.py", "test_planted_faults.py", "test_gpu_script.py"}


@pytest.fixture
def rehearse(tmp_path):
    """Runs a make target with a Python that fails if its arguments match a pattern."""

    def run(target, failing="nothing"):
        python, logs = tmp_path / "python", tmp_path / "my logs"
        python.write_text(f'#!/bin/sh\necho "ran $*"\ncase "$*" in {failing}) exit 1;; esac\n')
        python.chmod(0o755)
        command = ["make", target, f"PYTHON={python}"]
        environment = os.environ | {"GPU_LOG_DIR": str(logs)}
        result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True)
        return result.returncode, (logs / "test-gpu.log").read_text()

    return run


def steps_in(log):
    return re.findall(r"^== ([\w-]+),", log, re.M)


def test_the_two_parts_run_every_test_file(rehearse, tmp_path):
    status, log = rehearse("test-gpu")
    assert status == 0
    named = set(re.findall(r" tests/cudnn/(\w+\.py)", log))
    assert named == {path.name for path in ROOT.glob("tests/cudnn/test_*.py")} - NEED_NO_GPU
    assert "--real-gpu tests/gpu " in log
    assert "properties" in (tmp_path / "my logs/properties.json").read_text()


def test_a_failed_step_is_named_and_the_rest_still_run(rehearse):
    status, log = rehearse("test-gpu-cudnn", failing="*test_planner*")
    assert status != 0
    assert "FAILED: convolution." in log
    assert (steps_in(log)[1], steps_in(log)[-1]) == ("real-sizes", "process")


@pytest.mark.parametrize(
    ("failing", "steps"), [("*doctor", ["doctor"]), ("setup.py*", ["doctor", "build"])]
)
def test_nothing_runs_after_a_step_that_the_rest_need(rehearse, failing, steps):
    status, log = rehearse("test-gpu-nets", failing)
    assert (status != 0, steps_in(log)) == (True, steps)
