"""Notices a rank that waits and waits for the others, as when a link has gone. MPI never does."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Mapping

from caffelite.errors import UsageError
from caffelite.logs import logger

_VARIABLE = "CAFFELITE_MPI_TIMEOUT"
_WARNING_SECONDS = 300
_GLANCE_SECONDS = 0.5


def timeout_in(environ: Mapping[str, str]) -> float:
    """None by default, since a script may keep one rank busy for hours, and rightly."""
    text = environ.get(_VARIABLE, "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise UsageError(f'{_VARIABLE} must be a whole number of seconds above 0, not "{text}"')
    return int(text) if text else math.inf


class StallWatch:
    """Times its `with` blocks from another thread, since no exception can end a call of MPI."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._since: float | None = None
        threading.Thread(target=self._watch, name="caffelite-stalls", daemon=True).start()

    def __enter__(self) -> None:
        self._since = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._since = None

    def _watch(self) -> None:
        warned_of = None
        while True:
            time.sleep(_GLANCE_SECONDS)
            since = self._since
            waited = 0 if since is None else time.monotonic() - since
            news = f"no answer from the other ranks for {waited:.0f} s; a link or host may be down"
            if waited > self._timeout:
                logger.critical("%s. Resume from the last snapshot.", news)
                os._exit(1)  # MPI_Abort would need the network.
            if waited > _WARNING_SECONDS and since != warned_of:
                logger.warning("There has been %s. %s ends such a job.", news, _VARIABLE)
                warned_of = since
