"""Ownership of native objects: released exactly once, and never while something uses them."""

import os
import weakref
from collections.abc import Callable
from ctypes import c_void_p
from typing import NoReturn, TypeVar

ResourceT = TypeVar("ResourceT", bound="Resource")


class Resource:
    """Something that can be closed: by `close()`, by a `with` block, or by garbage collection.

    It keeps the resources that it depends on alive, and closing one of those closes it first.
    """

    # An object whose __init__ failed or never ran counts as closed.
    _closed = True
    _closed_by = ""
    _finalizer: Callable[[], object] | None = None

    def __init__(self, address: int, *needs: "Resource") -> None:
        for resource in needs:
            resource._require_open()
        self._address = c_void_p(address)
        self._needs = needs
        self._dependents: weakref.WeakSet[Resource] = weakref.WeakSet()
        self._closed = False
        for resource in needs:
            resource._dependents.add(self)

    def _release_with(self, release: Callable[[int], object], *outliving: object) -> None:
        """Own the address. No argument may refer to this object, or it would never die."""
        finalizer = weakref.finalize(
            self, _release, release, self.pointer, os.getpid(), (self._needs, outliving)
        )
        # At exit the driver may have shut down already, and it frees everything anyway.
        finalizer.atexit = False
        self._finalizer = finalizer

    @property
    def closed(self) -> bool:
        return self._closed

    @property
    def pointer(self) -> int:
        """The native address or handle, for passing to other libraries."""
        self._require_open()
        return self._address.value or 0

    def close(self) -> None:
        """Release it, after everything that depends on it. Closing again does nothing."""
        self._close("")

    def _close(self, cause: str) -> None:
        if self._closed:
            return
        self._closed, self._closed_by = True, cause
        for dependent in list(self._dependents):
            dependent._close(cause or type(self).__name__)
        self._needs = ()
        if self._finalizer:
            self._finalizer()

    def _require_open(self) -> None:
        if self._closed:
            cause = f", because a {self._closed_by} that it uses was" if self._closed_by else ""
            raise ValueError(f"this {type(self).__name__} is closed{cause}")

    def _describe(self) -> str:
        """What `repr` shows between the parentheses while this is open."""
        return f"0x{self.pointer:x}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'closed' if self._closed else self._describe()})"

    def __enter__(self: ResourceT) -> ResourceT:
        self._require_open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is a native object: it cannot be copied")


def _release(
    release: Callable[[int], object], address: int, owner_pid: int, _kept_alive: object
) -> None:
    if os.getpid() == owner_pid:  # A forked child must not call CUDA, even to free.
        release(address)
