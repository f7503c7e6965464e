"""A progress bar on stderr, shown only when that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from caffelite.core import context

T = TypeVar("T")


@contextmanager
def progress_bar(total: int | None, unit: str, initial: int = 0) -> Iterator[Callable[[], object]]:
    """Give a function that moves the bar on by one. Log lines scroll past above it."""
    if not sys.stderr.isatty() or context.rank != 0:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(total=total, initial=initial, unit=f" {unit}", leave=False) as bar:
        yield bar.update


def progress(items: Iterable[T], unit: str, total: int | None = None) -> Iterator[T]:
    """Iterate with a bar, as in `for line in progress(lines, "images")`."""
    with progress_bar(len(items) if isinstance(items, Sized) else total, unit) as advance:
        for item in items:
            yield item
            advance()
