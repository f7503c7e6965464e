"""GradientChecker: the objectives, and the comparison of their two gradients."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from caffelite.core import context
from caffelite.core.blob import Blob, BlobVec
from caffelite.core.layer import Blobs, Layer, describe
from caffelite.core.storage import Array, Shape
from caffelite.errors import UsageError
from caffelite.gradient_check.trial import (
    Trial,
    Variable,
    keeping_randomness,
    keeping_state,
    reseed,
    set_up,
    wanting_all_gradients,
)
from caffelite.proto.caffe_pb2 import LayerParameter

_WORST_SHOWN = 5


class GradientError(AssertionError):
    """A layer's backward disagrees with finite differences of its forward."""


class _Net(Protocol):
    """The part of pycaffe's Net that the checker uses."""

    @property
    def layers(self) -> list[Layer]: ...
    @property
    def _blobs(self) -> BlobVec: ...
    @property
    def _inputs(self) -> list[int]: ...
    def _bottom_ids(self, index: int) -> list[int]: ...
    def _top_ids(self, index: int) -> list[int]: ...
    def _forward(self, first: int, last: int) -> float: ...
    def reshape(self) -> None: ...


class _Comparison(NamedTuple):
    """Both gradients by one element of a variable, for one objective or for several."""

    variable: Variable
    element: int
    analytic: Array
    numeric: Array
    first_output: int | None  # The objectives are outputs from this one on; None: a sum of them.


