import weakref

import numpy as np
import pytest

from caffelite._kernels import runtime
from caffelite._kernels.layout import CopyBox, Lease, Transpose, Zip, fingerprint
from caffelite.errors import ShapeError, UsageError
from tests.kernels.images import SHAPES, assert_window, output_window, random_image, windowed

SIDES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33]
LARGE = [
    (2, 3, 9001),
    (2, 9001, 3),
    (1, 2, 9001),
    (1, 9001, 2),
    (1, 4, 9001),
    (1, 301, 130),
    (1, 33, 1000),
    (300, 5, 7),
    (2, 1, 9001),
]


def transposed(source):
    target = np.full(source.swapaxes(1, 2).shape, 7, source.dtype)
    Transpose(source, target)()
    return target


def test_transpose_moves_every_bit_pattern(isa):
    rng = np.random.default_rng(0)
    for shape in [*((2, a, b) for a in SIDES for b in SIDES), *LARGE, (0, 4, 4), (2, 0, 4)]:
        bits = rng.integers(0, 2**32, shape, np.uint32)  # As floats: NaNs and denormals too.
        np.testing.assert_array_equal(transposed(bits), bits.swapaxes(1, 2), str(shape))


@pytest.mark.parametrize(
    ("source", "target", "error", "message"),
    [
        (np.zeros((1, 2, 3), "f"), np.zeros((1, 2, 3), "f"), ShapeError, r"\(1, 2, 3\)"),
        (np.zeros((1, 2, 3), "d"), np.zeros((1, 3, 2), "d"), UsageError, "type"),
        (np.zeros((1, 2, 3), "f"), np.zeros((1, 3, 2), "i"), UsageError, "int32"),
        (np.zeros((1, 2, 6), "f")[..., ::2], np.zeros((1, 3, 2), "f"), ShapeError, "contiguous"),
    ],
)
def test_transpose_refuses_arrays_that_do_not_fit(source, target, error, message):
    with pytest.raises(error, match=message):
        Transpose(source, target)()


def test_fingerprint_is_the_same_for_any_threads_and_instruction_set(isa):
    values = np.random.default_rng(0).random(100_001)
    here = fingerprint(values)
    runtime.set_isa("baseline")
    runtime.set_num_threads(1)
    assert fingerprint(values.view(np.uint8).copy()) == here


def test_fingerprint_notices_every_single_bit():
    data = np.zeros(131, np.uint8)
    seen = {fingerprint(data)}
    for bit in range(data.size * 8):
        data[bit // 8] ^= 1 << bit % 8
        seen.add(fingerprint(data))
        data[bit // 8] = 0
    assert len(seen) == data.size * 8 + 1


def test_fingerprint_notices_any_two_changes_of_sign():
    values, seen = np.ones(96, np.float32), set()
    pairs = [(i, j) for i in range(values.size) for j in range(i)]
    for pair in pairs:
        values[list(pair)] = -1
        seen.add(fingerprint(values))
        values[:] = 1
    assert len(seen) == len(pairs)


@pytest.mark.parametrize("block", [1, 2, 16, 2**15])
def test_fingerprint_notices_blocks_changing_places(block):
    values = np.random.default_rng(0).random((4, block), np.float32)
    assert fingerprint(values) != fingerprint(values[[1, 0, 2, 3]])


def test_fingerprint_counts_trailing_zeros():
    assert len({fingerprint(np.zeros(size, np.uint8)) for size in range(130)}) == 130


@pytest.mark.parametrize("count", [0, 6])
def test_a_lease_lives_as_long_as_any_view_and_keeps_the_memory(count):
    memory = np.arange(count, dtype=np.float32)
    lease = Lease(memory)
    view = np.ndarray((2, count // 2), np.float32, lease).T[1:]
    assert bytes(lease) == memory.tobytes()
    references = weakref.ref(lease), weakref.ref(memory)
    view += 1
    assert memory.sum() == sum(range(count)) + view.size
    del lease, memory
    assert all(reference() is not None for reference in references)
    del view
    assert all(reference() is None for reference in references)


def test_only_a_writable_contiguous_array_can_be_leased():
    for array in (np.zeros(4)[::2], np.frombuffer(bytes(8))):
        with pytest.raises(UsageError, match="writable, contiguous"):
            Lease(array)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize(
    "box",
    [np.s_[:], np.s_[1:], np.s_[:0], np.s_[:, :, 3:30, 5:6], np.s_[1:, 2:, 1:, 7:], np.s_[:, 4:5]],
)
def test_copy_fills_a_box_and_nothing_else(box, dtype, isa):
    source = np.random.default_rng(0).integers(1, 200, (3, 17, 41, 53)).astype(dtype)
    part, back, expected = source[box].copy() * 0, np.zeros_like(source), np.zeros_like(source)
    expected[box] = source[box]
    CopyBox(source[box], part)()
    CopyBox(part, back[box])()
    np.testing.assert_array_equal(back, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("width", [1, 3, 16, 21, 300])
def test_copy_follows_any_strides(isa, dtype, width):
    source = np.random.default_rng(0).integers(1, 200, (2, 3, 4, 5, 7, width)).astype(dtype)
    for view in (
        source.T,
        source.transpose(0, 3, 1, 4, 2, 5),
        source[::-1, :, :, 1:, ::-1],
        np.broadcast_to(source[:, :1], source.shape),
    ):
        wide = np.zeros((*view.shape[:-1], view.shape[-1] + 1), dtype)
        CopyBox(view, wide[..., 1:])()
        np.testing.assert_array_equal(wide[..., 1:], view)
        assert not wide[..., 0].any()


def test_copy_refuses_arrays_that_do_not_fit():
    with pytest.raises(ShapeError, match=r"float32 to .* float64"):
        CopyBox(np.zeros(3, np.float32), np.zeros(3))
    with pytest.raises(ShapeError, match="strides"):
        CopyBox(np.zeros((2,) * 7).T, np.zeros((2,) * 7))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_zip_alternates_the_channels(isa, shape):
    even, odd = random_image(shape), random_image(shape, 1)
    y = output_window((*shape[:3], 2 * shape[3]))
    Zip(windowed(even), odd, y)()
    assert_window(y, np.stack([even, odd], -1).reshape(y.shape))


@pytest.mark.parametrize("channels", [(3, 2, 6), (3, 3, 5)], ids=str)
def test_zip_refuses_arrays_that_do_not_fit(channels):
    with pytest.raises(ShapeError):
        Zip(*(random_image((1, 2, 2, count)) for count in channels))


def test_a_copy_says_whether_it_is_one_block_or_has_nothing_to_do():
    x, y = random_image((4, 4)), random_image((4, 4), 1)
    assert CopyBox(x[1:], y[:3]).block == (x[1:].ctypes.data, y.ctypes.data, 48)
    assert CopyBox(x[:, 1:], y[:, 1:]).block is None
    assert CopyBox(x[:, 1:], x[:, 1:]).is_idle
    assert not CopyBox(x[0], x[:, 0]).is_idle
