"""Writing an LMDB, through py-lmdb."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import lmdb

from caffelite.data.backend import Record
from caffelite.errors import FileError

_FIRST_MAP_BYTES = 2**26


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except lmdb.Error as error:
        raise FileError(str(error)) from error


class LmdbWriter:
    def __init__(self, folder: str) -> None:
        self._file = os.path.join(folder, "data.mdb")
        with _translated():
            # No other process knows of the folder, and `finish` flushes it.
            # It exists. On Windows, py-lmdb's own mkdir would garble a name that is not ASCII.
            self._environment = lmdb.open(
                folder, map_size=_FIRST_MAP_BYTES, lock=False, sync=False, create=False
            )

    def write(self, records: Sequence[Record]) -> None:
        with _translated():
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
        with _translated():
            self._environment.sync(True)
            used = (self._environment.info()["last_pgno"] + 1) * self._environment.stat()["psize"]
        self.close()
        if os.path.getsize(self._file) > used:  # On Windows, it is as large as the whole map.
            os.truncate(self._file, used)

    def close(self) -> None:
        self._environment.close()
