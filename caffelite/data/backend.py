"""What LMDB and LevelDB have in common, as far as Caffe uses them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from caffelite.errors import FileError

Record = tuple[bytes, bytes]  # A key and its value.
Value = bytes | memoryview  # As it is read: a large one is part of a buffer for many.


class Reader(Protocol):
    """A database that stays open while this object lives, in a forked child too.

    Its faults are FileErrors, to which the caller adds the database's name.
    """

    count: int | None
    """The number of records, if it is known without reading them all."""

    def keys(self, start: bytes, limit: int) -> list[bytes]:
        """Up to `limit` keys in order, from the first that is not below `start`."""
        ...

    def values(self, keys: Sequence[bytes]) -> Sequence[Value]: ...


class Writer(Protocol):
    """A new database."""

    def write(self, records: Sequence[Record]) -> None: ...
    def finish(self) -> None:
        """Flush all records to disk."""
        ...

    def close(self) -> None: ...


def key_text(key: bytes) -> str:
    return key.decode(errors="backslashreplace")


def lost_record(key: bytes) -> FileError:
    """The error for a key that the database has listed itself, but cannot find."""
    return FileError(f'record "{key_text(key)}" is lost: the database is damaged or has changed')
