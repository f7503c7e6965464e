"""The described devices, descriptions in files, and the command that compares them."""

import json
import os
import subprocess
import sys

import pytest

from cudnn_ctypes import engines, hidden_engines
from cudnn_ctypes.__main__ import main
from cudnn_ctypes._dnn.described_devices import DESCRIBED_DEVICES
from tests.cudnn.cases import CASES, REAL_SIZES, Case
from tests.cudnn.test_process import ALEXNET, ROOT, python

L4 = DESCRIBED_DEVICES["l4"]
# For a child process that has neither a GPU nor the stand-in for cuBLASLt.
BARE = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONUNBUFFERED": ""}


def tables(device, case=CASES["uneven"], dtype="float32"):
    return engines(*case.descriptors(dtype), device=device)


@pytest.mark.parametrize("device", ["t4", "a100", "l4", "h100", "b200"])
def test_each_device_has_exact_plans_and_tf32_from_ampere_on(device):
    for rows in tables(device, REAL_SIZES["alexnet-conv2"]).values():
        assert any(row.rejected is None for row in rows)
        assert any(row.rejected == "TF32" for row in rows) == (device != "t4")


def test_no_device_gets_a_large_tile_winograd_in_exact_float32(emulator):
    """The one for weights has no note. It is known by its workspace, which is about the same.

    Which devices are offered one depends on cuDNN's version.
    """
    surveys = (tables(device, REAL_SIZES["cifar-conv2"]) for device in DESCRIBED_DEVICES)
    rows = [row for survey in surveys for table in survey.values() for row in table]
    winograds = [row for row in rows if "winograd" in row.notes or row.name.startswith("eng17")]
    assert {row.direction for row in winograds} == {"forward", "backward_data", "backward_filter"}
    assert {row.rejected for row in winograds} == {"large-tile Winograd"}
    assert {row.workspace_bytes >> 20 for row in winograds} == {19}


def test_what_properties_prints_describes_the_device(gpu, capsys, tmp_path):
    assert main(["properties"]) == 0
    (tmp_path / "gpu.json").write_text(capsys.readouterr().out)
    described, real = tables(tmp_path / "gpu.json"), tables(gpu)
    for direction, rows in described.items():
        assert {row.name for row in rows} & {
            row.name for row in real[direction] if not row.rejected
        }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_or_a_dict_plans_like_the_name(tmp_path, encoding):
    path = tmp_path / "My L4.json"
    path.write_text(json.dumps(L4 | {"newer": 1}, indent=2), encoding, newline="\r\n")
    assert tables(path) == tables(str(path)) == tables(L4) == tables("L4") != tables("h100")


def test_a_description_from_an_older_cudnn_will_do():
    assert tables({key: L4[key] for key in L4 if key != "memoryBusWidth"})["forward"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not JSON: Expecting value: line 1"),
        ("[" * 5000, "is not JSON"),
        ("[1]", "holds a list, not an object"),
        (" " * 2**17, "has over 65536 bytes"),
        ('{"deviceVer": 900}', "lacks warpSize, maxGridSize"),
        (json.dumps(L4 | {"multiProcessorCount": 0}), "multiProcessorCount must be from 1"),
        (json.dumps(L4 | {"deviceVer": "8.9"}), "deviceVer must be an integer, not '8.9'"),
        (json.dumps(L4 | {"deviceVer": 89}), "knows no GPU with deviceVer 89"),
        (json.dumps(L4 | {"maxGridSize": [1]}), "maxGridSize .* has 1 entries"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_description_names_its_file_and_fault(tmp_path, content, message):
    (tmp_path / "gpu.json").write_text(content)
    with pytest.raises(ValueError, match=rf"gpu\.json.*{message}"):
        tables(tmp_path / "gpu.json")


def test_devices_stand_side_by_side(capsys):
    assert main([*ALEXNET.split(), "--device", "t4,a100", "--device", "b200"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines.count(["engine", "t4", "a100", "b200"]) == 3
    case = REAL_SIZES["alexnet-conv2"]
    forward = (tables(device, case)["forward"] for device in ("t4", "a100", "b200"))
    assert ["chosen", *(next(r.name for r in rows if not r.rejected) for rows in forward)] in lines


def test_a_pass_with_no_engine_says_so(capsys):
    assert main([*ALEXNET.split(), "--device", "t4", "--dtype", "bfloat16"]) == 0
    assert capsys.readouterr().out.count("cuDNN offers no engine") == 3


def test_json_has_every_row_of_every_device(gpu, capsys):
    assert (
        main(["engines", "--input", "2,4,9", "--filter", "4,4,3", "--device=t4,0", "--json"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    described, real = report["devices"]
    assert (report["output"], described["device"], real["device"]) == ([2, 4, 7], "t4", gpu.name)
    assert any(row["milliseconds"] for row in real["engines"]["forward"])
    for direction, rows in tables("t4", Case((2, 4, 9), (4, 4, 3))).items():
        listed = [(row["name"], row["workspace_bytes"]) for row in described["engines"][direction]]
        assert listed == [(row.name, row.workspace_bytes) for row in rows]


@pytest.mark.parametrize("kernel", [1, 5])
def test_the_engines_said_to_be_hidden_are_those_that_the_stand_in_brings(emulator, kernel):
    shapes = f"--input 100,32,16,16 --filter 32,32,{kernel},{kernel} --pad {kernel // 2}"
    command = f"-m cudnn_ctypes engines {shapes} --device t4,h100 --json"
    case = Case((100, 32, 16, 16), (32, 32, kernel, kernel), kernel // 2)
    assert not any(hidden_engines().values())
    for bare in json.loads(python(BARE, *command.split()).stdout)["devices"]:
        missed = set()
        for direction, rows in tables(bare["device"], case).items():
            shown = {row["name"].partition("_")[0] for row in bare["engines"][direction]}
            offered = {row.name.partition("_")[0] for row in rows}
            hidden = set(bare["hidden_engines"][direction])
            assert offered - shown == offered & hidden
            missed |= offered - shown
        assert missed


def test_the_table_says_which_engines_it_cannot_show(emulator):
    output = python(BARE, "-m", "cudnn_ctypes", *ALEXNET.split()).stdout
    assert "Without a GPU, cuDNN cannot plan" in output
    assert output.endswith("backward_filter  eng17 eng18 eng62\n")


@pytest.mark.parametrize("arguments", [f"{ALEXNET} --device h100 --json", "doctor", "--help"])
def test_a_closed_pipe_ends_the_command_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "cudnn_ctypes", *arguments.split()]
    result = subprocess.run(
        command, stdout=writer, stderr=subprocess.PIPE, env=BARE, cwd=ROOT, timeout=100
    )
    os.close(writer)
    assert (result.stderr, result.returncode) == (b"", 141)
