"""Follows one output from test to test, keeps the best weights, and says when to give up."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, suggestion
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import MonitorState, SolverParameter


class Monitor:
    """`state` is replaced and never edited, so whoever holds an old one can go back to it."""

    def __init__(self, param: SolverParameter, test_nets: Sequence[Net]) -> None:
        self._param, self._test_nets = param, test_nets
        self.state = MonitorState()

    def check(self) -> None:
        """The output must exist. `settings.check` has made sure of a test net."""
        name = self._param.monitor
        if name and name not in (outputs := self._test_nets[0].outputs):
            raise DefinitionError(
                f'monitor "{name}" is not an output of the first test net, '
                f"which has {outputs}.{suggestion(name, outputs)}"
            )

    @property
    def is_out_of_patience(self) -> bool:
        return 0 < self._param.patience <= self.state.tests_since_best

    def after_test(
        self, iteration: int, means: Mapping[str, Array], save_best: Callable[[bool], None]
    ) -> MonitorState:
        """The state that a test leads to. `save_best` is told whether this best is the first."""
        name = self._param.monitor
        state = MonitorState(output=name)
        if self.state.output == name:  # Another output's record says nothing of this one.
            state.CopyFrom(self.state)
        score = _score(name, means)
        if self._beats(score, state):
            logger.info("New best %s = %g, at iteration %d", name, score, iteration)
            save_best(not state.HasField("best"))
            state.best, state.best_iter, state.tests_since_best = score, iteration, 0
        elif iteration != state.tested_iter:  # A run that goes on repeats its last test.
            state.tests_since_best += 1
        state.tested_iter = iteration
        return state

    def _beats(self, score: float, state: MonitorState) -> bool:
        if not math.isfinite(score):
            return False
        if not state.HasField("best"):
            return True
        is_loss = _is_loss(self._test_nets[0], state.output)
        return score < state.best if is_loss else score > state.best

    def log_giving_up(self) -> None:
        state = self.state
        best = f"was {state.best:g}, at iteration {state.best_iter}"
        logger.info(
            "No new best %s in %d test(s). The best %s.",
            *(state.output, state.tests_since_best),
            best if state.HasField("best") else "is none, since no test has given a number",
        )


def _score(name: str, means: Mapping[str, Array]) -> float:
    if name not in means or not means[name].size:
        raise DefinitionError(
            f'monitor "{name}" has no mean over the test: it is empty, or its size changes'
        )
    return float(means[name].mean())


def _is_loss(net: Net, name: str) -> bool:
    """A loss layer's top counts even if its weight is 0, as for a loss that is only watched."""
    engine = engine_of(net)
    losses = (node.top[0] for node in engine.nodes if node.layer.is_loss)
    return bool(engine.loss_weights[name]) or engine.blobs[name] in losses
