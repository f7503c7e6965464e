"""What LMDB and LevelDB have in common, as far as Caffe uses them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, cast

from caffelite.errors import FileError

Record = tuple[bytes, bytes]  # A key and its value.


class Reader(Protocol):
    """An open database. Its faults are FileErrors; the caller adds the database's name."""

    count: int | None
    """The number of records, if it is known without reading them all."""

    def keys(self, start: bytes, limit: int) -> list[bytes]:
        """Up to `limit` keys in order, from the first that is not below `start`."""
        ...

    def values(self, keys: Sequence[bytes]) -> list[bytes]: ...
    def close(self) -> None: ...
    def abandon(self) -> None:
        """Let go, in a forked child, of a database that belongs to the parent."""
        ...


class Writer(Protocol):
    """A new database."""

    def write(self, records: Sequence[Record]) -> None: ...
    def finish(self) -> None:
        """Flush all records to disk."""
        ...

    def close(self) -> None: ...


def key_text(key: bytes) -> str:
    return key.decode(errors="backslashreplace")


def require_present(keys: Sequence[bytes], values: list[bytes | None]) -> list[bytes]:
    """The values, of keys that the database has listed itself."""
    if None in values:
        key = key_text(keys[values.index(None)])
        raise FileError(f'record "{key}" is lost: the database is damaged, or has been changed')
    return cast("list[bytes]", values)
