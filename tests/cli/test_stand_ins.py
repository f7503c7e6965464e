"""The manual's recipe for shell scripts that call build/tools/caffe."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.solvers.helpers import write_database, write_solver

PAGE = Path(__file__).parents[2] / "docs" / "command-line.md"
SCRIPT = """
./build/tools/compute_image_mean.bin db "the mean.binaryproto"
./build/tools/caffe train --solver=solver.prototxt
./build/tools/convert_imageset
"""


@pytest.mark.posix("sh")
def test_an_unedited_script_runs(in_tmp_path):
    (recipe,) = re.findall(r'```sh title="stand-ins"\n(.*?)```', PAGE.read_text(), re.S)
    write_database()
    write_solver("max_iter: 2")
    Path("build/tools").mkdir(parents=True)
    Path("build/tools/convert_imageset").write_text("#!/bin/sh\ntouch real-tool-ran\n")
    Path("build/tools/convert_imageset").chmod(0o755)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

    subprocess.run(["sh", "-ec", recipe + SCRIPT], env=os.environ | {"PATH": path}, check=True)

    assert {"the mean.binaryproto", "m_iter_2.caffemodel", "real-tool-ran"} <= set(os.listdir())
