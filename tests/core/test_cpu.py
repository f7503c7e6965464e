import os
import subprocess
import sys

import numpy as np
import pytest

import caffelite
from caffelite import system
from caffelite._kernels import runtime
from caffelite.core import context, cpu
from caffelite.errors import UsageError


@pytest.fixture(autouse=True)
def eight_cpus(monkeypatch):
    monkeypatch.setattr(system, "allowed_cpus", lambda: set(range(8)))


V1 = "5:memory:/elsewhere\n4:cpu,cpuacct:/docker/abc"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("", {}, 8),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "300000 100000"}, 3),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/", {"cpu.max": "nonsense"}, 8),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("0::/a", {"other/cpu.max": "200000 100000"}, 8),
        (V1, {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_cgroup_quota_limits_the_cpus(tmp_path, membership, files, expected):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu.usable_cpus(tmp_path) == expected


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({}, 5),
        ({"OMP_NUM_THREADS": "3"}, 3),
        ({"OMP_NUM_THREADS": "6,2"}, 6),
        ({"OMP_NUM_THREADS": "many"}, 5),
        ({"OMP_NUM_THREADS": "0"}, 5),
        ({"OMP_NUM_THREADS": "9999"}, runtime.MAX_THREADS),
        ({"OMP_NUM_THREADS": "3", "CAFFELITE_NUM_THREADS": " 12 "}, 12),
        ({"OMP_NUM_THREADS": "3", "CAFFELITE_NUM_THREADS": ""}, 3),
    ],
)
def test_the_default_thread_count(monkeypatch, environ, expected):
    monkeypatch.setattr(cpu, "usable_cpus", lambda: 5)
    assert cpu.default_num_threads(environ) == expected


@pytest.mark.parametrize("value", ["0", "-2", "1.5", "all", "9999"])
def test_a_bad_thread_variable_is_named(value):
    with pytest.raises(UsageError, match=f'CAFFELITE_NUM_THREADS .* not "{value}"'):
        cpu.default_num_threads({"CAFFELITE_NUM_THREADS": value})


def test_an_untested_instruction_set_runs_only_on_request(monkeypatch):
    monkeypatch.setattr(runtime, "supported_isas", lambda: ["baseline", "avx2", "untested"])
    assert cpu.default_isa({}) == "avx2"
    assert cpu.default_isa({"CAFFELITE_ISA": "Untested"}) == "untested"


def test_an_instruction_set_that_cannot_run_is_named_with_its_variable():
    with pytest.raises(UsageError, match=r'CAFFELITE_ISA is "mmx", but .* baseline'):
        cpu.default_isa({"CAFFELITE_ISA": "mmx"})


def test_setting_the_thread_count_makes_layers_bind_again():
    before, mode = caffelite.get_num_threads(), context.mode
    try:
        caffelite.set_num_threads(np.int64(before + 1))
        assert (caffelite.get_num_threads(), context.mode != mode) == (before + 1, True)
        with pytest.raises(UsageError, match="integer"):
            caffelite.set_num_threads(2.5)
    finally:
        caffelite.set_num_threads(before)


def test_making_a_blob_applies_the_environment():
    script = (
        "from caffelite import Blob; from caffelite._kernels import runtime;"
        "print(runtime.num_threads(), runtime.isa())"
    )
    environ = {**os.environ, "CAFFELITE_NUM_THREADS": "7", "CAFFELITE_ISA": "baseline"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environ, text=True)
    assert output.split() == ["7", "baseline"]