class GradientChecker:
    """Compares a layer's gradients, for its parameters and bottoms, with central differences.

    Two values agree if they differ by at most `threshold * max(|analytic|, |numeric|, 1)`; a NaN
    never does. Elements with `kink - kink_range <= |x| <= kink + kink_range` are skipped. Random
    draws are repeated from `seed` in every forward. A failed check raises GradientError.

    The methods that take a layer set it up themselves; parameters that it has already keep their
    values. `check_bottom` picks one bottom. By default all are checked but those without a
    gradient, for which the layer's `allows_force_backward` is false. Afterwards inputs, parameters,
    diffs and random generators are exactly as they were.
    """

    def __init__(
        self,
        stepsize: float,
        threshold: float,
        seed: int = 1701,
        kink: float = 0.0,
        kink_range: float = -1.0,
    ) -> None:
        if not (0 < stepsize < math.inf and 0 <= threshold < math.inf):
            raise UsageError(
                f"stepsize must be above 0 and threshold at least 0, not {stepsize} and {threshold}"
            )
        self.stepsize, self.threshold, self.seed = stepsize, threshold, seed
        self.kink, self.kink_range = kink, kink_range

    def check_gradient(
        self, layer: Layer, bottom: Blobs, top: Blobs, check_bottom: int | None = None
    ) -> None:
        """Check the gradient of half the sum of squares of all tops, a loss like any other."""
        with self._set_up_trial(layer, bottom, top, check_bottom) as trial:
            comparisons = self._of_sum(
                trial, trial.outputs, lambda high, low: (high - low) @ (high + low) / 2
            )
            self._judge(layer, trial, comparisons)

    def check_gradient_single(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        check_bottom: int | None,
        top_id: int,
        top_data_id: int,
    ) -> None:
        """Check the gradient of one element of `top[top_id]`, given by its flat index."""
        with self._set_up_trial(layer, bottom, top, check_bottom) as trial:
            if not (0 <= top_id < len(top) and 0 <= top_data_id < top[top_id].count):
                raise UsageError(
                    f"top {top_id} has no element {top_data_id}; the tops are {trial.top_shapes}"
                )
            output = trial.top_bounds[top_id] + top_data_id
            self._judge(layer, trial, self._of_outputs(trial, range(output, output + 1)))

    def check_gradient_exhaustive(
        self, layer: Layer, bottom: Blobs, top: Blobs, check_bottom: int | None = None
    ) -> None:
        """Check the gradient of every element of every top."""
        with self._set_up_trial(layer, bottom, top, check_bottom) as trial:
            self._judge(layer, trial, self._of_outputs(trial, range(trial.outputs.size)))

    def check_gradient_eltwise(
        self, layer: Layer, bottom: Blobs, top: Blobs, check_bottom: int | None = None
    ) -> None:
        """In a few passes, check a layer whose element i depends on the bottoms' element i only."""
        with self._set_up_trial(layer, bottom, top, check_bottom) as trial:
            blobs = [*(variable.blob for variable in trial.bottoms), *top]
            if len({blob.count for blob in blobs}) != 1:
                shapes = [blob.shape for blob in blobs]
                raise UsageError(f"bottoms and tops of shapes {shapes} are not element-wise")
            self._judge(layer, trial, self._of_elements(trial))

    def check_gradient_net(self, net: _Net) -> None:
        """Run a net forward, checking each layer exhaustively on the values that reach it."""
        net.reshape()
        blobs = net._blobs
        stateful = [layer for i, layer in enumerate(net.layers) if net._bottom_ids(i)]
        with keeping_state(stateful, [blobs[i] for i in net._inputs]):
            for index, layer in enumerate(net.layers):
                bottom = BlobVec(_copy_of(blobs[i]) for i in net._bottom_ids(index))
                top = BlobVec(Blob(blobs[i].shape, blobs[i].dtype) for i in net._top_ids(index))
                self._check_in_net(layer, bottom, top)
                net._forward(index, index)

    def _check_in_net(self, layer: Layer, bottom: Blobs, top: Blobs) -> None:
        chosen = _chosen_bottoms(layer, bottom, None)
        if not (top and (chosen or layer.blobs)):
            return
        try:
            with self._trial(layer, bottom, top, chosen) as trial:
                self._judge(layer, trial, self._of_outputs(trial, range(trial.outputs.size)))
        finally:
            context.rebind_all()  # The layer has been shaped for blobs that are not the net's.

    @contextmanager
    def _set_up_trial(
        self, layer: Layer, bottom: Blobs, top: Blobs, check_bottom: int | None
    ) -> Iterator[Trial]:
        with keeping_randomness(layer):
            reseed(layer, self.seed)
            set_up(layer, bottom, top)
        chosen = _chosen_bottoms(layer, bottom, check_bottom)
        if not (top and (chosen or layer.blobs)):
            raise UsageError(f"{_name(layer)} has no gradient to check")
        with self._trial(layer, bottom, top, chosen) as trial:
            yield trial

    @contextmanager
    def _trial(self, layer: Layer, bottom: Blobs, top: Blobs, chosen: list[int]) -> Iterator[Trial]:
        with (
            keeping_randomness(layer),
            keeping_state([layer], [*top, *bottom]),
            wanting_all_gradients(layer),
        ):
            yield Trial(layer, bottom, top, chosen, self.seed)

    # The objectives. Each takes all its analytic gradients before any value is moved.

    def _of_sum(
        self,
        trial: Trial,
        output_diff: Array,
        rise: Callable[[Array, Array], Array],
        first_variable: int = 0,
    ) -> Iterator[_Comparison]:
        """For a sum over the outputs, with this diff, that rises so much from low to high."""
        pairs = list(zip(trial.variables, trial.gradients(output_diff), strict=True))
        for variable, gradient in pairs[first_variable:]:
            for index in self._away_from_kink(variable):
                high, low, distance = trial.straddle(variable, index, self.stepsize)
                numeric = np.atleast_1d(rise(high, low) / distance)
                yield _Comparison(variable, index, gradient[index : index + 1], numeric, None)

    def _of_outputs(self, trial: Trial, outputs: range) -> Iterator[_Comparison]:
        """For each of these outputs. One pair of forwards serves them all."""
        jacobians = [
            np.empty((len(outputs), v.values.size), v.values.dtype) for v in trial.variables
        ]
        for row, output in enumerate(outputs):
            gradients = trial.gradients(np.arange(trial.outputs.size) == output)
            for jacobian, gradient in zip(jacobians, gradients, strict=True):
                jacobian[row] = gradient
        for variable, jacobian in zip(trial.variables, jacobians, strict=True):
            for index in self._away_from_kink(variable):
                high, low, distance = trial.straddle(variable, index, self.stepsize)
                numeric = (high - low)[outputs.start : outputs.stop] / distance
                yield _Comparison(variable, index, jacobian[:, index], numeric, outputs.start)

    def _of_elements(self, trial: Trial) -> Iterator[_Comparison]:
        """All elements move at once. Uneven diffs expose a backward that mixes elements up."""
        weights = np.random.default_rng(self.seed).uniform(1, 2, trial.outputs.size)
        weights[1::2] *= -1
        for start, stop in zip(trial.top_bounds, trial.top_bounds[1:], strict=False):
            output_diff = np.zeros_like(weights)
            output_diff[start:stop] = weights[start:stop]
            for variable, gradient in zip(
                trial.bottoms, trial.gradients(output_diff), strict=False
            ):
                high, low, distance = trial.straddle(variable, slice(None), self.stepsize)
                analytic, numeric = (
                    gradient / weights[start:stop],
                    (high - low)[start:stop] / distance,
                )
                for i in self._away_from_kink(variable):
                    yield _Comparison(
                        variable, i, analytic[i : i + 1], numeric[i : i + 1], start + i
                    )
        if trial.params:
            yield from self._of_sum(
                trial, weights, lambda high, low: (high - low) @ weights, len(trial.bottoms)
            )

    def _away_from_kink(self, variable: Variable) -> Iterable[int]:
        size = np.abs(variable.values.astype(np.float64))
        near = (self.kink - self.kink_range <= size) & (size <= self.kink + self.kink_range)
        return map(int, np.flatnonzero(~near))

    # The verdict

    def _judge(self, layer: Layer, trial: Trial, comparisons: Iterable[_Comparison]) -> None:
        compared = failed = 0
        worst: list[tuple[float, str]] = []
        with np.errstate(all="ignore"):
            for comparison in comparisons:
                errors = _relative_errors(comparison.analytic, comparison.numeric)
                wrong = np.flatnonzero(errors > self.threshold)
                compared, failed = compared + errors.size, failed + wrong.size
                if wrong.size:
                    at = int(errors.argmax())
                    worst.append((float(errors[at]), _explain(trial, comparison, at)))
        if failed:
            worst.sort(key=lambda entry: -entry[0])
            lines = "".join(f"\n  {text}" for _, text in worst[:_WORST_SHOWN])
            raise GradientError(
                f"{_name(layer)}: {failed:,} of {compared:,} gradients are off by more than "
                f"{self.threshold:g} (step {self.stepsize:g}). The worst:{lines}"
            )


