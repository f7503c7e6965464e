"""Reading and creating the databases that hold Datums, whichever their backend."""

from __future__ import annotations

import os
import secrets
import shutil
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from caffelite.data.backend import Reader, Record, Writer, key_text
from caffelite.errors import FileError, located
from caffelite.logs import logger

BACKENDS = ("lmdb", "leveldb")
_TITLES = {"lmdb": "an LMDB", "leveldb": "a LevelDB"}
_MAIN_FILES = {"lmdb": "data.mdb", "leveldb": "CURRENT"}

_KEYS_AT_ONCE = 4096
_RECORDS_PER_WRITE = 1000
_BYTES_PER_WRITE = 2**26


def _backend(name: str) -> tuple[Callable[[str], Reader], Callable[[str], Writer]]:
    """Imported on first use."""
    if name == "lmdb":
        from caffelite.data.lmdb_backend import LmdbReader, LmdbWriter

        return LmdbReader, LmdbWriter
    from caffelite.data.leveldb_backend import LevelDbReader, LevelDbWriter

    return LevelDbReader, LevelDbWriter


@dataclass
class _Shared:
    """LMDB forbids opening one database twice in a process, so all nets share one reader."""

    users: int = 0
    reader: Reader | None = None


_shared: dict[tuple[int, int], _Shared] = {}
# Held during every call into a backend, so that no fork happens in the middle of one. Reentrant,
# because the garbage collector can close a database at any moment.
_lock = threading.RLock()


def _start_afresh_in_child() -> None:
    """Neither library's handles may cross a fork; the child opens its own when it next reads."""
    try:
        for shared in list(_shared.values()):
            reader, shared.reader = shared.reader, None
            if reader is not None:
                reader.abandon()
    finally:
        _lock.release()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_start_afresh_in_child
)


def _release(identity: tuple[int, int]) -> None:
    with _lock:
        shared = _shared[identity]
        shared.users -= 1
        if shared.users == 0:
            del _shared[identity]
            if shared.reader is not None:
                shared.reader.close()


@contextmanager
def _faults_of(name: str, action: str) -> Iterator[None]:
    with located(file=name):
        try:
            yield
        except OSError as error:
            raise FileError(f"cannot {action} the database: {error.strerror or error}") from error


class Database:
    """A database that is open for reading for as long as this object lives."""

    def __init__(self, name: str, backend: str) -> None:
        self.name = name
        with _faults_of(name, "open"):
            _require_backend(name, backend)
            self._folder, self._open = os.path.realpath(name), _backend(backend)[0]
            status = os.stat(os.path.join(name, _MAIN_FILES[backend]))
        identity = status.st_dev, status.st_ino
        with _lock:
            self._shared = _shared.setdefault(identity, _Shared())
            self._shared.users += 1
            weakref.finalize(self, _release, identity)
        with self._reader() as reader:
            self.count = reader.count  # None if only reading it all would tell.
            if not reader.keys(b"", 1):
                raise FileError("the database has no records")
        logger.info("Opened %s %s", backend, name)

    @contextmanager
    def _reader(self) -> Iterator[Reader]:
        with _lock, _faults_of(self.name, "read"):
            if self._shared.reader is None:
                self._shared.reader = self._open(self._folder)
            yield self._shared.reader

    def keys_after(self, previous: bytes | None, limit: int = _KEYS_AT_ONCE) -> list[bytes]:
        """The next keys in order, or the first ones; fewer than `limit` only at the end."""
        start = b"" if previous is None else previous + b"\0"  # The very next key there could be.
        with self._reader() as reader:
            try:
                keys = reader.keys(start, limit)
            except FileError as error:
                place = "" if previous is None else f' (after record "{key_text(previous)}")'
                raise FileError(f"{error}{place}") from error
            if keys and keys[-1] < start:  # Going on from there would never end.
                raise FileError(f'the database is damaged near record "{key_text(keys[-1])}"')
            return keys

    def all_keys(self) -> Iterator[bytes]:
        previous = None
        while keys := self.keys_after(previous):
            yield from keys
            previous = keys[-1]

    def values(self, keys: Sequence[bytes]) -> list[bytes]:
        with self._reader() as reader:
            try:
                return reader.values(keys)
            except FileError as error:
                span = f'"{key_text(keys[0])}" to "{key_text(keys[-1])}"'
                raise FileError(f"{error} (among records {span})") from error


def _require_backend(name: str, backend: str) -> None:
    if not os.path.exists(name):
        where = "" if os.path.isabs(name) else f" in the working directory {os.getcwd()}"
        raise FileError(f'cannot open the database "{name}": no such folder{where}')
    if not os.path.isdir(name):
        raise FileError("a database is a folder, but this is a file; give the folder that holds it")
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
            raise FileError(
                f'"{self._database.name}" ends after {passed:,} of its {self._count or 0:,} '
                "records: the database is damaged, or has been changed"
            )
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
        with located(file=self._name):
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
    temporary = os.path.join(parent, f".{base[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with _faults_of(name, "create"):
            if not os.path.isdir(parent):
                raise FileError(f"cannot create the database: the folder {parent} does not exist")
            os.mkdir(temporary)
            writer = _backend(backend)[1](temporary)
        logger.info("Opened %s %s", backend, name)
        with closing(writer):
            database = NewDatabase(name, writer)
            yield database
            database.flush()
            with located(file=name):
                writer.finish()
        require_new([name])
        with _faults_of(name, "create"):
            os.rename(temporary, name)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
