"""Copies of blobs that are made only if something reads them."""

from __future__ import annotations

from caffelite.core.blob import Blob
from caffelite.core.step import Step, copy_step
from caffelite.core.storage import Recipe, Shape, Storage


def recipe_for(storage: Storage, shape: Shape) -> Recipe | None:
    """One that gives the present values, or None if a script could change them unnoticed."""
    if storage.leased:
        return None
    retained = storage.retain()
    return lambda: Blob.over(retained.storage, shape).read()


def with_deferred_copy(step: Step, source: Blob, target: Blob) -> Step:
    """`step`, which writes `source`. Afterwards `target` has the same values, at no cost yet.

    The result lists no reads or writes, so it is for eager passes only.
    """
    shape, values, storage = source.shape, source.data_storage, target.data_storage

    def promise_copy() -> None:
        retained = values.retain()

        def make_copy(into: Storage) -> None:
            copy_step(Blob.over(retained.storage, shape), Blob.over(into, shape))()

        storage.hide(make_copy)

    # The last pass's promise is dropped first, or its values would be copied aside.
    return Step(step.kernel).add(storage.fill_zero).add(step).add(promise_copy)
