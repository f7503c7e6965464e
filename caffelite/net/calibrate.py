"""Runs a net on sample batches in float32, and notes what int8 needs to know."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from caffelite.core.blob import Blob, real_array
from caffelite.core.storage import Array
from caffelite.errors import CaffeliteError, DataError, ShapeError, UsageError, located
from caffelite.narrow.calibration import Calibration, Contents, LayerRecord
from caffelite.narrow.statistics import Statistics
from caffelite.net.engine import Engine
from caffelite.net.lineage import Lineage, weights_digest
from caffelite.net.ranges import RangePlan
from caffelite.net.sensitivity import Sample, fill, harmful_layers

Batches = Iterable[Mapping[str, ArrayLike]] | int

_TRIAL_ROWS = 8  # Of the first batches, which are kept to try layers in int8 on.


def calibrate(engine: Engine, batches: Batches) -> Calibration:
    with located(file=engine.file):
        if engine.precision.obstacle:
            raise UsageError(f"cannot calibrate: {engine.precision.obstacle}")
        survey = _Survey(engine)
        with _inputs_restored(engine):
            for index, batch in enumerate(_checked(engine, batches)):
                survey.run(batch, f"batch {index} (counting from 0)")
            if not survey.samples:
                raise UsageError("calibrate needs at least one batch, but got none")
            ranges = survey.plan.ranges(survey.found)
            harmful = harmful_layers(engine, survey.lineage, ranges, survey.samples)
    records = [
        LayerRecord(node.name, survey.lineage.digests[node], weights_digest(node), node in harmful)
        for node in engine.nodes
        if node.layer.blobs
    ]
    return Calibration(Contents(records, ranges))


def _checked(engine: Engine, batches: Any) -> Iterable[Any]:
    names = engine.input_names
    if isinstance(batches, numbers.Integral) != (not names):
        wanted = f"batches such as [{{{names[0]!r}: array}}]" if names else "a number of batches"
        source = f"the inputs {names}" if names else "a data layer and no inputs"
        raise UsageError(f"the net has {source}, so calibrate takes {wanted}")
    if not names:
        return ({} for _ in range(batches))
    if not isinstance(batches, Iterable):
        raise UsageError(f"calibrate takes an iterable of batches, not {type(batches).__name__}")
    return [batches] if isinstance(batches, Mapping) else batches


@contextmanager
def _inputs_restored(engine: Engine) -> Iterator[None]:
    before = {engine.blobs[name]: engine.blobs[name].read().copy() for name in engine.input_names}
    try:
        yield
    finally:
        fill(before)
        engine.replan()
    engine.reshape()


class _Survey:
    """Runs layer by layer, since a value that a later layer overwrites has a range of its own."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.lineage = engine, Lineage(engine.nodes)
        self.plan = RangePlan(self.lineage)
        self.found: dict[str, Statistics] = {}
        self.samples: list[Sample] = []
        self._rows = 0

    def run(self, batch: Any, label: str) -> None:
        engine, sample = self._engine, dict[Blob, Array]()
        try:
            fill(self._inputs(batch))
            for index, node in enumerate(engine.nodes):
                engine.plan.forward(range(index, index + 1))
                if not node.bottom:
                    sample.update((blob, blob.read().copy()) for blob in node.top)
                for name, blob in zip(self.lineage.tops[node], node.top, strict=False):
                    if self.lineage.producers[name] is node:
                        self._note(name, blob, is_source=not node.bottom)
        except CaffeliteError as error:
            error.args = (f"in {label}, {error.args[0]}", *error.args[1:])
            raise
        if self._rows < _TRIAL_ROWS:
            self.samples.append(sample)
            self._rows += max((len(array) for array in sample.values() if array.ndim), default=1)

    def _inputs(self, batch: Any) -> dict[Blob, Array]:
        names, arrays = self._engine.input_names, {}
        if not isinstance(batch, Mapping) or batch.keys() != set(names):
            given = list(batch) if isinstance(batch, Mapping) else type(batch).__name__
            raise UsageError(f"expected a dict with an array for each of {names}, but got {given}")
        for name in names:
            blob, array = self._engine.blobs[name], real_array(batch[name], f'"{name}"', DataError)
            if array.ndim != len(blob.shape) or array.size == 0:
                raise ShapeError(
                    f'the array for "{name}" has shape {array.shape}, but the blob has {blob.shape}'
                )
            arrays[blob] = array
        return arrays

    def _note(self, name: str, blob: Blob, *, is_source: bool) -> None:
        if name in self.plan.names and blob.count:
            statistics = self.found.setdefault(name, Statistics(blob.shape[1]))
            is_finite = statistics.add(blob.read())
        else:
            is_finite = not is_source or bool(np.isfinite(blob.read()).all())
        if not is_finite:
            value = "a NaN" if np.isnan(blob.read()).any() else "an infinity"
            raise DataError(f'"{name}" has {value}; calibration needs finite values')
