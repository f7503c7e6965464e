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

# It answers each of two requests with the newest transaction that lock.mdb knows, or with a reason.
# It reads no page of the tree, so damage cannot end it.
_HOLDER = """
import signal, sys, lmdb
signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # A reader must not leave its place taken.
while sys.stdin.readline():
    try:
        with lmdb.open(sys.argv[1], readonly=True) as environment, environment.begin() as held:
            print(held.id(), flush=True)
            if sys.stdin.readline():
                print(environment.begin().id(), flush=True)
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
        if not os.path.exists(os.path.join(self._folder, "lock.mdb")):
            self._last_answer = "there is no lock.mdb"
            yield
            return
        if holder is None or holder.pid != os.getpid():
            holder = _Holder(self._folder)
        self._last_answer = holder.ask()
        try:
            yield
        finally:
            if self._last_answer.isdecimal():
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
        self.pid = os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _HOLDER, folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",  # Away from any folder of the user's that is called lmdb.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
            start_new_session=True,  # Ctrl-C must not end it within an iteration.
        )
        weakref.finalize(self, _end, self._process, self.pid)

    def ask(self) -> str:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")
        answer: bytes = self._process.stdout.readline()
        return answer.decode(errors="replace").strip() or "the process that locks it has ended"


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with process:  # A forked child may keep the pipe open, so closing it is not enough.
            process.terminate()
