"""HDF5 files. libhdf5 can crash the process after a failed write, so it never writes to a disk."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from caffelite import system
from caffelite.errors import CaffeliteError, FileError, located
from caffelite.formats.file_kinds import HDF5, HDF5_SIGNATURE, mismatch
from caffelite.formats.files import StrPath, atomic_write, read_head, writing

if TYPE_CHECKING:
    import h5py

_SIGNATURE_OFFSETS = (0, 512, 1024, 2048)  # A user block, such as MATLAB's, may come first.
_H5PY_ERRORS = (OSError, KeyError, OverflowError, RuntimeError, TypeError, ValueError)


def is_hdf5(head: bytes) -> bool:
    return any(head.startswith(HDF5_SIGNATURE, offset) for offset in _SIGNATURE_OFFSETS)


@contextmanager
def open_hdf5(source: StrPath | bytes, what: str) -> Iterator[h5py.File]:
    """Open an HDF5 file, or its content, to read. What h5py raises in the block is a FileError."""
    import h5py

    head = source if isinstance(source, bytes) else read_head(source, what)
    with located(file=None if isinstance(source, bytes) else os.fspath(source)):
        try:
            with h5py.File(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
                try:
                    yield file
                except OSError:
                    file.visititems(_require_filters)
                    raise
        except CaffeliteError:
            raise
        except _H5PY_ERRORS as error:
            raise FileError(_read_fault(head, what, error)) from error


def _require_filters(name: str, item: h5py.HLObject) -> None:
    """HDF5's own words for a missing plugin are about a folder that it cannot open."""
    import h5py

    if isinstance(item, h5py.Dataset):
        layout = item.id.get_create_plist()
        for number, _, _, title in map(layout.get_filter, range(layout.get_nfilters())):
            if not h5py.h5z.filter_avail(number):
                named = f" ({title.decode(errors='replace').partition(';')[0]})" if title else ""
                raise FileError(
                    f'the dataset "{name}" needs the plugin for HDF5 filter {number}{named}. '
                    "Set HDF5_PLUGIN_PATH, or run `import hdf5plugin` first."
                )


def _read_fault(head: bytes, what: str, error: Exception) -> str:
    reason = " ".join(str(error).split())
    if "signature not found" in reason:
        return mismatch(head, what, HDF5)
    if isinstance(error, BlockingIOError) or "GetLastError() = 33" in reason:  # So on Windows.
        return f"the {what} is locked by a process that has it open for writing ({reason})"
    if "truncated file" in reason:
        return f"the {what} is cut short ({reason})"
    return f"cannot read the {what}: {reason}"


@contextmanager
def create_hdf5(path: StrPath) -> Iterator[h5py.File]:
    """A new HDF5 file, built in memory and written atomically at the end of the block."""
    import h5py

    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        yield file
    with atomic_write(path) as temporary:
        temporary.write_bytes(content.getvalue())


def extend_hdf5(path: str, add: Callable[[h5py.File], None]) -> None:
    """Let `add` add to a file. After an error in it, or a full disk, the file is as it was."""
    from concurrent.futures import ThreadPoolExecutor

    # Ctrl-C within a draft's `write` would be a failed write, but it reaches the main thread only.
    with ThreadPoolExecutor(1, "caffelite-hdf5") as other_thread:
        other_thread.submit(_extend, path, add).result()


def _extend(path: str, add: Callable[[h5py.File], None]) -> None:
    import h5py

    with writing(path), open(path, "r+b", buffering=0) as stream:
        _keep_writers_out(stream)
        draft = _Draft(stream)
        try:
            with h5py.File(draft, "r+") as file:
                add(file)
        except CaffeliteError:
            raise
        except _H5PY_ERRORS as error:
            raise OSError(str(error)) from error
        draft.commit()


def _keep_writers_out(stream: io.FileIO) -> None:
    try:
        system.keep_writers_out(stream)
    except BlockingIOError as error:
        raise OSError("another program has it open for writing") from error
    except OSError:
        pass  # The file system has no locks.


class _Draft(io.RawIOBase):
    """A file whose changes stay in memory until `commit`."""

    def __init__(self, stream: io.FileIO) -> None:
        self._stream, self._position = stream, 0
        self._old_size = self._size = os.fstat(stream.fileno()).st_size
        self._changes: list[tuple[int, bytes]] = []

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._content(self._position, self._position + len(buffer))
        memoryview(buffer).cast("B")[:] = content
        self._position += len(content)
        return len(content)

    def write(self, content: Any) -> int:
        self._changes.append((self._position, bytes(content)))
        self._position += len(content)
        self._size = max(self._size, self._position)
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        self._size = self._position if size is None else size
        return self._size

    def _content(self, start: int, stop: int) -> bytearray:
        content = bytearray(stop - start)  # Past the file's end, it stays zero.
        self._stream.seek(start)
        self._stream.readinto(content)
        for offset, change in self._changes:
            first, last = max(start, offset), min(stop, offset + len(change))
            if first < last:
                content[first - start : last - start] = change[first - offset : last - offset]
        return content

    def commit(self) -> None:
        """The new end comes first: it alone needs room, and nothing old points to it yet."""
        try:
            self._write_at(
                self._old_size, self._content(self._old_size, max(self._size, self._old_size))
            )
        except OSError:
            self._stream.truncate(self._old_size)
            raise
        for offset, change in self._changes:
            self._write_at(offset, change[: max(0, self._old_size - offset)])
        self._stream.truncate(self._size)

    def _write_at(self, offset: int, content: bytes | bytearray) -> None:
        self._stream.seek(offset)
        done = 0
        while done < len(content):
            done += self._stream.write(memoryview(content)[done:])
