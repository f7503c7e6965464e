"""Weights are held once where they can be, and memory goes back after a large input."""

import mmap
import tracemalloc
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite.core import buffers
from caffelite.errors import FileError, LimitError
from caffelite.net import region, spare_memory, weights
from tests.conftest import unoptimized
from tests.net.plans import count_packings
from tests.net.prototxt import assert_same_values, conv, dense, inputs, make_net

FILLER = 'weight_filler { type: "gaussian" }'
POINTWISE = inputs("data", 1, 512, 2, 2) + conv("a", "data", 512, 1, FILLER)
POINTWISE += conv("b", "a", 512, 1, FILLER)
WEIGHT_BYTES = 2 * 512 * 512 * 4
DEEP = inputs("x0", 1, 1, 4, 4) + "".join(conv(f"x{i + 1}", f"x{i}", 32, 1) for i in range(4))


@contextmanager
def traced():
    """Gives a function that returns the bytes in use now, and at the peak."""
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


@pytest.fixture
def saved(tmp_path):
    path, net = tmp_path / "net.caffemodel", make_net(POINTWISE)
    net.save(path)
    net.forward()  # Also imports all that a pass needs.
    return path, net


def test_loading_takes_no_more_memory_than_the_weights(tmp_path):
    text = inputs("data", 1, 2000) + dense("fc", "data", 1000).replace("1000", f"1000 {FILLER}")
    make_net(text).save(tmp_path / "net")
    with traced() as memory:
        net = caffelite.Net(text, tmp_path / "net")
        assert memory()[1] < 1.1 * net.params["fc"][0].count * 4


def test_a_file_that_is_cut_short_while_it_is_read_changes_no_weight(saved, monkeypatch):
    path, _ = saved
    net, pairs = make_net(POINTWISE, seed=1), weights._pairs
    before = net.params["a"][0].data.copy()

    def cutting(*arguments):
        with path.open("r+b") as file:
            file.truncate(WEIGHT_BYTES * 3 // 4)
        return pairs(*arguments)

    monkeypatch.setattr(weights, "_pairs", cutting)
    with pytest.raises(FileError, match=r'net.caffemodel: layer "b": .*shorter'):
        net.copy_from(path)
    np.testing.assert_array_equal(net.params["a"][0].data, before)


def test_packed_filters_are_the_only_copy_until_a_script_asks(saved):
    path, original = saved
    with traced() as memory:
        net = caffelite.Net(POINTWISE, path)
        net.forward()
        assert memory()[0] < 1.2 * WEIGHT_BYTES
    for name in "ab":
        np.testing.assert_array_equal(net.params[name][0].data, original.params[name][0].data)
    net.params["b"][0].data[...] = 0
    assert_same_values(net.forward()["b"][0, :, 0, 0], net.params["b"][1].data)


def test_nets_that_share_weights_share_packed_filters(saved, monkeypatch):
    _, first = saved
    packings = count_packings(monkeypatch)
    with traced() as memory:
        second = caffelite.Net(POINTWISE)
        second.share_with(first)
        results = second.forward(data=first.blobs["data"].data)
        assert memory()[1] < 0.2 * WEIGHT_BYTES
    assert not packings
    np.testing.assert_array_equal(results["b"], first.blobs["b"].data)


def test_a_filler_gives_the_same_values_whenever_they_are_first_needed():
    def drawn(order):
        caffelite.set_random_seed(3)
        net = caffelite.Net(POINTWISE)
        caffelite.set_random_seed(4)
        return {name: net.params[name][0].data for name in order}

    np.testing.assert_equal(drawn("ab"), drawn("ba"))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def run_at(net, side):
    net.blobs["x0"].reshape(1, 1, side, side)
    return net.forward(x0=np.ones((1, 1, side, side)))["x4"]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.posix("/proc")
def test_after_a_large_input_the_memory_goes_back_although_a_script_holds_the_output(optimize):
    with nullcontext() if optimize else unoptimized():
        net = make_net(DEEP)
        expected, before = run_at(net, 4).copy(), resident_bytes()
        output = run_at(net, 600)  # Each blob takes 46 MB.
        assert resident_bytes() - before > 80e6
        np.testing.assert_array_equal(run_at(net, 4), expected)
        assert resident_bytes() - before < 15e6
        np.testing.assert_array_equal(output.ravel()[: expected.size], expected.ravel())


def test_a_pyramid_of_sizes_is_compiled_once_and_keeps_its_pages(monkeypatch):
    net, released = make_net(DEEP), []
    for side in (600, 200, 60) * 3:
        run_at(net, side)
    monkeypatch.setattr(region, "compile_graph", None)
    monkeypatch.setattr(buffers.pages, "release", released.append)
    for side in (600, 200, 60):
        run_at(net, side)
    assert not released
    for _ in range(spare_memory.PATIENCE):
        run_at(net, 60)
    assert released


@pytest.mark.parametrize("optimize", [True, False])
def test_after_memory_has_run_out_a_small_input_works(optimize, monkeypatch):
    zeros, budget = np.zeros, [2 * 2**20]

    def limited(size, *arguments, **options):
        budget[0] -= np.prod(size)
        if budget[0] < 0 and np.prod(size) > 2**19:
            raise MemoryError
        return zeros(size, *arguments, **options)

    monkeypatch.setattr(buffers, "_SPARE_BYTES", 2**18)
    monkeypatch.setattr(np, "zeros", limited)
    net = make_net(DEEP)
    with traced() as memory, nullcontext() if optimize else unoptimized():
        expected = run_at(net, 4).copy()
        with pytest.raises(LimitError):
            run_at(net, 100)
        np.testing.assert_array_equal(run_at(net, 4), expected)
        assert memory()[0] < 100 * 100 * 32 * 4 / 2


def test_what_a_script_has_put_into_an_input_outlasts_a_small_pass():
    net = make_net(DEEP)
    run_at(net, 700)
    run_at(net, 4)
    net.blobs["x0"].reshape(1, 1, 700, 700)
    assert net.blobs["x0"].data.all()


def test_an_input_that_was_too_large_to_fill_can_be_made_small_again():
    blob = caffelite.Blob(2**30)
    blob.reshape(3)
    assert not blob.data.any() and blob.data_storage.allocated_bytes == 12
