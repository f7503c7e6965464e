"""Reading and writing whole files, with errors that say what a wrong file appears to be."""

from __future__ import annotations

import errno
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from caffelite import system
from caffelite.errors import FileError, LimitError, UsageError, located
from caffelite.formats.file_kinds import HEAD_BYTES, kind_of, mismatch
from caffelite.formats.file_span import FileSpan
from caffelite.limits import MAX_FILE_BYTES

__all__ = [
    "StrPath",
    "atomic_write",
    "decode_text",
    "open_span",
    "read_bytes",
    "read_head",
    "read_text",
    "writing",
    "wrong_file",
]

StrPath: TypeAlias = str | os.PathLike[str]

_UTF_16_START = re.compile(rb"\xff\xfe|\xfe\xff|(?:[\t-~]\0){8}")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def file_name(path: StrPath, what: str) -> str:
    """A path as a string, or an error for what cannot be one."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"the {what} must be given as a path, not as {type(path).__name__}")
    name = os.fspath(path)
    if not name or "\0" in name:
        raise FileError(f"{name!r} cannot be the path of the {what}")
    return name


@contextmanager
def _opened(path: StrPath, what: str) -> Iterator[BinaryIO]:
    name = file_name(path, what)
    with located(file=name):
        try:
            with open(name, "rb") as stream:
                yield stream
        except OSError as error:
            raise _unreadable(name, what, error) from error


def _unreadable(name: str, what: str, error: OSError) -> FileError:
    if isinstance(error, FileNotFoundError):
        where = "" if os.path.isabs(name) else f" in the working directory {_cwd()}"
        hint = ". Its name is not UTF-8, so the list that gives it may need saving as UTF-8."
        hint = hint if _UNDECODED_BYTE.search(name) else ""
        return FileError(f"cannot read the {what}: no such file{where}{hint}")
    if os.path.isdir(name):  # Windows would only deny access.
        return FileError(f"cannot read the {what}: {os.strerror(errno.EISDIR)}")
    return FileError(f"cannot read the {what}: {error.strerror or error}")


def _cwd() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "(which has been deleted)"


def read_head(path: StrPath, what: str) -> bytes:
    """Enough of a file's beginning to tell its kind."""
    with _opened(path, what) as stream:
        return stream.read(HEAD_BYTES)


def read_bytes(path: StrPath, what: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """A whole file. `what` names its role in messages, such as "mean file"."""
    name = file_name(path, what)
    with located(file=name):
        try:
            with io.FileIO(name) as stream:  # A buffer would double the cost of a small file.
                size = os.fstat(stream.fileno()).st_size
                if size > limit:
                    raise _too_large(stream.read(HEAD_BYTES), what, limit)
                data = stream.readall() if size else _read_pipe(stream, limit)
        except OSError as error:
            raise _unreadable(name, what, error) from error
        if len(data) > limit:
            raise _too_large(data, what, limit)
        return data


@contextmanager
def open_span(path: StrPath, what: str, allocate: Callable[[int], Any]) -> Iterator[FileSpan]:
    """All of an ordinary file, to be read piece by piece."""
    with _opened(path, what) as stream:
        size = os.fstat(stream.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise _too_large(stream.read(HEAD_BYTES), what, MAX_FILE_BYTES)
        yield FileSpan(stream, 0, size, allocate)


def _read_pipe(stream: BinaryIO, limit: int) -> bytes:
    """Read a stream of unknown length, stopping soon after `limit` bytes."""
    data = bytearray()
    while len(data) <= limit and (piece := stream.read(2**20)):
        data += piece
    return bytes(data)


def _too_large(head: bytes, what: str, limit: int) -> LimitError:
    kind = kind_of(head)
    remark = f"; it appears to be {kind.name}" if kind else ""
    return LimitError(f"the {what} is larger than the limit of {limit:,} bytes{remark}")


def decode_text(data: bytes, what: str) -> str:
    """UTF-8 text without a byte-order mark, its lines ending in "\\n".

    Other bytes survive as they do in `os.fsdecode`: Caffe accepts them in comments and paths.
    """
    if b"\0" in data:
        if _UTF_16_START.match(data):
            raise FileError(f"the {what} appears to be UTF-16 text. Save it as UTF-8.")
        raise FileError(mismatch(data, what, expected="text"))
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()


def read_text(path: StrPath, what: str, limit: int = MAX_FILE_BYTES) -> str:
    """A whole text file; see `decode_text`."""
    data = read_bytes(path, what, limit)
    with located(file=os.fspath(path)):
        return decode_text(data, what)


def wrong_file(path: StrPath, what: str, reason: object = "") -> FileError:
    """The error for a file that could not be parsed, saying what it appears to be instead."""
    error = FileError(mismatch(read_head(path, what), what, reason=reason))
    error.locate(file=os.fspath(path))
    return error


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Give a temporary path to write to, which replaces `path` once it is whole and on disk.

    After an error, `path` is as it was and the temporary file is gone.
    """
    name = file_name(path, "output file")
    with writing(name):
        if os.path.exists(name) and not os.path.isfile(name):
            yield Path(name)  # A pipe or device such as /dev/stdout must not be replaced.
        else:
            with _replacing(Path(os.path.realpath(name))) as temporary:
                yield temporary


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Turn an OSError in the block, such as a full disk, into a FileError for this path."""
    name = os.fspath(path)
    try:
        yield
    except OSError as error:
        with located(file=name):
            raise FileError(f"cannot write the file: {_write_fault(name, error)}") from error


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
    temporary.touch(exist_ok=False)
    try:
        yield temporary
        system.replace_file(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _write_fault(name: str, error: OSError) -> str:
    folder = os.path.dirname(name)
    if folder and not os.path.exists(folder):
        return f"the folder {folder} does not exist"
    return error.strerror or str(error)