def _relative_errors(analytic: Array, numeric: Array) -> Array:
    errors = abs(analytic - numeric) / np.maximum(np.maximum(abs(analytic), abs(numeric)), 1)
    return np.where(np.isnan(errors), np.inf, errors)


def _explain(trial: Trial, comparison: _Comparison, at: int) -> str:
    variable, index, analytic, numeric, first_output = comparison
    objective = ""
    if first_output is not None:
        top = bisect.bisect_right(trial.top_bounds, first_output + at) - 1
        element = _element(first_output + at - trial.top_bounds[top], trial.top_shapes[top])
        objective = f", for top[{top}] {element}"
    return (
        f"{variable.name} {_element(index, variable.blob.shape)} = {variable.values[index]:.6g}"
        f"{objective}: analytic {analytic[at]:.6g}, numeric {numeric[at]:.6g}"
    )


def _element(index: int, shape: Shape) -> str:
    place = tuple(map(int, np.unravel_index(index, shape))) if len(shape) > 1 else ()
    return f"index {index} {place}" if place else f"index {index}"


def _name(layer: Layer) -> str:
    has_definition = isinstance(layer.param, LayerParameter) and layer.param.name
    is_built_in = type(layer).forward is Layer.forward
    return describe(layer.param) if has_definition or is_built_in else type(layer).__name__


def _chosen_bottoms(layer: Layer, bottom: Sequence[Blob], check_bottom: int | None) -> list[int]:
    """As in Caffe, -1 also means all, and -2 means none."""
    if check_bottom is None or check_bottom == -1:
        return [index for index in range(len(bottom)) if layer.allows_force_backward(index)]
    if check_bottom >= len(bottom):
        raise UsageError(f"check_bottom is {check_bottom}, but there are {len(bottom)} bottom(s)")
    return [check_bottom] if check_bottom >= 0 else []


def _copy_of(blob: Blob) -> Blob:
    copy = Blob(blob.shape, blob.dtype)
    copy.overwrite()[...] = blob.read()
    return copy
