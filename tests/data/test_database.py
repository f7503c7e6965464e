import gc
import io
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from caffelite.data import lmdb_writer
from caffelite.data.database import Database, create_database
from caffelite.errors import DataError, FileError, ShapeError
from caffelite.proto.caffe_pb2 import Datum
from tests.data.helpers import (
    BACKENDS,
    datum,
    feed,
    labels,
    make_net,
    numbered,
    open_leveldb,
    picture,
    read_database,
    take,
    write_database,
)
from tests.solvers.helpers import run
from tests.systems import needs_leveldb

every_backend = pytest.mark.parametrize("backend", BACKENDS)


def encoded(rgb):
    content = io.BytesIO()
    Image.fromarray(rgb).save(content, "PNG")
    return Datum(data=content.getvalue(), encoded=True).SerializeToString()


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@needs_leveldb
def test_snappy_compressed_tables():
    images = [np.full((1, 40, 40), number, np.uint8) for number in range(200)]
    write_database(map(datum, images), "leveldb")
    assert 0 < sum(table.stat().st_size for table in Path("db").glob("*.ldb")) < 200 * 1600 / 4
    np.testing.assert_array_equal(take(make_net("leveldb", 50), 4)[0], images)


def test_encoded_images_are_bgr_and_can_be_forced_to_one_kind():
    rgb, grey = picture(0, (4, 5, 3)), picture(1, (4, 5))
    write_database([encoded(rgb), encoded(grey)])
    colour, _ = take(make_net("lmdb", 2, transform="force_color: true"))
    np.testing.assert_array_equal(colour, [rgb.transpose(2, 0, 1)[::-1], [grey] * 3])
    np.testing.assert_array_equal(take(make_net("lmdb", 2, "", "force_gray: true"))[0][1], [grey])
    with pytest.raises(ShapeError, match="force_color"):
        make_net("lmdb", 2).forward()


@every_backend
@pytest.mark.posix("symbolic links")
def test_nets_in_several_threads_share_a_database_under_any_name(backend, both_ways):
    write_database(numbered(10), backend, "real")
    os.symlink("real", "db")
    other = Database("real", backend)
    nets = [make_net(backend, batch) for batch in (2, 5, 10)]
    del other
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(labels, nets, (25, 10, 5)))
    assert results == [list(range(10)) * 5] * 3


@every_backend
def test_a_read_only_folder_is_read_and_left_as_it_is(backend):
    write_database(numbered(3), backend)
    Path("db/lock.mdb").unlink(missing_ok=True)
    before = contents("db")
    os.chmod("db", 0o555)
    assert labels(make_net(backend, 4)) == [0, 1, 2, 0]
    assert contents("db") == before
    os.chmod("db", 0o755)


@every_backend
def test_opening_reads_one_record_only(backend, monkeypatch):
    write_database(numbered(50), backend)
    seen, keys_after = [], Database.keys_after
    monkeypatch.setattr(Database, "keys_after", lambda *a: seen.append(a[2]) or keys_after(*a))
    make_net(backend, 8)
    assert seen == [1]


@pytest.mark.posix("deleting open files")
@every_backend
def test_a_database_made_again_under_the_same_name_is_the_new_one(backend):
    write_database(numbered(2), backend)
    old = make_net(backend, 3)
    shutil.rmtree("db")
    write_database(numbered(3), backend)
    assert labels(make_net(backend, 3)) == [0, 1, 2]
    assert labels(old) == [0, 1, 0]


