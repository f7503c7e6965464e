"""`eval_type: "detection"`: the mean average precision of DetectionEvaluate's rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from caffelite.core.storage import Array
from caffelite.errors import DataError
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import SolverParameter
from caffelite.solvers.scores import Evaluation

# Each takes the precision at the first, second and later true detections, and the number of truths.


def _integral(precisions: Array, truths: int) -> float:
    return float(precisions.sum() / truths)


def _max_integral(precisions: Array, truths: int) -> float:
    return _integral(np.maximum.accumulate(precisions[::-1]), truths)


def _eleven_point(precisions: Array, truths: int) -> float:
    # Rounded as in the SSD fork, whose figures are the published ones: a recall of 7/10 is < 0.7.
    recalls = (np.arange(1, len(precisions) + 1) / truths).astype(np.float32).astype(np.float64)
    return float(np.mean([precisions[recalls >= j / 10].max(initial=0) for j in range(11)]))


AP_VERSIONS: dict[str, Callable[[Array, int], float]] = {
    "Integral": _integral,
    "MaxIntegral": _max_integral,
    "11point": _eleven_point,
}


def average_precision(scores: Array, is_true: Array, truths: int, version: str) -> float:
    """Of one class's detections. It is 0 if there are no truths."""
    ranks = np.flatnonzero(is_true[np.argsort(-scores, kind="stable")]) + 1
    return AP_VERSIONS[version](np.arange(1, len(ranks) + 1) / ranks, truths) if truths else 0.0


class DetectionEvaluation(Evaluation):
    """An output of shape (1, 1, R, 5) gives one number, its mAP. The others give their means."""

    def __init__(self, net: Net, param: SolverParameter) -> None:
        super().__init__(net)
        self._param = param
        self._rows: dict[str, list[Array]] = defaultdict(list)

    def _add(self, name: str, values: Array) -> None:
        shape = engine_of(self._net).blobs[name].shape
        if len(shape) == 4 and (shape[:2], shape[3]) == ((1, 1), 5):
            self._rows[name].append(values.reshape(-1, 5).copy())
        else:
            super()._add(name, values)

    @property
    def means(self) -> dict[str, Array]:
        if self._batches and not self._rows:
            logger.warning('eval_type is "detection", but no output comes from DetectionEvaluate.')
        means = super().means
        means |= {name: self._mean_precision(name) for name in self._rows}
        return {name: means[name] for name in engine_of(self._net).output_names if name in means}

    def _mean_precision(self, name: str) -> Array:
        rows = np.concatenate(self._rows[name])
        counts = rows[rows[:, 0] == -1]
        if not np.isfinite(counts).all():
            raise DataError(f'the output "{name}" is not DetectionEvaluate\'s: it has a NaN or inf')
        verdicts = rows[(rows[:, 0] != -1) & rows[:, 3:].any(1)]
        precisions, absent = [], []
        for label in np.unique(counts[:, 1]).tolist():
            truths = int(counts[counts[:, 1] == label, 2].sum(dtype=np.float64))
            scores, is_true = verdicts[verdicts[:, 1] == label, 2:4].T
            precisions.append(average_precision(scores, is_true, truths, self._param.ap_version))
            absent += [] if truths else [f"{label:g}"]
            if self._param.show_per_class_result:
                logger.info("class%d: %g", label, precisions[-1])
        if absent:
            logger.warning(
                "The test has no true box of class %s. Such a class counts as 0 in %s.",
                *(", ".join(absent), name),
            )
        return np.array([sum(precisions) / max(len(precisions), 1)])
