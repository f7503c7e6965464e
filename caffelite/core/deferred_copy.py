"""A copy of a blob that is made only if something reads it."""

from __future__ import annotations

from caffelite.core.blob import Blob
from caffelite.core.step import Step, copy_step
from caffelite.core.storage import Storage


def with_deferred_copy(step: Step, source: Blob, target: Blob) -> Step:
    """`step`, which writes `source`. Afterwards `target` has the same values, at no cost yet."""
    shape, values, storage = source.shape, source.data_storage, target.data_storage

    def recipe(into: Storage) -> None:
        copy_step(Blob.over(values, shape), Blob.over(into, shape))()

    storage.depend_on([values])
    return Step(step.kernel).add(storage.forget_recipe).add(step).add(lambda: storage.defer(recipe))
