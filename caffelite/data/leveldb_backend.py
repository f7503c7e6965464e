"""LevelDB, through plyvel."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from caffelite.data.backend import Record, require_present
from caffelite.errors import FileError, import_extra

# plyvel has wheels up to Python 3.12; its continuation, plyvel-next, has them from there on.
_PACKAGE = "plyvel_next" if importlib.util.find_spec("plyvel_next") else "plyvel"
plyvel = import_extra(_PACKAGE, "leveldb", "a LevelDB database")

_MAX_OPEN_FILES = 100  # Caffe's choice; LevelDB's 1000 is nearly all that a process may have.
_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


os.register_at_fork(after_in_child=_note_fork)


@contextmanager
def _translated(action: str) -> Iterator[None]:
    try:
        yield
    except plyvel.Error as error:
        detail = " ".join(os.fsdecode(part) for part in error.args)
        raise FileError(f"cannot {action} the LevelDB: {detail}") from error


def _leak(database: Any) -> None:
    """Keep a database from ever closing.

    Closing waits for LevelDB's compaction thread, which a forked child lacks and never starts.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(database))


class LevelDbReader:
    """Reads a private twin of the folder, and leaves the folder itself as it is.

    LevelDB has no read-only mode: it locks a folder against all other users, and rewrites the logs
    on opening. Its tables never change, so the twin links to them and copies only the rest.
    """

    count: int | None = None

    def __init__(self, folder: str) -> None:
        self._twin = tempfile.mkdtemp(prefix="caffelite-leveldb-")
        try:
            _fill_twin(Path(folder), Path(self._twin))
            with _translated("open"):
                self._database = plyvel.DB(
                    self._twin, paranoid_checks=True, max_open_files=_MAX_OPEN_FILES
                )
        except BaseException:
            shutil.rmtree(self._twin, ignore_errors=True)
            raise

    def keys(self, start: bytes, limit: int) -> list[bytes]:
        # Only the raw iterator reports damage in the last table; the usual one just ends early.
        keys: list[bytes] = []
        with _translated("read"), self._database.raw_iterator(verify_checksums=True) as cursor:
            cursor.seek(start)
            while cursor.valid():
                keys.append(cursor.key())
                if len(keys) == limit:
                    break
                cursor.next()
        return keys

    def values(self, keys: Sequence[bytes]) -> list[bytes]:
        with _translated("read"):
            values = [self._database.get(key, verify_checksums=True) for key in keys]
        return require_present(keys, values)

    def close(self) -> None:
        if _is_forked:
            self.abandon()
        else:
            self._database.close()
        shutil.rmtree(self._twin, ignore_errors=True)

    def abandon(self) -> None:
        _leak(self._database)


def _fill_twin(folder: Path, twin: Path) -> None:
    for file in folder.iterdir():
        if file.suffix in (".ldb", ".sst"):
            (twin / file.name).symlink_to(file)
        elif file.suffix == ".log" or file.name.startswith(("CURRENT", "MANIFEST-")):
            shutil.copyfile(file, twin / file.name)


class LevelDbWriter:
    def __init__(self, folder: str) -> None:
        with _translated("create"):
            self._database = plyvel.DB(
                folder, create_if_missing=True, max_open_files=_MAX_OPEN_FILES
            )

    def write(self, records: Sequence[Record]) -> None:
        with _translated("write"), self._database.write_batch(sync=True) as batch:
            for key, value in records:
                batch.put(key, value)

    def finish(self) -> None:
        """Each write has flushed itself: a later flush would not cover LevelDB's earlier logs."""

    def close(self) -> None:
        self._database.close()
