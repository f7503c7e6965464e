"""Reading and creating the databases that hold Datums, whichever their backend."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from caffelite import system
from caffelite.data.backend import Reader, Record, Value, Writer, key_text
from caffelite.data.lmdb_reader import LmdbReader
from caffelite.errors import FileError, located
from caffelite.logs import logger

BACKENDS = ("lmdb", "leveldb")
_TITLES = {"lmdb": "an LMDB", "leveldb": "a LevelDB"}
_MAIN_FILES = {"lmdb": "data.mdb", "leveldb": "CURRENT"}

_KEYS_AT_ONCE = 4096
_RECORDS_PER_WRITE = 1000
_BYTES_PER_WRITE = 2**26


def _reader(folder: str, backend: str) -> Reader:
    if backend == "lmdb":
        return LmdbReader(folder)
    from caffelite.data.leveldb_backend import LevelDbReader

    return LevelDbReader(folder)


def _writer(folder: str, backend: str) -> Writer:
    if backend == "lmdb":
        from caffelite.data.lmdb_writer import LmdbWriter

        return LmdbWriter(folder)
    from caffelite.data.leveldb_backend import LevelDbWriter

    return LevelDbWriter(folder)


@contextmanager
def _faults_of(name: str, action: str) -> Iterator[None]:
    """Name the database, and what was being done to it."""
    with located(file=name):
        try:
            yield
        except FileError as error:
            raise FileError(f"cannot {action}: {error}") from error
        except OSError as error:
            raise FileError(f"cannot {action}: {error.strerror or error}") from error


class Database:
    """A database that is open for reading for as long as this object lives."""

    def __init__(self, name: str, backend: str) -> None:
        self.name = name
        with _faults_of(name, "open the database"):
            _require_backend(name, backend)
            self._reader = _reader(os.path.realpath(name), backend)
            if not self._reader.keys(b"", 1):
                raise FileError("it has no records")
        self.count = self._reader.count  # None if only reading it all would tell.
        logger.info("Opened %s %s", backend, name)

    def keys_after(self, previous: bytes | None, limit: int = _KEYS_AT_ONCE) -> list[bytes]:
        """The next keys in order, or the first ones; fewer than `limit` only at the end."""
        start = b"" if previous is None else previous + b"\0"  # The very next key there could be.
        place = "the first records" if previous is None else f'after record "{key_text(previous)}"'
        with _faults_of(self.name, f"read {place}"):
            return self._reader.keys(start, limit)

    def all_keys(self) -> Iterator[bytes]:
        previous, found = None, 0
        while keys := self.keys_after(previous):
            yield from keys
            previous, found = keys[-1], found + len(keys)
        if found < (self.count or 1):
            raise _ends_early(self.name, found)

    def values(self, keys: Sequence[bytes]) -> Sequence[Value]:
        with _faults_of(self.name, f'read from record "{key_text(keys[0])}" on'):
            return self._reader.values(keys)


def _ends_early(name: str, found: int) -> FileError:
    return FileError(f'"{name}" ends early, after {found:,} records: it is damaged or has changed')


def _require_backend(name: str, backend: str) -> None:
    if not os.path.exists(name):
        where = "" if os.path.isabs(name) else f" in the working directory {os.getcwd()}"
        raise FileError(f"no such folder{where}")
    if not os.path.isdir(name):
        raise FileError(
            "a database is a folder, but this is a file. Give the folder that holds it; "
            "an LMDB's file must be called data.mdb."
        )
    files = os.listdir(name)
    if _MAIN_FILES[backend] in files:
        return
    for other in BACKENDS:
        if _MAIN_FILES[other] in files:
            raise FileError(
                f"this is {_TITLES[other]}, not {_TITLES[backend]}. Set backend: {other.upper()} "
                f"in data_param, or -backend {other} on the command line."
            )
    raise FileError(f"this is not {_TITLES[backend]}: it has no file {_MAIN_FILES[backend]}")


class KeyStream:
    """A database's keys as an endless stream. It keeps one bookmark, whatever their number."""

    def __init__(self, database: Database) -> None:
        self._database, self._count = database, database.count
        self._bookmark: tuple[int, bytes | None] = 0, None  # Records passed, and the last of them.

    def keys(self, places: range) -> list[bytes]:
        keys: list[bytes] = []
        wanted = places[-1] + 1 - places.start
        while len(keys) < wanted:
            self._seek(places.start + len(keys))
            keys += self._advance(wanted - len(keys))
        return keys[:: places.step]

    def _seek(self, place: int) -> None:
        while (record := place % self._count if self._count else place) != self._bookmark[0]:
            if record < self._bookmark[0]:
                self._bookmark = 0, None
            else:
                self._advance(min(record - self._bookmark[0], _KEYS_AT_ONCE))

    def _advance(self, limit: int) -> list[bytes]:
        """The next keys of this epoch; none if its end has only now been found."""
        passed, previous = self._bookmark
        if self._count:
            limit = min(limit, self._count - passed)
        keys = self._database.keys_after(previous, limit)
        if keys:
            self._bookmark = passed + len(keys), keys[-1]
        elif self._count is None and passed:
            self._count = passed
        else:
            raise _ends_early(self._database.name, passed)
        return keys


class NewDatabase:
    """Takes records for `create_database`, and writes them in batches."""

    def __init__(self, name: str, writer: Writer) -> None:
        self._name, self._writer = name, writer
        self._records: list[Record] = []
        self._bytes = 0

    def put(self, key: bytes, value: bytes) -> None:
        self._records.append((key, value))
        self._bytes += len(value)
        if len(self._records) >= _RECORDS_PER_WRITE or self._bytes >= _BYTES_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        with _faults_of(self._name, "write the database"):
            self._writer.write(self._records)
        self._records, self._bytes = [], 0


def require_new(names: Iterable[str]) -> None:
    for name in names:
        if os.path.lexists(name):
            raise FileError(f'"{name}" exists already. Remove it, or choose another name.')


@contextmanager
def create_database(name: str, backend: str) -> Iterator[NewDatabase]:
    """A database that appears under its name only if the block ends well. It replaces nothing."""
    require_new([name])
    parent, base = os.path.split(os.path.abspath(name))
    temporary = os.path.join(parent, f".{base[:40]}.{os.urandom(4).hex()}.tmp")
    try:
        with _faults_of(name, "create the database"):
            if not os.path.isdir(parent):
                raise FileError(f"the folder {parent} does not exist")
            os.mkdir(temporary)
            writer = _writer(temporary, backend)
        logger.info("Opened %s %s", backend, name)
        with closing(writer):
            database = NewDatabase(name, writer)
            yield database
            database.flush()
            with _faults_of(name, "write the database"):
                writer.finish()
        require_new([name])
        with _faults_of(name, "create the database"):
            system.rename_folder(temporary, name)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
