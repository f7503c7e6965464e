"""What only a whole process can show: surviving, exiting, forking, and the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from cudnn_ctypes.__main__ import main

ROOT = Path(__file__).parents[2]
SETUP = """
import os, threading
from cudnn_ctypes import *
from tests.cudnn.cases import *
"""
ALEXNET = "engines --input 64,96,27,27 --filter 256,48,5,5 --pad 2 --groups 2"


def python(environment, *arguments):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=200
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return result


@pytest.mark.parametrize("kind", ["arguments", "geometry"])
def test_hostile_calls_raise_and_never_abort(gpu_environment, kind):
    result = python(gpu_environment, "-m", "tests.cudnn.hostile", kind)
    returned, raised = map(int, result.stdout.split())
    assert min(returned, raised) > 20


def test_exit_with_live_objects_and_work_in_flight_is_silent(gpu_environment):
    script = """
runs = [Run(Handle(), CASES["uneven"], **options) for options in VARIANTS.values()]
calls = [call for run in runs for call in run.bind()]
calls += [calls, BlasHandle(), pinned_empty(4), Event()]
calls[0]()
"""
    assert python(gpu_environment, "-c", SETUP + script).stderr == ""


def test_a_forked_child_is_refused_and_frees_nothing(gpu_environment):
    script = """
run = Run(Handle(), CASES["caffe"])
calls = run.bind()
if os.fork() == 0:
    for attempt in (calls[0], Stream, run.x.to_numpy):
        try:
            attempt()
        except UnavailableError as error:
            print(error, flush=True)
    run.stream.close()
    os._exit(0)
assert os.wait()[1] == 0
run.check(calls)
"""
    assert python(gpu_environment, "-c", SETUP + script).stdout.count('"spawn"') == 3


def test_threads_with_a_handle_each(gpu_environment):
    script = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(3) as pool:
    work = lambda options: Run(Handle(), CASES["uneven"], **options).check()
    print(len(list(pool.map(work, [*VARIANTS.values()] * 3))))
"""
    assert python(gpu_environment, "-c", SETUP + script).stdout == "9\n"


def test_the_example_runs(gpu_environment):
    output = python(gpu_environment, "examples/cudnn_descriptors.py").stdout
    assert "backward_filter" in output
    assert "matches numpy" in output


def test_the_example_runs_without_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    output = python(None, "examples/cudnn_descriptors.py").stdout
    assert "backward_filter" in output
    assert "Nothing is run" in output


def test_the_examples_in_the_docs_run(gpu_environment):
    blocks = (ROOT / "docs/cudnn_ctypes.md").read_text().split("```python")[1:]
    assert blocks
    code = [block.partition("\n")[2].partition("```")[0] for block in blocks]
    python(gpu_environment, "-c", "\n".join(code))


def test_doctor_passes_on_a_device(gpu, capsys):
    assert main(["doctor"]) == 0
    output = capsys.readouterr().out
    assert gpu.name in output
    assert "ok   self-test" in output


def test_properties_are_json(gpu, capsys):
    assert main(["properties"]) == 0
    assert json.loads(capsys.readouterr().out)["warpSize"] == 32


def test_engines_for_a_described_device(capsys):
    assert main(f"{ALEXNET} --device h100".split()) == 0
    output = capsys.readouterr().out
    assert "(64, 96, 27, 27) * (256, 48, 5, 5) -> (64, 256, 27, 27)" in output
    assert output.count("chosen") == 3
    assert "rejected: TF32" in output
    assert " ms " not in output


def test_engines_on_a_device_have_times(gpu, capsys):
    assert main(["engines", "--input", "2,4,9", "--filter", "4,4,3", "--dtype", "float64"]) == 0
    assert capsys.readouterr().out.count(" ms ") == 3


def test_a_bad_command_is_one_line(capsys):
    assert main(f"{ALEXNET} --groups 3".split()) == 1
    assert capsys.readouterr().err == (
        "error: input (64, 96, 27, 27) has 96 channels, "
        "but filters (256, 48, 5, 5) with groups=3 need 144\n"
    )
