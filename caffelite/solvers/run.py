"""Everything that a training run has reached, and how all ranks save it and go back to it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from caffelite.errors import CaffeliteError, DefinitionError, located
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import RankState, SolverParameter, SolverState
from caffelite.solvers import layer_states, snapshots
from caffelite.solvers.divergence import require_finite_weights
from caffelite.solvers.ranks import Ranks
from caffelite.solvers.rates import Schedule
from caffelite.solvers.state_files import read_state
from caffelite.solvers.update import Updater

_SCHEDULE_FIELDS = ("current_step", "minimum_loss", "iter_last_event")


class Run:
    """The state of a training run. Only the root rank touches files."""

    def __init__(self, param: SolverParameter, nets: Sequence[Net], ranks: Ranks) -> None:
        self._param, self._nets, self._ranks = param, nets, ranks
        self._engine = engine_of(nets[0])
        self.schedule = Schedule(param)
        self.updater = Updater(param, self._engine.learnable)
        self._losses: deque[float] = deque()
        self.iteration = 0

    @property
    def iteration(self) -> int:
        return self._engine.progress.iteration or 0

    @iteration.setter
    def iteration(self, iteration: int) -> None:
        self._engine.progress.iteration = iteration

    def note_loss(self, loss: float) -> None:
        self._losses.append(loss)
        while len(self._losses) > self._param.average_loss:
            self._losses.popleft()

    def smoothed_loss(self) -> float:
        """The mean of the last `average_loss` losses."""
        return sum(self._losses) / len(self._losses) if self._losses else math.nan

    def share_weights(self) -> None:
        self._ranks.broadcast([each.blob for each in self._engine.learnable])

    def share_seeds(self) -> None:
        if self._ranks.count > 1:
            roots = self._ranks.on_root(self._encoded_layers)
            layer_states.adopt_seeds(self._nets, RankState.FromString(roots))

    def _encoded_layers(self) -> bytes:
        return layer_states.capture(self._nets).SerializeToString()

    def save(self, prefix: str) -> None:
        require_finite_weights(self._engine, self.iteration)
        header = SolverState(
            iter=self.iteration,
            solver_type=self._param.type,
            loss_window=self._losses,
            rank=map(RankState.FromString, self._ranks.gather_bytes(self._encoded_layers())),
            **{field: getattr(self.schedule, field) for field in _SCHEDULE_FIELDS},
        )
        net, history = self._nets[0], self.updater.history
        self._ranks.on_root(lambda: snapshots.write(prefix, self._param, net, header, history))

    def load(self, state_file: str) -> None:
        """After an error, everything is as it was."""
        header = SolverState.FromString(self._ranks.on_root(lambda: self._load_files(state_file)))
        if not self._ranks.is_root:
            self._restore_layers(header)
        self.share_weights()
        self._ranks.broadcast(self.updater.history)
        self.iteration, self._losses = header.iter, deque(header.loss_window)
        for field in _SCHEDULE_FIELDS:
            setattr(self.schedule, field, getattr(header, field))
        if len(header.rank) not in (0, self._ranks.count):
            logger.warning(
                "%s was written by %d process(es) and is resumed by %d, so the batches differ.",
                *(state_file, len(header.rank), self._ranks.count),
            )

    def _load_files(self, state_file: str) -> bytes:
        """Returns the encoded header."""
        stored = read_state(state_file, self.updater.history)
        before = layer_states.capture(self._nets)
        try:
            with located(file=state_file):
                _require_same_history(stored.header.solver_type, self._param.type)
                self._restore_layers(stored.header)
            if stored.weights_file:
                self._nets[0].copy_from(snapshots.find_weights(state_file, stored.weights_file))
        except CaffeliteError:
            layer_states.restore(self._nets, before)
            raise
        with np.errstate(over="ignore"):
            for blob, values in zip(self.updater.history, stored.history, strict=True):
                blob.overwrite()[...] = values.reshape(blob.shape)
        return stored.header.SerializeToString()

    def _restore_layers(self, header: SolverState) -> None:
        if header.rank:  # Caffe's own snapshots have none.
            layer_states.restore(self._nets, header.rank[self._ranks.rank % len(header.rank)])


def _require_same_history(written_by: str, rule: str) -> None:
    """Histories of one shape may mean different things. Caffe's own snapshots name no type."""
    if written_by and written_by != rule and {written_by, rule} != {"SGD", "Nesterov"}:
        raise DefinitionError(
            f'the solverstate has the history of type "{written_by}", which type "{rule}" cannot '
            "use. To start from its weights alone, give its .caffemodel as the weights."
        )
