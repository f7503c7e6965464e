"""Damaged weights, solverstates, Datums, databases, lists and images. Whatever loads is run."""

import contextlib
import itertools
import random
from pathlib import Path

import numpy as np
import pytest

import caffelite
from caffelite import CaffeliteError
from caffelite.formats.images import decode_image, encode_image
from caffelite.proto.caffe_pb2 import DOUBLE, FLOAT, FLOAT16, Datum, NetParameter, SolverState
from tests.data import helpers as data
from tests.fuzz import feeds
from tests.fuzz.campaign import assert_both_outcomes, every_round
from tests.fuzz.mutations import (
    change_field,
    with_changed_bytes,
    with_changed_hdf5,
    with_changed_tokens,
)
from tests.io.test_like_opencv import FILES as ODD_IMAGES
from tests.solvers import helpers as solvers

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.*")

PIXELS = data.picture(0, (3, 3, 3))


def with_changed_fields(content, message_type, rng, part=lambda message: message):
    message = message_type.FromString(content)
    for _ in range(rng.randint(1, 3)):
        change_field(part(message), rng, ["fit", "conv", "position", "<i8", "<f4", "|b1"])
    return message.SerializePartialToString()


def with_raw_data(content, rng):
    """The same caffemodel as NVCaffe would store it."""
    message = NetParameter.FromString(content)
    for blob in (blob for layer in message.layer for blob in layer.blobs):
        blob.raw_data_type, code = rng.choice([(FLOAT16, "<f2"), (FLOAT, "<f4"), (DOUBLE, "<f8")])
        blob.raw_data = np.array(blob.data, code).tobytes()
        blob.ClearField("data")
    return message.SerializeToString()


@contextlib.contextmanager
def replaced(path, change):
    original = Path(path).read_bytes()
    Path(path).write_bytes(change(original))
    try:
        yield
    finally:
        Path(path).write_bytes(original)


def snapshotted_solver(format):
    solvers.write_database()
    settings = f"{solvers.RESTLESS_SETTINGS} max_iter: 1 snapshot_format: {format}"
    solver = solvers.make_solver(settings, solvers.RESTLESS)
    solver.solve()
    suffix = ".h5" * (format == "HDF5")
    return solver, f"m_iter_1.caffemodel{suffix}", f"m_iter_1.solverstate{suffix}"


def weights_trial(solver, path, rng):
    def any_blob(message):
        blobs = [blob for layer in message.layer for blob in layer.blobs]
        return rng.choice([*blobs, message, *message.layer])

    def change(content):
        if path.endswith(".h5"):
            return with_changed_hdf5(content, rng)
        if rng.random() < 0.5:
            content = with_raw_data(content, rng)
        if rng.random() < 0.5:
            return with_changed_bytes(content, rng)
        return with_changed_fields(content, NetParameter, rng, any_blob)

    net = solver.net
    net.copy_from(path)
    before = solvers.weights_of(net)
    with replaced(path, change):
        try:
            net.copy_from(path)
        except CaffeliteError:
            np.testing.assert_array_equal(solvers.weights_of(net), before, "refused, yet loaded")
            raise
    net.forward()
    net.backward()


def state_trial(solver, path, rng):
    def any_part(message):
        layers = [layer for rank in message.rank for layer in rank.layer if layer.array]
        return rng.choice([message, message, *layers])

    def change(content):
        if path.endswith(".h5"):
            return with_changed_hdf5(content, rng)
        if rng.random() < 0.3:
            return with_changed_bytes(content, rng)
        return with_changed_fields(content, SolverState, rng, any_part)

    try:
        with replaced(path, change):
            solver.restore(path)
        solver.step(1)
        if solver.iter != 2:  # The change has reached the count, which a snapshot must hold.
            solver.snapshot()
    finally:
        assert_recovers(solver, path)


def assert_recovers(solver, path):
    try:
        solver.restore(path)
        solver.step(1)
    except CaffeliteError as error:
        raise AssertionError(f"the solver is unusable: {error}") from error


