"""Our reader against what the LMDB library itself writes and reads."""

import bisect
import mmap
import os
import struct
import subprocess
import sys
from pathlib import Path

import lmdb
import numpy as np
import pytest

from caffelite.data.lmdb_lock import ReadLock
from caffelite.data.lmdb_reader import LmdbReader
from caffelite.errors import FileError
from tests.data.helpers import labels, make_net, numbered, write_database


def edit_at_random(environment, rng):
    """Long keys make a deep tree; deleting and replacing scatter its pages."""
    with environment.begin(write=True) as transaction:
        for key in list(transaction.cursor().iternext(values=False))[:: rng.integers(3, 9)]:
            transaction.delete(key)
        for _ in range(400):
            size = rng.integers(rng.choice([2, 100, 2100, 20_000]))
            transaction.put(rng.bytes(rng.choice([1, 2, 7, 300, 511])), rng.bytes(size))
    with environment.begin() as transaction:
        return dict(transaction.cursor())


# py-lmdb can write the format of LMDB 1.0 from its own version 3 on.
NEWER = pytest.param({"lib_version": 1}, marks=pytest.mark.posix("maps past a file's end"))
FORMATS = [{}, NEWER] if int(lmdb.__version__.split(".")[0]) >= 3 else [{}]


@pytest.mark.parametrize("options", FORMATS, ids=str)
def test_it_finds_what_the_library_finds_while_that_keeps_writing(options):
    rng = np.random.default_rng(0)
    with lmdb.open("db", map_size=2**28, sync=False, **options) as environment:
        reader = LmdbReader("db")
        assert reader.keys(b"", 9) == []
        for _ in range(6):
            expected = edit_at_random(environment, rng)
            keys = list(expected)
            assert reader.values(keys[::-3]) == list(expected.values())[::-3]
            assert reader.keys(b"", 10**6) == keys
            for start in (*keys[::40], *(key + b"\0" for key in keys[::17]), b"\xff" * 600):
                found = reader.keys(start, 9)
                assert found == keys[bisect.bisect_left(keys, start) :][:9]
                assert reader.values(found) == [expected[key] for key in found]
        assert environment.stat()["depth"] >= 3
        assert LmdbReader("db").count == len(keys)
    with pytest.raises(FileError, match='"absent" is lost'):
        reader.values([b"absent"])


def rewrite_every_page(environment, commits=4):
    """After three commits, a writer reuses the pages that a reader without a lock is on."""
    for _ in range(commits):
        with environment.begin(write=True) as transaction:
            version = int(transaction.get(b"000", b"0")[:9]) + 1
            for key in range(100):
                transaction.put(b"%03d" % key, b"%09d" % version * (1 + 9 * key))


def read_while_rewritten(environment, monkeypatch):
    """The writer commits between any two records, however fast they are read."""
    rewrite_every_page(environment)
    reader, look_up = LmdbReader(os.path.abspath("db")), LmdbReader._look_up
    monkeypatch.setattr(
        LmdbReader, "_look_up", lambda *a: (rewrite_every_page(environment), look_up(*a))[1]
    )
    return reader, [b"001", b"050", b"099"]


@pytest.mark.parametrize("options", FORMATS, ids=str)
def test_a_writer_that_never_rests_cannot_disturb_a_read(options, monkeypatch):
    with lmdb.open("db", map_size=2**28, sync=False, **options) as environment:
        reader, keys = read_while_rewritten(environment, monkeypatch)
        for _ in range(2):
            assert_reads_one_commit(reader, keys)
        size = os.path.getsize("db/data.mdb")
        rewrite_every_page(environment, 30)
        assert os.path.getsize("db/data.mdb") < 1.1 * size, "the lock is still held"


def test_the_lock_holds_while_the_data_outgrows_the_holders_map():
    with lmdb.open("db", map_size=2**28, sync=False) as environment:
        lock = ReadLock(os.path.abspath("db"))
        with lock.held(), environment.begin(write=True) as transaction:
            transaction.put(b"large", bytes(2**25))  # py-lmdb maps 10 MB unless it is told more.
        assert lock.was_obeyed_until(environment.info()["last_txnid"]), lock.why_not


@pytest.mark.parametrize("has_lock_file", [False, True])
def test_a_writer_without_locks_gives_an_error_and_no_wrong_record(has_lock_file, monkeypatch):
    lmdb.open("db", lock=has_lock_file).close()
    with lmdb.open("db", map_size=2**28, sync=False, lock=False) as environment:
        reader, keys = read_while_rewritten(environment, monkeypatch)
        cause = "takes no locks" if has_lock_file else r"no lock\.mdb"
        with pytest.raises(FileError, match=f"changes faster.*{cause}"):
            reader.values(keys)


def assert_reads_one_commit(reader, keys):
    values = reader.values(keys)
    assert values == [values[0][:9] * (1 + 9 * int(key)) for key in keys]