@pytest.mark.parametrize(
    ("prepare", "backend", "message"),
    [
        (lambda: None, "lmdb", "no such folder"),
        (lambda: Path("db").touch(), "lmdb", "this is a file"),
        (lambda: Path("db").mkdir(), "leveldb", "no file CURRENT"),
        (lambda: write_database(numbered(1), "lmdb"), "leveldb", "Set backend: LMDB"),
        pytest.param(
            lambda: write_database(numbered(1), "leveldb"),
            "lmdb",
            "Set backend: LEVELDB",
            marks=needs_leveldb,
        ),
        (lambda: write_database([], "lmdb"), "lmdb", "no records"),
        pytest.param(
            lambda: write_database([], "leveldb"), "leveldb", "no records", marks=needs_leveldb
        ),
    ],
)
def test_what_is_no_database(prepare, backend, message):
    prepare()
    with pytest.raises(FileError, match=f"db.*{message}"):
        make_net(backend, 1)


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
@needs_leveldb
def test_a_damaged_leveldb_table(damage):
    write_database(numbered(300), "leveldb")
    (table,) = Path("db").glob("*.ldb")
    content = bytearray(table.read_bytes())
    content[len(content) // 2] ^= 1
    table.write_bytes(content if damage == "flip" else content[:20_000])
    if damage == "remove":
        table.unlink()
    with pytest.raises(FileError, match=r"db.*LevelDB"):
        take(make_net("leveldb", 10), 30)


@needs_leveldb
def test_an_error_that_is_collected_with_its_leveldb_prints_nothing(monkeypatch):
    write_database(numbered(300), "leveldb")
    (table,) = Path("db").glob("*.ldb")
    table.write_bytes(table.read_bytes()[:20_000])

    def keep_the_error_in_a_cycle():
        with pytest.raises(FileError, match="LevelDB") as caught:
            take(make_net("leveldb", 10), 30)
        caught.value.cycle = caught

    unraisable = []
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)
    keep_the_error_in_a_cycle()
    gc.collect()
    assert unraisable == []


@needs_leveldb
@pytest.mark.posix("fork")
def test_a_forked_child_exits_though_its_leveldb_waits_for_a_compaction():
    for _ in range(4):  # Each opening leaves a table, and four call for a compaction.
        with open_leveldb("db", create_if_missing=True) as database:
            database.put(b"0", datum(picture(0)))
    script = f"""if True:
        import os, signal, sys, caffelite
        net = caffelite.Net({feed("leveldb", 1)!r}, caffelite.TEST)
        if os.fork() == 0:
            signal.alarm(30)
            net.forward()
        else:
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    run([sys.executable, "-c", script])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (datum(picture(0))[:-9], "is damaged"),
        (b"", "0 x 0 x 0"),
        (Datum(channels=-1, height=-2, width=1, data=b"ab"), "-1 x -2 x 1"),
        (Datum(channels=1, height=2, width=2, data=b"abc"), "needs 4 values, but it holds 3 bytes"),
        (Datum(channels=1, height=2, width=2, float_data=[1]), "holds 1 floats"),
        (Datum(channels=2**30, height=2**30, width=2**30), "holds 0 floats"),
        (Datum(data=b"\x89PNG and no more", encoded=True), "cut short or damaged"),
        (Datum.FromString(encoded(picture(0, (4, 4)))).data, "bare image file"),
    ],
    ids=range(8),
)
def test_a_damaged_datum_is_named(value, message):
    write_database([value if isinstance(value, bytes) else value.SerializeToString()])
    with pytest.raises(DataError, match=f'"00000000" of "db".*{message}'):
        make_net("lmdb", 1)


@every_backend
def test_a_new_database_grows_as_needed_and_appears_only_at_the_end(backend, monkeypatch):
    monkeypatch.setattr(lmdb_writer, "_FIRST_MAP_BYTES", 2**16)
    with create_database("db", backend) as database:
        for number in range(2500):
            database.put(b"%05d" % number, Datum(label=number, data=bytes(99)).SerializeToString())
        assert not os.path.exists("db")
    assert os.listdir() == ["db"]
    assert [record.label for record in read_database("db", backend).values()] == list(range(2500))


@every_backend
def test_an_interrupted_database_leaves_nothing(backend):
    with pytest.raises(KeyboardInterrupt), create_database("db", backend) as database:
        database.put(b"key", b"value")
        database.flush()
        raise KeyboardInterrupt
    assert os.listdir() == []


def test_a_folder_that_appears_meanwhile_is_not_replaced():
    with pytest.raises(FileError, match="exists already"), create_database("db", "lmdb"):
        os.mkdir("db")
    assert (os.listdir(), os.listdir("db")) == (["db"], [])


@needs_leveldb
def test_a_new_leveldb_is_not_compressed_so_that_any_caffe_reads_it():
    with create_database("db", "leveldb") as database:
        for number in range(3000):  # Enough for LevelDB to move records from its log to tables.
            database.put(b"%05d" % number, bytes(5000))
    tables = [table.read_bytes() for table in Path("db").glob("*.ldb")]
    assert tables and all(bytes(5000) in table for table in tables)
