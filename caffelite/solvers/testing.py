"""Runs a solver's test nets. The root rank does the work, and the others wait for it."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence

from caffelite.core.storage import Array
from caffelite.errors import UsageError
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import SolverParameter
from caffelite.solvers import scores
from caffelite.solvers.detection import DetectionEvaluation
from caffelite.solvers.ranks import Ranks

Means = dict[str, Array]


class Tests:
    """The test nets, which take on the training net's weights by layer name."""

    def __init__(self, param: SolverParameter, nets: Sequence[Net], ranks: Ranks) -> None:
        self._param, self._ranks = param, ranks
        self._trained, *self.nets = nets
        if param.eval_type != "detection":
            for net in self.nets:
                scores.warn_of_detections(net)

    def share_weights(self) -> None:
        for net in self.nets:
            net.share_with(self._trained)

    def run_all(self, iteration: int, wants_stop: Callable[[], bool]) -> Means:
        """Returns the first net's means on the root, and nothing on other ranks."""
        self.share_weights()
        count = min(len(self.nets), len(self._param.test_iter)) if self._ranks.is_root else 0
        results = [self._evaluate(index, iteration, wants_stop) for index in range(count)]
        return results[0] if results else {}

    def run_one(self, index: int, iteration: int) -> dict[str, float | Array]:
        """Returns the means on every rank: single values as floats, others in their shapes."""
        if not 0 <= index < len(self.nets):
            raise UsageError(
                f"there is no test net #{index}: the solver has {len(self.nets)}, "
                "one for each test_iter"
            )
        if not any(self._param.test_iter[index : index + 1]):
            raise UsageError(f"test net #{index} has no batches to run: set its test_iter above 0")
        self.share_weights()

        def encoded_means() -> bytes:
            blobs = engine_of(self.nets[index]).blobs
            means = self._evaluate(index, iteration, lambda: False)
            return pickle.dumps({k: _shaped(mean, blobs[k].shape) for k, mean in means.items()})

        return dict(pickle.loads(self._ranks.on_root(encoded_means)))

    def _evaluate(self, index: int, iteration: int, wants_stop: Callable[[], bool]) -> Means:
        net = self.nets[index]
        logger.info("Iteration %d, Testing net (#%d)", iteration, index)
        detects = self._param.eval_type == "detection"
        evaluation = DetectionEvaluation(net, self._param) if detects else scores.Evaluation(net)
        for _ in range(self._param.test_iter[index]):
            if wants_stop():
                return {}
            evaluation.run_batch()
        if self._param.test_compute_loss:
            logger.info("Test loss: %g", evaluation.loss)
        scores.log_outputs("Test", net, means := evaluation.means)
        return means


def _shaped(mean: Array, shape: Sequence[int]) -> float | Array:
    return float(mean[0]) if mean.size == 1 else mean.reshape(shape)