def data_file_trial(rng):
    def change(content):
        if path.endswith(".txt") and rng.random() < 0.7:
            lines = content.decode().splitlines()
            at = rng.randrange(len(lines))
            lines[at] = with_changed_tokens(lines[at], rng).decode()
            return "\n".join(lines).encode()
        return (with_changed_hdf5 if path.endswith(".h5") else with_changed_bytes)(content, rng)

    kind = rng.choice(sorted(feeds.FILES))
    path = rng.choice(feeds.FILES[kind])
    with replaced(path, change):
        net = caffelite.Net(feeds.FEEDS[kind], caffelite.TRAIN)
        net.forward()
        net.forward()


def image_trial(rng):
    """In a tiny file, more of the changes hit the headers. The others have odd metadata."""
    tiny = encode_image(PIXELS, rng.choice(["png", "jpg", "bmp"]))
    content, color = rng.choice([tiny, rng.choice(list(ODD_IMAGES.values()))]), rng.random() < 0.5
    pixels = decode_image(with_changed_bytes(content, rng), color)
    assert (pixels.shape[2], pixels.dtype) == (3 if color else 1, np.uint8)


def changed_datum(rng):
    encoded = Datum(data=encode_image(PIXELS, "png"), encoded=True).SerializeToString()
    valid = rng.choice([data.datum(PIXELS, 7), data.datum(PIXELS.astype(np.float32)), encoded])
    if rng.random() < 0.5:
        return with_changed_bytes(valid, rng)
    return with_changed_fields(valid, Datum, rng)


@every_round
@pytest.mark.parametrize(("format", "count"), [("BINARYPROTO", 100), ("HDF5", 30)])
def test_damaged_snapshots(format, count, round_):
    solver, weights, state = snapshotted_solver(format)
    assert_both_outcomes(weights, lambda rng: weights_trial(solver, weights, rng), count, round_)
    assert_both_outcomes(state, lambda rng: state_trial(solver, state, rng), count, round_)


@every_round
def test_damaged_data_files(round_):
    feeds.write_files()
    assert_both_outcomes("data files", data_file_trial, 150, round_)


@every_round
def test_an_output_file_that_is_replaced_between_passes(round_):
    net = caffelite.Net(feeds.FEEDS["memory"], caffelite.TEST)
    net.set_input_arrays(np.zeros((2, 3, 6, 7)), np.zeros(2))
    net.forward()
    saver, state = net.layers[-1], net.layers[-1].snapshot_state()

    def trial(rng):
        saver.restore_state(state)
        with replaced(
            "out.h5", lambda content: rng.choice([with_changed_hdf5(content, rng), content])
        ):
            net.forward()

    assert_both_outcomes("output files", trial, 30, round_)


@every_round
def test_damaged_images(round_):
    assert_both_outcomes("images", image_trial, 400, round_)


@every_round
@pytest.mark.parametrize("transform", ["", "crop_size: 2 mirror: true mean_value: [1, 2, 3]"])
def test_a_damaged_datum_gives_a_batch_or_an_error_that_names_it(transform, round_):
    rng = random.Random(f"{transform}/{round_}")
    data.write_database([data.datum(PIXELS), *(changed_datum(rng) for _ in range(500))])
    net, keys = data.make_net("lmdb", 1, transform=transform), itertools.count()

    def trial(_):
        key = f"{next(keys):08d}"
        try:
            net.forward()
        except CaffeliteError as error:
            assert key in str(error)
            raise

    assert_both_outcomes(f"datums {transform}", trial, 501, round_)


@every_round
def test_garbled_lmdb_pages(round_):
    data.write_database([*data.numbered(100), data.datum(data.picture(0, (3, 50, 50)))])

    def trial(rng):
        def garble(content):
            garbled, page = bytearray(content), rng.randrange(0, len(content), 4096)
            for at in rng.choices(range(rng.choice([24, 160, 4096])), k=3):
                garbled[page + at] = rng.randrange(256)
            return garbled

        with replaced("db/data.mdb", garble):
            net = data.make_net("lmdb", 51, transform="crop_size: 2", shuffle=rng.random() < 0.5)
            data.take(net, 2)

    assert_both_outcomes("pages", trial, 200, round_)
