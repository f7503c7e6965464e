"""A pytest plugin: skips the tests that need what this system lacks, and counts them by feature.

Such a test says `@pytest.mark.posix("fork")`, with a name from the table below.
"""

import os
import sys
from collections import Counter

import pytest

from caffelite.system import extras

_IS_POSIX = os.name == "posix"
FEATURES = {
    "/dev/fd": _IS_POSIX,
    "/proc": sys.platform == "linux",
    "deleting open files": _IS_POSIX,
    "ELF libraries": sys.platform == "linux",
    "file modes": _IS_POSIX,
    "fork": _IS_POSIX,
    "kill": _IS_POSIX,  # A signal from another process, or one that Windows lacks.
    "maps past a file's end": _IS_POSIX,  # For LMDB 1.0. Windows has them, but Wine 8 does not.
    "MPICH": _IS_POSIX,
    "named pipes": _IS_POSIX,
    "names of any bytes": sys.platform == "linux",
    "resource limits": _IS_POSIX,
    "sh": _IS_POSIX,
    "shared file locks": _IS_POSIX,
    "symbolic links": _IS_POSIX,
}


# Only where the extra leaves plyvel out. Elsewhere, its absence fails the tests.
HAS_LEVELDB = extras.why_left_out("plyvel", extras.this_host()) is None
needs_leveldb = pytest.mark.skipif(not HAS_LEVELDB, reason="needs plyvel, which has no wheel here")


def write_command(path, words):
    """A command that starts this Python with these words, and with its own arguments."""
    if _IS_POSIX:
        path.write_text(f'#!/bin/sh\nexec "{sys.executable}" {words} "$@"\n')
        path.chmod(0o755)
    else:
        path.with_suffix(".bat").write_text(f'@"{sys.executable}" {words} %*\n')


def pytest_configure(config):
    config.addinivalue_line("markers", "posix(feature): skipped on a system without that feature")


def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("posix"):
            if not FEATURES[mark.args[0]]:
                item.add_marker(pytest.mark.skip(reason=f"needs {mark.args[0]}"))


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reports)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"skipped {count}: {reason}")
