"""Real heuristics and real execution plans, for the described H100."""

import re

import pytest

from cudnn_ctypes import engines
from tests.cudnn.cases import CASES, REAL_SIZES, Case

ALEXNET_CONV2 = REAL_SIZES["alexnet-conv2"]
NETS = REAL_SIZES | {
    "alexnet-conv5": Case((64, 384, 13, 13), (256, 192, 3, 3), pad=1, groups=2),
    "resnet-conv1": Case((32, 3, 224, 224), (64, 3, 7, 7), pad=3, stride=2),
    "resnet-res5": Case((32, 1024, 14, 14), (2048, 1024, 1, 1), stride=2),
    "mobilenet-depthwise": Case((32, 512, 14, 14), (512, 1, 3, 3), pad=1, groups=512),
}


def tables(case, dtype="float32", layout="NCHW", **options):
    result = engines(*case.descriptors(dtype, layout), **options)
    assert list(result) == ["forward", "backward_data", "backward_filter"]
    return result


def accepted(table):
    rows = [row for row in table if row.rejected is None]
    assert rows
    return rows


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", (CASES | NETS).values(), ids=CASES | NETS)
def test_every_pass_has_a_plan_and_none_is_tf32(case, dtype):
    for table in tables(case, dtype).values():
        for row in accepted(table):
            assert row.workspace_bytes >= 0
            assert row.milliseconds is None
            assert "down_convert_inputs" not in row.notes
            assert dtype == "float64" or "tensor_core" not in row.notes


def test_tf32_is_what_cudnn_would_pick_if_allowed():
    for table in tables(ALEXNET_CONV2, allow_tf32=True).values():
        assert "tensor_core" in accepted(table)[0].notes
    for table in tables(ALEXNET_CONV2).values():
        assert table[0].rejected == "TF32"


def test_deterministic_and_the_workspace_limit_reject_with_their_reasons():
    table = tables(ALEXNET_CONV2, allow_tf32=True, deterministic=True, workspace_limit=2**20)
    rows = table["backward_filter"]
    assert {"not deterministic", "workspace over the limit"} <= {row.rejected for row in rows}
    for row in accepted(rows):
        assert row.workspace_bytes <= 2**20
        assert "nondeterministic" not in row.notes


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_half_precision_uses_tensor_cores(dtype, layout):
    for table in tables(NETS["resnet-res5"], dtype, layout).values():
        assert "tensor_core" in accepted(table)[0].notes


def test_channels_last_needs_no_workspace_for_transposing():
    def workspace(layout):
        return accepted(tables(NETS["resnet-res5"], "float16", layout)["forward"])[
            0
        ].workspace_bytes

    assert workspace("NHWC") < 2**20 < workspace("NCHW")


@pytest.mark.parametrize("name", ["stride", "dilation"])
def test_steps_that_would_make_cudnn_divide_by_zero_are_refused(name):
    case = Case((1, 1, 1, 1), (1, 1, 1, 1), **{name: (1, 2**30)})
    with pytest.raises(ValueError, match=f"product of {name} .* from 1 to 1048576"):
        tables(case, "bfloat16")


def test_an_engines_settings_are_rows_with_names_of_their_own():
    names = [row.name for row in tables(ALEXNET_CONV2)["forward"]]
    assert all(re.fullmatch(r"eng\d+(_k\d+=-?\d+)*", name) for name in names)
    assert len(names) == len(set(names)) > len({name.partition("_")[0] for name in names})


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"device must be one of 't4', .*'b200', .* not 'k40'"):
        tables(ALEXNET_CONV2, device="k40")


def test_on_a_device_the_engines_are_timed(gpu):
    for table in tables(CASES["uneven"], device=gpu).values():
        assert accepted(table)[0].milliseconds > 0
