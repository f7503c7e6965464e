"""Everything that a training run has reached, and how all ranks save it and go back to it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffelite.core.storage import Array
from caffelite.errors import CaffeliteError, DefinitionError, located
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.net.node import Node
from caffelite.proto.caffe_pb2 import MonitorState, RankState, SolverParameter, SolverState
from caffelite.solvers import layer_states, snapshots
from caffelite.solvers.divergence import require_finite_weights
from caffelite.solvers.losses import LossWatch
from caffelite.solvers.monitor import Monitor
from caffelite.solvers.ranks import Ranks
from caffelite.solvers.rates import Schedule
from caffelite.solvers.state_files import read_state
from caffelite.solvers.update import Updater

_SCHEDULE_FIELDS = ("current_step", "minimum_loss", "iter_last_event")


class Moment(NamedTuple):
    """What an iteration changes before its update, apart from blobs, as it was at some time."""

    layers: dict[Node, layer_states.LayerState]
    schedule: dict[str, Any]
    loss_count: int
    monitor: MonitorState


class Run:
    """The state of a training run. Only the root rank touches files."""

    def __init__(self, param: SolverParameter, nets: Sequence[Net], ranks: Ranks) -> None:
        self._param, self._nets, self._ranks = param, nets, ranks
        self._engine = engine_of(nets[0])
        self.schedule = Schedule(param)
        self.updater = Updater(param, self._engine.learnable)
        self.losses = LossWatch(self._engine, param, may_wait=ranks.count == 1)
        self.monitor = Monitor(param, nets[1:])
        self.iteration = 0
        self._stored: tuple[int, str] | None = None

    @property
    def iteration(self) -> int:
        return self._engine.progress.iteration or 0

    @iteration.setter
    def iteration(self, iteration: int) -> None:
        self._engine.progress.iteration = iteration

    @property
    def state_file(self) -> str | None:
        """The solverstate that was last saved or loaded, if there has been no update since."""
        return self._stored[1] if self._stored and self._stored[0] == self.iteration else None

    def is_on_disk(self) -> bool:
        """Whether `state_file` is still there, since scripts move and delete snapshots."""
        name = self.state_file or ""
        return bool(self._ranks.on_root(lambda: b"yes" if os.path.isfile(name) else b""))

    def moment(self, nets: Sequence[Net]) -> Moment:
        """The present, for a later `save`. The nets that are left out must not run until then."""
        schedule = {field: getattr(self.schedule, field) for field in _SCHEDULE_FIELDS}
        return Moment(layer_states.copy(nets), schedule, self.losses.count, self.monitor.state)

    def note_test(self, means: Mapping[str, Array], prefix: str) -> None:
        """Show the monitor the root's result, and save the weights if they are the best yet."""

        def save_best(is_first: bool) -> None:
            require_finite_weights(self._engine, self.iteration)
            snapshots.write_best(prefix, self._param, self._nets[0], is_first)

        def encoded_state() -> bytes:
            return self.monitor.after_test(self.iteration, means, save_best).SerializeToString()

        self.monitor.state = MonitorState.FromString(self._ranks.on_root(encoded_state))

    def share_weights(self) -> None:
        self._ranks.broadcast([each.blob for each in self._engine.learnable])

    def share_seeds(self) -> None:
        if self._ranks.count > 1:
            roots = self._ranks.on_root(self._encoded_layers)
            layer_states.adopt_seeds(self._nets, RankState.FromString(roots))

    def _encoded_layers(self) -> bytes:
        return layer_states.capture(self._nets).SerializeToString()

    def save(self, prefix: str, moment: Moment | None = None) -> None:
        """Save the present, or a moment since the last update."""
        self.losses.collect()
        require_finite_weights(self._engine, self.iteration)
        snapshot = self._snapshot(moment)
        self._ranks.on_root(lambda: snapshots.write(prefix, snapshot))
        self._stored = self.iteration, snapshot.file_names(prefix)[1]

    def rehearse_save(self, prefix: str) -> None:
        """Raise what `save` would, and leave no file."""
        snapshot = self._snapshot(None)
        self._ranks.on_root(lambda: snapshots.rehearse(prefix, snapshot))

    def _snapshot(self, moment: Moment | None) -> snapshots.Snapshot:
        moment = moment or self.moment([])
        layers = layer_states.capture(self._nets, moment.layers).SerializeToString()
        header = SolverState(
            iter=self.iteration,
            solver_type=self._param.type,
            # A later loss may have pushed the oldest out, but so will its twin after a resume.
            loss_window=self.losses.window(moment.loss_count),
            rank=map(RankState.FromString, self._ranks.gather_bytes(layers)),
            monitor=moment.monitor if moment.monitor.output else None,
            **moment.schedule,
        )
        return snapshots.Snapshot(self._param, self._nets[0], header, self.updater.history)

    def load(self, state_file: str) -> None:
        """After an error, everything is as it was."""
        header = SolverState.FromString(self._ranks.on_root(lambda: self._load_files(state_file)))
        if not self._ranks.is_root:
            self._restore_layers(header)
        self.share_weights()
        self._ranks.broadcast(self.updater.history)
        self.iteration, self._stored = header.iter, (header.iter, state_file)
        self.losses.restart(header.loss_window)
        self.monitor.state = header.monitor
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
