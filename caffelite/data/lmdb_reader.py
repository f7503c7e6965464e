"""Reading an LMDB's data file, a B+ tree of pages, without the LMDB library.

The library maps the file and trusts it: a zeroed or garbled page ends the process with an abort or
a SIGBUS. It also may not be opened twice in a process, or used after a fork. Plain reads have none
of these limits, and leave a script free to open the same database itself. They take a lock only
while a writer is at work.
"""

from __future__ import annotations

import bisect
import os
import struct
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple, TypeVar

import numpy as np

from caffelite import system
from caffelite._kernels.lmdb_pages import big_values, branch_nodes, leaf_nodes, neighbours
from caffelite.data.backend import Value, key_text, lost_record
from caffelite.data.lmdb_lock import ReadLock
from caffelite.errors import FileError
from caffelite.formats.file_kinds import HEAD_BYTES, LMDB, mismatch

_T = TypeVar("_T")

_MAGIC = struct.pack("<I", 0xBEEFC0DE)
_SHORT_HEADER = 12  # Of a page, on a 32-bit machine.
_BRANCH, _LEAF = 1, 2  # Kinds of page.
_KIND_BITS = 0x0F
_NO_PAGE = 2**64 - 1
_MAX_DEPTH = 32
_KEPT_BRANCHES = 2048
_ATTEMPTS = 20

# After a page's header: magic, version, 16 bytes of mapping, the free pages' tree (whose first
# field is the page size), the records' tree, the last page, the transaction.
_META = struct.Struct("<4xI16xI44x4xHHQQQQQ8xQ")


class _Format(NamedTuple):
    version: int
    header: struct.Struct  # Page number, flags, and where the offsets of the nodes end.
    origin: int  # What those offsets count from.
    pads_keys: bool  # To an even size.


_FORMATS = (
    _Format(1, struct.Struct("<Q2xHH2x"), 0, False),  # LMDB 0.9, which Caffe uses.
    _Format(3, struct.Struct("<Q10xHH2x"), 24, True),  # LMDB 1.0.
)


class _Meta(NamedTuple):
    """The state after a commit. The first two pages hold the last two."""

    version: int
    page_size: int
    flags: int
    depth: int
    branch_pages: int
    leaf_pages: int
    overflow_pages: int
    entries: int
    root: int
    transaction: int


# A big value is its first page and its size. None stands for a named database.
_BigValue = tuple[int, int]
_Leaf = dict[bytes, bytes | _BigValue | None]


