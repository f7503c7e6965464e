"""LMDB, through py-lmdb."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import lmdb

from caffelite.data.backend import Record, require_present
from caffelite.errors import FileError
from caffelite.file_kinds import kind_of, mismatch
from caffelite.files import read_head

_FIRST_MAP_BYTES = 2**26
LMDB = kind_of(bytes(16) + b"\xde\xc0\xef\xbe") or ""


@contextmanager
def _translated(action: str) -> Iterator[None]:
    try:
        yield
    except lmdb.Error as error:
        raise FileError(f"cannot {action} the LMDB: {error}") from error


class LmdbReader:
    """No transaction outlasts a call, so a fork or a kill leaves no reader's slot behind."""

    def __init__(self, folder: str) -> None:
        self._data_file = os.path.join(folder, "data.mdb")
        self._environment = _open_to_read(folder, self._data_file)
        self._status = os.stat(self._data_file)
        with _translated("read"):
            tree, pages = self._environment.stat(), self._environment.info()["last_pgno"] + 1
        self.count: int | None = tree["entries"]
        self._needed_bytes = pages * tree["psize"]

    @contextmanager
    def _cursor(self) -> Iterator[lmdb.Cursor]:
        self._require_whole()
        with _translated("read"), self._environment.begin() as transaction:
            yield transaction.cursor()

    def _require_whole(self) -> None:
        """LMDB maps the file and trusts its header: a page past the end would be a SIGBUS."""
        with suppress(OSError):  # A file that is moved or deleted stays mapped, and whole.
            if os.path.samestat(now := os.stat(self._data_file), self._status):
                self._status = now
        if self._status.st_size < self._needed_bytes:
            raise FileError(
                f"the LMDB is cut short: data.mdb has {self._status.st_size:,} of its "
                f"{self._needed_bytes:,} bytes. Copy or make it again."
            )

    def keys(self, start: bytes, limit: int) -> list[bytes]:
        with self._cursor() as cursor:
            if not (cursor.set_range(start) if start else cursor.first()):
                return []
            return list(itertools.islice(cursor.iternext(keys=True, values=False), limit))

    def values(self, keys: Sequence[bytes]) -> list[bytes]:
        with self._cursor() as cursor:
            found = dict(cursor.getmulti(keys))
        return require_present(keys, list(map(found.get, keys)))

    def close(self) -> None:
        self._environment.close()

    abandon = close  # py-lmdb knows that it is in a child, and leaves the parent's locks alone.


def _open_to_read(folder: str, data_file: str) -> lmdb.Environment:
    # Even a reader writes to the lock file. Where it may not, it does without, as in Caffe.
    lock_file = os.path.join(folder, "lock.mdb")
    lock = os.access(lock_file if os.path.exists(lock_file) else folder, os.W_OK)
    if os.path.getsize(data_file) == 0:  # LMDB would take it for new, and try to write it.
        raise _no_lmdb(data_file)
    try:
        return lmdb.open(folder, readonly=True, lock=lock, create=False)
    except (lmdb.InvalidError, lmdb.VersionMismatchError) as error:
        raise _no_lmdb(data_file) from error
    except lmdb.Error as error:
        advice = " Call close() on the script's own lmdb.open() first."
        advice *= "already open" in str(error)
        raise FileError(f"cannot open the LMDB: {error}{advice}") from error


def _no_lmdb(data_file: str) -> FileError:
    return FileError(mismatch(read_head(data_file, "LMDB"), "LMDB", expected=LMDB))


class LmdbWriter:
    def __init__(self, folder: str) -> None:
        with _translated("create"):
            # No other process knows of the folder, and `finish` flushes it.
            self._environment = lmdb.open(folder, map_size=_FIRST_MAP_BYTES, lock=False, sync=False)

    def write(self, records: Sequence[Record]) -> None:
        with _translated("write"):
            while not self._fits(records):
                self._environment.set_mapsize(2 * self._environment.info()["map_size"])

    def _fits(self, records: Sequence[Record]) -> bool:
        try:
            with self._environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(records)
        except lmdb.MapFullError:
            return False
        return True

    def finish(self) -> None:
        with _translated("write"):
            self._environment.sync(True)

    def close(self) -> None:
        self._environment.close()
