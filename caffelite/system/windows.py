"""Windows. posix.py says what each name means."""

from __future__ import annotations

import sys

assert sys.platform == "win32"  # For type checkers.

import ctypes
import errno
import io
import msvcrt
import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from ctypes import POINTER, byref, c_size_t
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from subprocess import Popen

_GENERIC_READ, _SHARE_ALL, _OPEN_EXISTING = 0x80000000, 7, 3
_INVALID_HANDLE, _THIS_PROCESS = HANDLE(-1).value, HANDLE(-1)
_ERROR_HANDLE_EOF = 38
_CREATE_NO_WINDOW = 0x08000000
_MOST_BYTES_AT_ONCE = 2**30
_MAX_NAME = 255  # In UTF-16 units, on NTFS and FAT alike.
_RENAME_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)


class _Overlapped(ctypes.Structure):
    _fields_ = (
        ("status", c_size_t),
        ("transferred", c_size_t),
        ("offset", ctypes.c_uint64),
        ("event", HANDLE),
    )


_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
_kernel.CreateFileW.restype = HANDLE
_kernel.ReadFile.argtypes = HANDLE, LPVOID, DWORD, POINTER(DWORD), POINTER(_Overlapped)
_kernel.GetProcessAffinityMask.argtypes = HANDLE, POINTER(c_size_t), POINTER(c_size_t)

# Files


def open_to_read(path: str) -> int:
    handle = _kernel.CreateFileW(path, _GENERIC_READ, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
    if handle == _INVALID_HANDLE:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    buffer = memoryview(bytearray(size))
    return bytes(buffer[: read_into(descriptor, buffer, offset)])


def read_into(descriptor: int, buffer: memoryview, offset: int) -> int:
    size, count = min(len(buffer), _MOST_BYTES_AT_ONCE), DWORD()
    target = (ctypes.c_char * 0).from_buffer(buffer)
    handle, place = msvcrt.get_osfhandle(descriptor), _Overlapped(offset=offset)
    is_read = _kernel.ReadFile(handle, target, size, byref(count), byref(place))
    if not is_read and (error := ctypes.get_last_error()) != _ERROR_HANDLE_EOF:
        raise ctypes.WinError(error)
    return count.value


def keep_writers_out(stream: io.FileIO) -> None:
    """Readers are kept out too: here their shared lock would make every write fail."""
    try:
        msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
    except PermissionError as error:
        raise BlockingIOError from error


def replace_file(new: Path, target: Path) -> None:
    with new.open("r+b") as stream:  # Only a writer may flush.
        os.fsync(stream.fileno())
    _rename_patiently(lambda: new.replace(target))


def rename_folder(folder: str, name: str) -> None:
    _rename_patiently(lambda: os.rename(folder, name))


def _rename_patiently(rename: Callable[[], object]) -> None:
    """An open file cannot be renamed or replaced, and virus scanners briefly open each new one."""
    for seconds in _RENAME_PAUSES:
        with suppress(PermissionError):
            rename()
            return
        time.sleep(seconds)
    try:
        rename()
    except PermissionError as error:
        raise PermissionError(error.errno, "a program has it open, or it is read-only") from error


def link_file(link: Path, file: Path) -> None:
    """A hard link needs both on one drive, and a symbolic link a privilege that few users have."""
    import shutil

    for make_link in (link.hardlink_to, link.symlink_to):
        with suppress(OSError):
            make_link(file)
            return
    shutil.copyfile(file, link)


def name_fits(folder: str, name: str) -> bool:
    return len(name.encode("utf-16-le", "surrogatepass")) <= 2 * _MAX_NAME


def path_from_bytes(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


# Processes

SNAPSHOT_SIGNAL: int = signal.SIGBREAK  # Ctrl-Break. Nothing else can be sent from a console.

AWAY_FROM_TERMINAL: dict[str, Any] = {"creationflags": _CREATE_NO_WINDOW}


def on_fork(**hooks: Callable[[], object]) -> None:
    """No process ever forks."""


def hold_signals_over_fork(which: Callable[[], set[int]], in_child: Callable[[], None]) -> None:
    """Likewise."""


def end_pipe_reader(child: Popen[bytes]) -> None:
    """Only by the end of its input, since `terminate` would give it no chance to clean up."""
    child.communicate()


def become(words: list[str]) -> NoReturn:
    """`os.execv` would return to the shell at once, and lose the exit status."""
    import subprocess

    for number in (signal.SIGINT, signal.SIGBREAK):  # They reach the command too, which decides.
        signal.signal(number, lambda *_: None)
    sys.exit(subprocess.call(words))


def allowed_cpus() -> set[int]:
    """A mask covers one group of 64 CPUs, so it counts only if it leaves some out."""
    own, whole = c_size_t(), c_size_t()
    _kernel.GetProcessAffinityMask(_THIS_PROCESS, byref(own), byref(whole))
    if own.value == whole.value:
        return set(range(os.cpu_count() or 1))
    return {number for number in range(64) if own.value >> number & 1}


def pin_to_cpus(numbers: Iterable[int]) -> None:
    """Open MPI, whose pinning this undoes, does not run here."""


# The terminal


def quoted(word: str) -> str:
    is_plain = all(letter.isalnum() or letter in "_-.:/\\" for letter in word)
    return word if is_plain else f'"{word}"'


def set_output_encoding() -> None:
    """A console takes any name, but a pipe or a file would get a code page that lacks most."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def is_closed_pipe(error: BaseException) -> bool:
    """The C library calls that an invalid argument. One about a file comes with the file's name."""
    is_nameless = isinstance(error, OSError) and error.filename is None
    return is_nameless and getattr(error, "errno", None) in (errno.EPIPE, errno.EINVAL)
