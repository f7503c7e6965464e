"""Parts of an open file that can be sliced like a memoryview, and are read only when asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

from caffelite.errors import FileError


@dataclass(frozen=True)
class FileSpan:
    """Not a memory map: that would kill the process if another program shortened the file."""

    stream: BinaryIO
    start: int
    stop: int
    allocate: Callable[[int], Any]  # Gives a writable buffer of so many bytes.

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, part: slice) -> FileSpan:
        start, stop, _ = part.indices(len(self))
        return replace(self, start=self.start + start, stop=self.start + max(start, stop))

    def __bytes__(self) -> bytes:
        return bytes(self._read_into(bytearray(len(self))))

    def read(self) -> Any:
        """The bytes, in a new buffer from `allocate`."""
        return self._read_into(self.allocate(len(self)))

    def _read_into(self, buffer: Any) -> Any:
        self.stream.seek(self.start)
        if self.stream.readinto(buffer) != len(self):  # type: ignore[attr-defined]
            raise FileError("the file became shorter while it was being read")
        return buffer
