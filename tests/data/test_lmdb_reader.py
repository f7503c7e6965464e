"""Our reader against what the LMDB library itself writes and reads."""

import bisect
import os
from pathlib import Path

import lmdb
import numpy as np
import pytest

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
FORMATS = [{}, {"lib_version": 1}] if int(lmdb.__version__.split(".")[0]) >= 3 else [{}]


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
    size = os.sysconf("SC_PAGE_SIZE")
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