@pytest.fixture
def busy(monkeypatch):
    with lmdb.open("db", map_size=2**28, sync=False) as environment:
        yield read_while_rewritten(environment, monkeypatch)


def test_a_lock_holder_that_has_ended_is_replaced(busy):
    assert_reads_one_commit(*busy)
    process = busy[0]._lock._holder._process
    process.terminate()
    process.wait()
    assert_reads_one_commit(*busy)


def test_the_lock_holder_ends_with_its_reader(monkeypatch):
    with lmdb.open("db", map_size=2**28, sync=False) as environment:
        reader, keys = read_while_rewritten(environment, monkeypatch)
        reader.values(keys)
        process = reader._lock._holder._process
        del reader
        assert process.returncode is not None


def test_the_lock_holder_is_not_upset_by_the_scripts_import_path(busy, monkeypatch):
    Path("sitecustomize.py").write_text("print('Welcome')")
    monkeypatch.setattr(sys, "path", [os.getcwd(), *sys.path, Path.cwd() / "lib"])
    assert_reads_one_commit(*busy)


@pytest.mark.parametrize(
    ("target", "value", "cause"),
    [
        ("os.access", lambda *_: False, r"lock\.mdb is read-only"),  # As on a read-only mount.
        ("sys.executable", "/no/python", "(No such file.*/no/python|WinError 2)"),
    ],
)
def test_a_lock_that_cannot_be_had_gives_its_cause(target, value, cause, busy, monkeypatch):
    monkeypatch.setattr(target, value)
    with pytest.raises(FileError, match=f"cannot be locked.*{cause}"):
        assert_reads_one_commit(*busy)


def test_a_net_reads_beside_a_process_that_commits_each_record():
    write_database(numbered(300))
    append = """if True:
        import lmdb, os
        environment = lmdb.open("db", map_size=2**31, sync=False)
        parent = os.getppid()
        print(flush=True)
        while os.getppid() == parent:
            with environment.begin(write=True) as transaction:
                transaction.put(b"9" + os.urandom(1), b"a record after the first epoch's")
    """
    net = make_net("lmdb", 100)
    with subprocess.Popen([sys.executable, "-c", append], stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            assert labels(net, 30) == list(range(300)) * 10
            assert writer.poll() is None
        finally:
            writer.kill()


def test_a_named_database_is_called_so():
    with lmdb.open("db", max_dbs=1) as environment:
        environment.open_db(b"images")
    with pytest.raises(FileError, match='"images" is a named database within the LMDB'):
        make_net("lmdb", 1)


@pytest.mark.parametrize(
    ("header", "machine"), [("<IHHHHII", "32-bit"), (">QHHHHII", "big-endian")]
)
def test_an_lmdb_of_another_kind_of_machine_is_called_so(header, machine):
    """A meta page: number, padding, flags, two bounds, magic and version, as mdb.c has them."""
    Path("db").mkdir()
    page = struct.pack(header, 0, 0, 8, 0, 0, 0xBEEFC0DE, 1).ljust(4096, b"\0")
    Path("db/data.mdb").write_bytes(page * 2)
    with pytest.raises(FileError, match=f"written on a {machine} machine.*mdb_dump"):
        make_net("lmdb", 1)


def test_a_script_may_have_the_database_open_before_or_after_a_net(threaded):
    write_database(numbered(3))
    with lmdb.open("db"):
        net = make_net("lmdb", 2)
        assert labels(net) == [0, 1]
    with lmdb.open("db"):
        assert labels(net) == [2, 0]


def test_every_zeroed_page_is_an_error_that_names_the_place():
    write_database(numbered(150))
    content = Path("db/data.mdb").read_bytes()
    size = mmap.PAGESIZE
    for start in range(0, len(content), size):
        Path("db/data.mdb").write_bytes(content[:start] + bytes(size) + content[start + size :])
        place = r'cannot (open the database|read the first records|read after record "0000\d+")'
        with pytest.raises(FileError, match=f"^db: .*{place}"):
            labels(make_net("lmdb", 10), 15)


@pytest.mark.parametrize("size", [0, 100, 4096, 8192, 20_000, -1])
def test_an_lmdb_that_is_cut_short(size):
    write_database(numbered(300))
    Path("db/data.mdb").write_bytes(Path("db/data.mdb").read_bytes()[:size])
    with pytest.raises(FileError, match=r"db.*(cut short|empty)"):
        make_net("lmdb", 1)


def test_an_lmdb_that_is_cut_short_while_in_use():
    write_database(numbered(300))
    net = make_net("lmdb", 300)
    os.truncate("db/data.mdb", 0)
    with pytest.raises(FileError, match=r"db.*cut short"):
        net.forward()


def test_a_git_lfs_pointer_in_place_of_an_lmdb():
    Path("db").mkdir()
    Path("db/data.mdb").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(FileError, match="Git LFS"):
        make_net("lmdb", 1)