class LmdbReader:
    def __init__(self, folder: str) -> None:
        self._file = system.open_to_read(os.path.join(folder, "data.mdb"))
        weakref.finalize(self, os.close, self._file)
        self._branches: dict[int, tuple[list[bytes], list[int]]] = {}
        self._listed: _Leaf = {}  # The leaves behind the keys that were last asked for.
        self._lock, self._is_busy = ReadLock(folder), False
        self._format, self._page_size = self._identify()
        self._meta = self._newest_meta()
        self._check_meta()
        self.count: int | None = self._meta.entries

    def keys(self, start: bytes, limit: int) -> list[bytes]:
        return self._consistently(lambda: self._keys(start, limit))

    def values(self, keys: Sequence[bytes]) -> list[Value]:
        return self._consistently(lambda: self._values(keys))

    # The file as a whole

    def _identify(self) -> tuple[_Format, int]:
        self._size = os.fstat(self._file).st_size
        head = system.read_at(self._file, HEAD_BYTES, 0)
        for layout in _FORMATS:
            if head.startswith(_MAGIC, layout.header.size):
                meta = self._meta_at(layout.header.size)
                if meta.version != layout.version or not 256 <= meta.page_size <= 2**16:
                    raise FileError("the LMDB is damaged, or of an unknown version")
                return layout, meta.page_size
        raise FileError(_why_unknown(head))

    def _meta_at(self, offset: int) -> _Meta:
        return _Meta._make(_META.unpack(self._read(offset, _META.size)))

    def _newest_meta(self) -> _Meta:
        offset = self._format.header.size
        first, second = self._meta_at(offset), self._meta_at(self._page_size + offset)
        if first[:2] != second[:2]:  # Else we might fall back on the older state unnoticed.
            raise _damaged(1)
        return second if second.transaction > first.transaction else first

    def _check_meta(self) -> None:
        meta = self._meta
        if meta.flags or meta.depth > _MAX_DEPTH:
            raise FileError("the LMDB is damaged, or has duplicate, integer or reversed keys")
        pages = 2 + meta.branch_pages + meta.leaf_pages + meta.overflow_pages
        if self._size < pages * self._page_size:
            raise self._cut_short(pages * self._page_size)

    def _consistently(self, read: Callable[[], _T]) -> _T:
        """A writer leaves the pages of the newest commit alone, and any under a reader's lock."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            is_locked, fault = self._is_busy, None
            with self._lock.held() if is_locked else nullcontext():
                self._follow_writer()
                try:
                    result = read()
                except FileError as error:
                    fault = error.args[0]
                self._is_busy = self._follow_writer()
            is_safe = is_locked and self._lock.was_obeyed_until(self._meta.transaction)
            if fault is None and (is_safe or not self._is_busy):
                return result
            # Even under the lock, a commit may have been half written when it was read.
            if fault and (not self._is_busy or (is_safe and not attempts_left)):
                raise FileError(fault)
        raise FileError(
            "the LMDB changes faster than it can be read, and cannot be locked "
            f"({self._lock.why_not}). Wait for its writer to end."
        )

    def _follow_writer(self) -> bool:
        previous, self._meta = self._meta, self._newest_meta()
        if self._meta == previous:
            return False
        self._size, self._branches, self._listed = os.fstat(self._file).st_size, {}, {}
        self._check_meta()
        return True

    def _read(self, offset: int, size: int) -> bytes:
        content = system.read_at(self._file, size, offset) if offset + size <= self._size else b""
        if len(content) < size:
            raise self._cut_short(offset + size)
        return content

    def _read_spans(self, spans: list[range]) -> list[memoryview]:
        """They share a buffer, since the allocator hands many small ones back to the system."""
        if (end := max(span.stop for span in spans)) > self._size:
            raise self._cut_short(end)
        unused, parts = np.empty(sum(map(len, spans)), np.uint8).data, []
        for span in spans:
            part, unused = unused[: len(span)], unused[len(span) :]
            parts.append(part)
            while part:  # One call reads 2 GiB at most.
                if not (count := system.read_into(self._file, part, span.stop - len(part))):
                    raise self._cut_short(span.stop)
                part = part[count:]
        return parts

    def _cut_short(self, needed: int) -> FileError:
        return FileError(
            f"the LMDB is cut short or damaged: data.mdb has {os.fstat(self._file).st_size:,} "
            f"bytes, but needs {needed:,} or more. Copy or make it again."
        )

    # The tree

    def _keys(self, start: bytes, limit: int) -> list[bytes]:
        listed: _Leaf = {}
        for leaf in self._leaves(start):
            if not listed:
                leaf = {key: value for key, value in leaf.items() if key >= start}
            elif min(leaf) <= next(reversed(listed)):
                raise FileError("the LMDB is damaged: its keys are out of order")
            listed.update(leaf)
            if len(listed) >= limit:
                break
        self._listed = listed
        return list(listed)[:limit]

    def _values(self, keys: Sequence[bytes]) -> list[Value]:
        entries = [self._listed.get(key) or self._look_up(key) for key in keys]
        places = [entry for entry in entries if isinstance(entry, tuple)]
        big = iter(self._big_values(places) if places else ())
        return [next(big) if isinstance(entry, tuple) else entry for entry in entries]

    def _look_up(self, key: bytes) -> bytes | _BigValue:
        leaf = next(self._leaves(key), {})
        if key not in leaf:
            raise lost_record(key)
        if (value := leaf[key]) is None:
            raise FileError(
                f'"{key_text(key)}" is a named database within the LMDB, not a record. '
                "As in Caffe, only the main database is read, so write the records there."
            )
        return value

    def _leaves(self, start: bytes) -> Iterator[_Leaf]:
        """The leaves in order, from the one where `start` belongs."""
        if self._meta.root == _NO_PAGE:
            return iter(())
        return map(self._leaf, self._leaf_pages(self._meta.root, self._meta.depth, start))

    def _leaf_pages(self, page: int, depth: int, start: bytes) -> Iterator[int]:
        if depth <= 1:
            yield page
            return
        keys, children = self._branch(page)
        # The first key of a branch means nothing: its child takes all below the second.
        for index in range(bisect.bisect_right(keys, start, lo=1) - 1, len(children)):
            yield from self._leaf_pages(children[index], depth - 1, start)
            start = b""

    # Single pages

    def _branch(self, number: int) -> tuple[list[bytes], list[int]]:
        if number not in self._branches:
            branch = branch_nodes(*self._page(number, _BRANCH))
            if branch is None:
                raise _damaged(number)
            if len(self._branches) >= _KEPT_BRANCHES:
                self._branches = {}
            self._branches[number] = branch
        return self._branches[number]

    def _leaf(self, number: int) -> _Leaf:
        leaf = leaf_nodes(*self._page(number, _LEAF), self._format.pads_keys)
        if leaf is None:
            raise _damaged(number)
        return leaf

    def _page(self, number: int, kind: int) -> tuple[bytes, int, int, int]:
        """Its content, the size of its header, its number of nodes, and their offsets' origin."""
        _, header, origin, _ = self._format
        page = self._read(number * self._page_size, self._page_size)
        own_number, flags, offsets_end = header.unpack_from(page)
        if own_number != number or flags & _KIND_BITS != kind:
            raise _damaged(number)
        return page, header.size, (offsets_end + origin - header.size) // 2, origin

    def _big_values(self, places: list[_BigValue]) -> list[memoryview]:
        """Those that follow each other in the file, as they mostly do, are read together."""
        sizes = self._page_size, self._format.header.size
        runs = neighbours(places, *sizes)
        contents = self._read_spans([span for span, _ in runs])
        values: list[memoryview] = []
        for (_, run), content in zip(runs, contents, strict=True):
            found = big_values(content, run, *sizes)
            if len(found) < len(run):
                raise _damaged(run[len(found)][0])
            values += found
        return values


def _why_unknown(head: bytes) -> str:
    is_swapped = _MAGIC[::-1] in head[:32]
    if not (is_swapped or head.startswith(_MAGIC, _SHORT_HEADER)):
        return mismatch(head, "file data.mdb", expected=LMDB)
    return (
        f"the LMDB was written on a {'big-endian' if is_swapped else '32-bit'} machine, and opens "
        "only on such a one. Move it with mdb_dump there and mdb_load here, or make it again."
    )


def _damaged(page: int) -> FileError:
    return FileError(f"page {page:,} of the LMDB is damaged; copy or make the database again")
