"""Every layer that claims to be pure keeps the promises that the compiler relies on."""

import numpy as np
import pytest

from caffelite import Blob, layer_type_list
from caffelite.compile.lowering import twin_of
from caffelite.core.footprint import POINT
from caffelite.core.kernel import Site, bind_forward
from caffelite.core.storage import HOST
from caffelite.errors import CaffeliteError
from tests.closeness import assert_close
from tests.conftest import unoptimized
from tests.fuzz.samples import SAMPLES
from tests.layer_types.cases.case import blob_of


def is_pure(case):
    layer = case.build(np.float32)[0]
    return layer.is_pure and not layer.shapes_depend_on_values


ALL = [case for cases in SAMPLES.values() for case in cases if case.bottoms]
pure_cases = pytest.mark.parametrize("case", list(filter(is_pure, ALL)), ids=str)


def built(case):
    layer, bottom, top = case.build(np.float32)
    layer.needs_backward = False
    return layer, bottom, top


def run(layer, bottom, tops):
    top = [Blob() for _ in range(tops)]
    layer.shape_tops(bottom, top)
    bind_forward(Site(layer, bottom, top))()
    return [blob.read().copy() for blob in top]


def test_the_samples_reach_nearly_every_type():
    assert len({case.type for case in ALL}) > 0.8 * len(layer_type_list())


@pure_cases
def test_a_pass_draws_nothing_changes_nothing_and_fills_its_tops(case):
    layer, bottom, top = built(case)
    sources = [blob.read().copy() for blob in (*bottom, *layer.blobs)]
    position = layer.random_stream.position
    first = run(layer, bottom, len(top))
    for blob in top if not layer.shares_bottom_data else ():
        blob.overwrite().fill(np.nan)
    layer.forward(bottom, top)
    np.testing.assert_equal([blob.read() for blob in top], first)
    np.testing.assert_equal([blob.read() for blob in (*bottom, *layer.blobs)], sources)
    assert layer.random_stream.position == position and not layer.snapshot_state()


@pure_cases
@pytest.mark.parametrize("optimize", [True, False])
def test_a_step_lists_every_blob_that_it_reads_and_writes(case, optimize):
    layer, bottom, top = built(case)
    if optimize:
        step = bind_forward(Site(layer, bottom, top))
    else:
        with unoptimized():
            step = bind_forward(Site(layer, bottom, top))
    step()
    expected = [blob.read().copy() for blob in top]
    read, written = ({storage for storage, _ in used} for used in (step.reads, step.writes))
    assert layer.shares_bottom_data or written >= {blob.data_storage for blob in top}
    for index, blob in enumerate(bottom):
        if blob.data_storage in read:
            assert layer.reads_values_of(index)
        elif not layer.shares_bottom_data:
            blob.data_storage.hide(lambda _: pytest.fail("it reads a bottom that it does not list"))
    step()
    np.testing.assert_equal([blob.read() for blob in top], expected)
    assert all(blob.data_storage.holds(HOST) for blob in top)


@pure_cases
def test_a_copy_at_another_size_does_not_disturb_the_layer(case):
    layer, bottom, top = built(case)
    expected = run(layer, bottom, len(top))
    step = bind_forward(Site(layer, bottom, top))
    for axis in (0, -1):
        doubled = [np.repeat(np.atleast_1d(blob.read()), 2, axis) for blob in bottom]
        try:
            run(twin_of(layer, layer.blobs), list(map(blob_of, doubled)), len(top))
        except CaffeliteError:
            continue
    step()
    np.testing.assert_equal([blob.read() for blob in top], expected)


@pure_cases
def test_an_axis_with_a_point_footprint_can_be_cut(case):
    layer, bottom, top = built(case)
    whole, shapes = run(layer, bottom, len(top)), [blob.shape for blob in (*bottom, *top)]
    for axis in (0, 2, 3) if {len(shape) for shape in shapes} == {4} else (0,):
        sizes = {shape[axis : axis + 1] for shape in shapes}
        if len(sizes) > 1 or sizes & {(), (0,), (1,)} or layer.footprint(bottom, axis) != POINT:
            continue
        tail = (slice(None),) * axis + (slice(1, None),)
        cut = [blob_of(blob.read()[tail]) for blob in bottom]
        for part, values in zip(
            run(twin_of(layer, layer.blobs), cut, len(top)), whole, strict=True
        ):
            assert_close(part, values[tail], floor=1e-6)
