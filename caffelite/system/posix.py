"""Linux and macOS."""

from __future__ import annotations

import sys

assert sys.platform != "win32"  # For type checkers.

import fcntl
import io
import os
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from subprocess import Popen

# Files


def open_to_read(path: str) -> int:
    """A descriptor that keeps nobody from writing, renaming or deleting the file."""
    return os.open(path, os.O_RDONLY)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Threads may share the descriptor. The result is shorter at the file's end."""
    return os.pread(descriptor, size, offset)


def read_into(descriptor: int, buffer: memoryview, offset: int) -> int:
    """Like `read_at`, but it returns a count, which may fall short. 0 is the file's end."""
    return os.preadv(descriptor, [buffer], offset)


def keep_writers_out(stream: io.FileIO) -> None:
    """Lock until the stream closes. BlockingIOError if one of libhdf5's writers has the file."""
    fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)  # Its readers share this, and may stay.


def replace_file(new: Path, target: Path) -> None:
    """Bring `new` to the disk, and then give it the name and the mode of `target` at one stroke."""
    _flush(new)
    with suppress(OSError):  # There is no older file, or the file system has no modes.
        new.chmod(target.stat().st_mode)
    new.replace(target)
    with suppress(OSError):  # Some file systems cannot flush a folder.
        _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def rename_folder(folder: str, name: str) -> None:
    os.rename(folder, name)


def link_file(link: Path, file: Path) -> None:
    """Make a file that never changes readable under a second name."""
    link.symlink_to(file)


def name_fits(folder: str, name: str) -> bool:
    return len(os.fsencode(name)) <= os.pathconf(folder, "PC_NAME_MAX")


def path_from_bytes(name: bytes) -> str:
    """A path that a file has stored. No bytes are an error."""
    return os.fsdecode(name)


# Processes

SNAPSHOT_SIGNAL: int = signal.SIGHUP

# Arguments of Popen for a child that no key at the terminal reaches.
AWAY_FROM_TERMINAL: dict[str, Any] = {"start_new_session": True}


def on_fork(**hooks: Callable[[], object]) -> None:
    """As `os.register_at_fork`."""
    os.register_at_fork(**hooks)


def hold_signals_over_fork(which: Callable[[], set[int]], in_child: Callable[[], None]) -> None:
    """At each fork, these signals wait until `in_child` has run.

    Python forgets a signal that reaches a new child before its hooks run; the kernel does not.
    Without this, a `terminate()` right after `start()` would now and then be lost.
    """
    masks: dict[int, Iterable[int]] = {}  # By thread, since any thread may fork.

    def block() -> None:
        if numbers := which():
            masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def unblock() -> None:
        if (mask := masks.pop(threading.get_ident(), None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    on_fork(after_in_child=in_child)
    on_fork(before=block, after_in_parent=unblock, after_in_child=unblock)


def end_pipe_reader(child: Popen[bytes]) -> None:
    """End a child that cleans up at the end of its input or at SIGTERM, and wait for it."""
    with child:  # A forked process may keep the pipe open, so closing it is not enough.
        child.terminate()


def become(words: list[str]) -> NoReturn:
    """Run a command in place of this process."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which would be inherited.
    os.execv(words[0], words)


def allowed_cpus() -> set[int]:
    """The numbers of the CPUs in this process's affinity mask."""
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none.
    return set(affinity(0) if affinity else range(os.cpu_count() or 1))


def pin_to_cpus(numbers: Iterable[int]) -> None:
    """Set that mask, where MPI's launchers do."""
    if pin := getattr(os, "sched_setaffinity", None):
        pin(0, numbers)


# The terminal


def quoted(word: str) -> str:
    """As it has to be typed in a shell."""
    import shlex

    return shlex.quote(word)


def set_output_encoding() -> None:
    """Let a command print any name, also into a pipe or a file. Here the locale sees to that."""


def is_closed_pipe(error: BaseException) -> bool:
    """Whether printing has failed because the reader has gone, as `head` does."""
    return isinstance(error, BrokenPipeError)
