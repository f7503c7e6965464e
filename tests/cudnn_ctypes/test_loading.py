"""Finding the libraries. These tests need none of NVIDIA's, and do not mind if they are there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import cudnn_ctypes

ROOT = Path(cudnn_ctypes.__file__).parents[1]
NOTHING_INSTALLED = """
from cudnn_ctypes._native import loader
loader._candidates = lambda name: [f"/nowhere/{name}"]
"""


def python(script, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.posix("/proc")
def test_importing_loads_no_nvidia_library_and_nothing_but_numpy():
    script = """
import sys, numpy
before = set(sys.modules)
import cudnn_ctypes, cudnn_ctypes.__main__
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
print(open("/proc/self/maps").read())
"""
    packages, _, mappings = python(script).stdout.partition("\n")
    assert set(packages.split()) - {"numpy"} == {"cudnn_ctypes"}
    assert "libc" in mappings
    assert not any(name in mappings for name in ("libcud", "libcublas", "libnvrtc"))


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ("version()", 'pip install "caffelite[cuda]"'),
        ("TensorDescriptor((1, 2))", 'pip install "caffelite[cuda]"'),
        ("compile_cubin('', (9, 0))", 'pip install "caffelite[cuda]"'),
        ("Stream()", "comes with NVIDIA's GPU driver"),
    ],
)
def test_a_missing_library_says_what_to_install(call, advice):
    error = python(f"{NOTHING_INSTALLED}import cudnn_ctypes; cudnn_ctypes.{call}").stderr
    assert "UnavailableError" in error.splitlines()[-1]
    assert advice in error.splitlines()[-1]


def test_doctor_lists_everything_that_is_missing():
    result = python(
        f"{NOTHING_INSTALLED}from cudnn_ctypes.__main__ import *; exit(main(['doctor']))"
    )
    assert (result.returncode, result.stderr) == (1, "")
    titles = [line.split()[:2] for line in result.stdout.splitlines()]
    assert titles == [["FIX", title] for title in ("cuDNN", "cuBLAS", "NVRTC", "driver")]


def fake_cudnn(folder, version, parts=("", "_graph", "_ops", "_cnn")):
    folder.mkdir(parents=True)
    source = f"unsigned long cudnnGetVersion(void) {{ return {version}; }}" if version else "int x;"
    for name in (f"libcudnn{part}.so.9" for part in parts):
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", folder / name, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
    return folder


def version_found(search_path, before="", **variables):
    script = f"import sys, ctypes, cudnn_ctypes as c\n{before}\nsys.path[:] = {search_path}"
    result = python(script + "\nprint(c.version())", **variables)
    return (result.stdout + result.stderr).splitlines()[-1]


@pytest.mark.posix("ELF libraries")
def test_a_loaded_copy_comes_first_then_wheels_then_conda(tmp_path):
    fake_cudnn(tmp_path / "site/nvidia/cudnn/lib", 1)
    conda = {"CONDA_PREFIX": fake_cudnn(tmp_path / "conda/lib", 2).parent}
    site, load = [str(tmp_path / "site")], f"ctypes.CDLL('{tmp_path}/conda/lib/libcudnn.so.9')"
    assert version_found(site, **conda) == "1"
    assert version_found([], **conda) == "2"
    assert version_found(site, before=load) == "2"


@pytest.mark.posix("ELF libraries")
def test_a_missing_part_is_an_error_before_cudnn_can_abort_over_it(tmp_path):
    fake_cudnn(tmp_path / "nvidia/cudnn/lib", 1, parts=("", "_graph"))
    assert "libcudnn.so.9 needs libcudnn_ops.so.9 beside it" in version_found([str(tmp_path)])


@pytest.mark.posix("ELF libraries")
def test_a_missing_function_is_named(tmp_path):
    fake_cudnn(tmp_path / "nvidia/cudnn/lib", None)
    assert "too old: it has no cudnnGetVersion" in version_found([str(tmp_path)])


def test_every_public_name_has_a_docstring_and_is_in_the_docs():
    page = (Path(__file__).parents[2] / "docs/cudnn_ctypes.md").read_text("utf-8")
    for name in cudnn_ctypes.__all__:
        assert getattr(cudnn_ctypes, name).__doc__, name
        assert f"`{name}" in page, name
