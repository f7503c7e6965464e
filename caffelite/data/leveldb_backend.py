"""LevelDB, through plyvel."""

from __future__ import annotations

import importlib.util
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from caffelite import system
from caffelite.data.backend import Record, lost_record
from caffelite.errors import FileError, import_extra

# plyvel-next continues plyvel, and has wheels from Python 3.12 on.
_PACKAGE = "plyvel_next" if importlib.util.find_spec("plyvel_next") else "plyvel"
plyvel = import_extra(_PACKAGE, "leveldb", "a LevelDB database")

_MAX_OPEN_FILES = 100  # Caffe's choice; LevelDB's 1000 is nearly all that a process may have.
_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


system.on_fork(after_in_child=_note_fork)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except plyvel.Error as error:
        detail = " ".join(system.path_from_bytes(os.fsencode(part)) for part in error.args)
        raise FileError(f"LevelDB reports {detail}") from error


class _Twin:
    """An open, private twin of a database's folder; removed when this object is dropped.

    LevelDB has no read-only mode: it locks a folder against all other users, and rewrites the logs
    on opening. Its tables never change, so the twin links to them and copies only the rest.
    """

    def __init__(self, original: str) -> None:
        self.pid, folder = os.getpid(), tempfile.mkdtemp(prefix="caffelite-leveldb-")
        try:
            _fill_twin(Path(original), Path(folder))
            with _translated():
                self.database = plyvel.DB(
                    folder, paranoid_checks=True, max_open_files=_MAX_OPEN_FILES
                )
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        weakref.finalize(self, _remove_twin, self.database, folder, self.pid)


def _remove_twin(database: Any, folder: str, owner: int) -> None:
    if _is_forked:
        _never_close(database)
    else:
        database.close()
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _never_close(database: Any) -> None:
    """Closing waits for LevelDB's compaction thread, which a forked child lacks.

    A global would not do, as Python frees those at exit. It never frees a cycle through an array.
    """
    keeper = np.empty(2, object)
    keeper[0], keeper[1] = keeper, database


class LevelDbReader:
    count: int | None = None

    def __init__(self, folder: str) -> None:
        self._folder, self._twin = folder, _Twin(folder)

    def _database(self) -> Any:
        if self._twin.pid != os.getpid():  # The parent may remove its twin at any time.
            self._twin = _Twin(self._folder)
        return self._twin.database

    def keys(self, start: bytes, limit: int) -> list[bytes]:
        keys: list[bytes] = []
        with _translated():
            # Only the raw iterator reports damage in the last table; the usual one just ends early.
            cursor = self._database().raw_iterator(verify_checksums=True)
            try:
                cursor.seek(start)
                while cursor.valid():
                    keys.append(cursor.key())
                    if len(keys) == limit:
                        break
                    cursor.next()
            finally:
                cursor.close()
                # A traceback would keep it, to be collected along with the twin. plyvel then
                # forgets it twice, and prints a KeyError.
                del cursor
        return keys

    def values(self, keys: Sequence[bytes]) -> list[bytes]:
        database = self._database()
        with _translated():
            values = [database.get(key, verify_checksums=True) for key in keys]
        if None in values:
            raise lost_record(keys[values.index(None)])
        return values


def _fill_twin(folder: Path, twin: Path) -> None:
    for file in folder.iterdir():
        if file.suffix in (".ldb", ".sst"):
            system.link_file(twin / file.name, file)
        elif file.suffix == ".log" or file.name.startswith(("CURRENT", "MANIFEST-")):
            shutil.copyfile(file, twin / file.name)


class LevelDbWriter:
    def __init__(self, folder: str) -> None:
        with _translated():
            # Some builds of Caffe, conda-forge's among them, have a LevelDB without Snappy.
            self._database = plyvel.DB(
                folder, create_if_missing=True, compression=None, max_open_files=_MAX_OPEN_FILES
            )

    def write(self, records: Sequence[Record]) -> None:
        with _translated(), self._database.write_batch(sync=True) as batch:
            for key, value in records:
                batch.put(key, value)

    def finish(self) -> None:
        """Each write has flushed itself: a later flush would not cover LevelDB's earlier logs."""

    def close(self) -> None:
        self._database.close()
