"""Log lines in glog's format, sent through the standard `logging` logger "caffelite"."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time

logger = logging.getLogger("caffelite")

_GLOG_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)


class _GlogHandler(logging.Handler):
    """Writes to whatever `sys.stderr` is at the time."""

    def emit(self, record: logging.LogRecord) -> None:
        if logger.propagate and logging.getLogger().handlers:
            return  # The program has set up logging; its own handlers show the record.
        try:
            _write_line(glog_line(record))
        except (OSError, ValueError):
            self.handleError(record)


def glog_line(record: logging.LogRecord) -> str:
    """`I0314 09:26:53.589793  7426 solver.py:218] text`, which log parsers rely on."""
    letter = "F" if record.levelno >= logging.CRITICAL else record.levelname[0]
    clock = time.strftime("%m%d %H:%M:%S", time.localtime(record.created))
    microseconds = int(record.created % 1 * 1e6)
    place = f"{threading.get_native_id():5d} {record.filename}:{record.lineno}"
    return f"{letter}{clock}.{microseconds:06d} {place}] {printable(record.getMessage())}"


def _write_line(line: str) -> None:
    if "tqdm" in sys.modules:  # Lines then scroll past a progress bar instead of through it.
        sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)
    else:
        print(line, file=sys.stderr)
    sys.stderr.flush()


def printable(text: str) -> str:
    """Escape control characters, so that a name can neither forge a line nor steer a terminal."""
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)


def _level_from_environment() -> int | None:
    value = os.environ.get("GLOG_minloglevel", "").strip()  # noqa: SIM112
    return int(value) if value.isdecimal() else None


def _set_level(glog_level: int) -> None:
    logger.setLevel(_GLOG_LEVELS[max(0, min(glog_level, len(_GLOG_LEVELS) - 1))])


def _follow_environment(record: logging.LogRecord) -> bool:
    """Scripts set GLOG_minloglevel before `import caffe`, but caffelite may be loaded by then."""
    global _last_from_environment
    level = _level_from_environment()
    if level is not None and level != _last_from_environment:
        _set_level(level)
    _last_from_environment = level
    return logger.isEnabledFor(record.levelno)


def init_log(level: int | None = None, to_stderr: bool = True) -> None:
    """Show log lines from `level` up: 0 information, 1 warnings, 2 errors.

    The default is `GLOG_minloglevel`, or else 0. With `to_stderr` false, lines go only to the
    handlers that the program has given to `logging`.
    """
    global _last_from_environment
    _last_from_environment = _level_from_environment()
    _set_level((_last_from_environment or 0) if level is None else level)
    if to_stderr:
        logger.addHandler(_handler)
    else:
        logger.removeHandler(_handler)


def log(message: str) -> None:
    """Write a line of the script's own to the log, at the information level."""
    logger.info("%s", message, stacklevel=2)


_handler = _GlogHandler()
logger.addHandler(_handler)
logger.addFilter(_follow_environment)
_last_from_environment = _level_from_environment()
if _last_from_environment is not None:
    init_log()
