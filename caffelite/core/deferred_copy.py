"""A copy of a blob that is made only if something reads it."""

from __future__ import annotations

from caffelite.core.blob import Blob
from caffelite.core.step import Step, copy_step
from caffelite.core.storage import Storage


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
