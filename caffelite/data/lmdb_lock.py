"""Keeps an LMDB's writer from reusing pages while they are read, as the library's readers do.

That takes a read transaction of the library's. It lives in a process of its own, since a process
may not open one LMDB twice, and the script may have it open, or even be the writer.
"""

from __future__ import annotations

import os
import subprocess
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from caffelite import system

# It answers each of two requests with the newest transaction that lock.mdb knows, or with a reason.
# It reads no page of the tree, so damage cannot end it.
_HOLDER = """
import signal, sys, lmdb
signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # A reader must not leave its place taken.
def begin(environment):
    while True:
        try:
            return environment.begin()
        except lmdb.MapResizedError:  # The data has outgrown our map. 0 asks for the writer's size.
            environment.set_mapsize(0)
while sys.stdin.readline():
    try:
        with lmdb.open(sys.argv[1], readonly=True) as environment:
            with begin(environment) as held:
                print(held.id(), flush=True)
                sys.stdin.readline()
            with begin(environment) as newest:
                answer = newest.id()
        print(answer, flush=True)  # Only now, so that the lock is free once the reader goes on.
    except lmdb.Error as error:
        print(error, flush=True)
"""


class ReadLock:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._holder: _Holder | None = None
        self._last_answer = ""

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold it if that can be done. Afterwards, `was_obeyed_until` tells whether it helped."""
        holder, self._holder = self._holder, None  # After an exception, it may be out of step.
        try:
            if not (holder and holder.is_usable()):
                holder = _Holder(self._folder)
            self._last_answer = holder.ask()
        except OSError as error:
            holder, self._last_answer = None, str(error)
        try:
            yield
        finally:
            if holder and self._last_answer.isdecimal():
                self._last_answer = holder.ask()
        self._holder = holder

    def was_obeyed_until(self, transaction: int) -> bool:
        """A writer that takes no locks leaves lock.mdb behind. Any other lags by one at most."""
        return self._last_answer.isdecimal() and int(self._last_answer) >= transaction - 1

    @property
    def why_not(self) -> str:
        return "its writer takes no locks" if self._last_answer.isdecimal() else self._last_answer


class _Holder:
    """The process. It ends when this object is dropped, or when this process ends."""

    def __init__(self, folder: str) -> None:
        _require_lock_file(os.path.join(folder, "lock.mdb"))
        if getattr(sys, "frozen", False):  # There, sys.executable would start the app again.
            raise OSError("a frozen app has no Python to hold the lock")
        self._owner = os.getpid()
        import_path = os.pathsep.join(filter(os.path.isabs, map(str, sys.path)))
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-c", _HOLDER, folder],  # A sitecustomize might print.
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",  # Away from any folder of the user's that is called lmdb.
            env=os.environ | {"PYTHONPATH": import_path},
            **system.AWAY_FROM_TERMINAL,  # Ctrl-C must not end it within an iteration.
        )
        weakref.finalize(self, _end, self._process, self._owner)

    def is_usable(self) -> bool:
        """Not in a forked child, nor after a signal to the whole job has ended it."""
        return self._owner == os.getpid() and self._process.poll() is None

    def ask(self) -> str:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):  # It has ended, which the empty answer shows.
            self._process.stdin.write(b"\n")
        answer: bytes = self._process.stdout.readline()
        return answer.decode(errors="replace").strip() or "the process that locks it has ended"


def _require_lock_file(path: str) -> None:
    """On a read-only file system, the library takes no lock and does not say so."""
    if not os.path.exists(path):
        raise OSError("there is no lock.mdb")
    if not os.access(path, os.W_OK):
        raise OSError("lock.mdb is read-only")


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        system.end_pipe_reader(process)
