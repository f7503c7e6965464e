"""pycaffe's solvers: the training loop."""

from __future__ import annotations

import enum
import operator
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from caffelite.core.randomness import set_random_seed
from caffelite.core.storage import Array
from caffelite.errors import CaffeliteError, UsageError, located
from caffelite.formats.files import StrPath, file_name
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import SolverParameter
from caffelite.proto.definitions import Definition, load_solver
from caffelite.solvers import layer_states, scores, settings, signals, snapshots
from caffelite.solvers.nets import build_nets
from caffelite.solvers.rescue import Rescue
from caffelite.solvers.run import Run
from caffelite.solvers.signals import Effect, Watcher
from caffelite.solvers.testing import Tests
from caffelite.solvers.world import world

Callback = Callable[[], object]

_MAX_ITERATION = 2**31 - 1  # What a solverstate can hold.


class _Verdict(enum.Enum):
    """What comes of a test."""

    GO_ON = enum.auto()
    INTERRUPTED = enum.auto()
    GIVE_UP = enum.auto()


class LoadedSolver(NamedTuple):
    """A private copy of a solver definition, and its file if it has one."""

    param: SolverParameter
    file: str | None


class Solver:
    """Trains a net by the rule that the definition's `type` names.

    The definition is a path, prototxt text, bytes or a SolverParameter. Under mpiexec, every rank
    must make the same calls. `fork` is as for Net.
    """

    _rule: ClassVar[str | None] = None

    def __init__(
        self,
        definition: Definition | LoadedSolver,
        dtype: DTypeLike = np.float32,
        *,
        fork: str | None = None,
    ) -> None:
        self._ranks = world()
        self._callbacks: list[tuple[Callback, Callback]] = []
        self._checked = SolverParameter()
        self._has_run = False
        self._snapshot_iteration: int | None = None
        self._rehearsed: object = None
        with self._ranks.failing_together():
            loaded = definition if isinstance(definition, LoadedSolver) else load_solver(definition)
            self._param, self._file = loaded
            with located(file=self._file):
                self._set_up(dtype, fork)
        self._shown_at = time.perf_counter(), 0

    def _set_up(self, dtype: DTypeLike, fork: str | None) -> None:
        param = self._param
        self._impose_rule()
        settings.check(param)
        settings.warn(param, self._file)
        if param.random_seed >= 0:
            set_random_seed(param.random_seed)
        self._net, self._test_nets = build_nets(param, dtype, fork)
        self._engine = engine = engine_of(self._net)
        self._learning = [each.blob for each in engine.learnable if each.lr_mult != 0]
        self._statistics = [
            blob
            for node in engine.nodes
            for index, blob in enumerate(node.layer.blobs)
            if index in node.layer.frozen_params
        ]
        self._run = Run(param, [self._net, *self._test_nets], self._ranks)
        self._run.monitor.check()
        self._tests = Tests(param, [self._net, *self._test_nets], self._ranks)
        self._losses = self._run.losses
        self._rescue = Rescue(self._run, [self._net, *self._test_nets], self._ranks)
        self._ranks.on_root(self._load_first_weights)
        self._run.share_weights()
        self._run.share_seeds()
        logger.info("Solver scaffolding done.")

    def _impose_rule(self) -> None:
        param = self._param
        if self._rule and param.HasField("type") and param.type != self._rule:
            logger.warning(
                '%s asks for type "%s", but %sSolver runs %s. get_solver() follows the definition.',
                *(self._file or "The solver definition", param.type, self._rule, self._rule),
            )
        param.type = self._rule or param.type

    def _load_first_weights(self) -> None:
        for file in (file for entry in self._param.weights for file in entry.split(",") if file):
            logger.info("Finetuning from %s", file.strip())
            self._net.copy_from(file.strip())
            trained = self._net.params.keys()
            for net in self._test_nets:
                if net.params.keys() - trained:  # The rest is shared when a test runs.
                    net.copy_from(file.strip())

    def __repr__(self) -> str:
        return f"<{self._param.type} solver at iteration {self.iter} for {self._net!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Solver cannot be pickled or copied; use snapshot and restore")

    @property
    def net(self) -> Net:
        return self._net

    @property
    def test_nets(self) -> list[Net]:
        """They take on the training net's weights, by layer name, when a test first runs."""
        return list(self._test_nets)

    @property
    def iter(self) -> int:
        """The number of updates so far."""
        return self._run.iteration

    @property
    def param(self) -> SolverParameter:
        """The settings. Edits of numbers, such as `base_lr`, apply from the next iteration."""
        return self._param

    @property
    def lr(self) -> float:
        """The learning rate of the next update."""
        self._check_edits()
        return self._run.schedule.rate(self.iter)

    def add_callback(self, on_start: Callback, on_gradients_ready: Callback) -> None:
        """Call these in each iteration: before its forward pass, and before its update."""
        self._callbacks.append((on_start, on_gradients_ready))

    def share_weights(self, net: Net) -> None:
        """Make another net use the training net's parameters, by layer name."""
        net.share_with(self._net)

    def step(self, iterations: int) -> None:
        """Run some iterations, with the tests and snapshots that fall due among them."""
        count = operator.index(iterations)
        if not 0 <= count <= _MAX_ITERATION - self.iter:
            raise UsageError(f"cannot run {count} iterations from iteration {self.iter}")
        with self._working() as watcher:
            if self._param.snapshot or self._param.monitor:
                self._rehearse_snapshot()
            end = self.iter + count
            self._train(lambda: end, watcher, may_give_up=False)

    def solve(self, resume_file: StrPath | None = None) -> None:
        """Train until `max_iter` or the end of `patience`, from a solverstate if one is given.

        If an exception ends it, the last whole iteration is saved first.
        """
        param = self._param
        with self._working() as watcher:
            logger.info("Solving %s", self._engine.param.name)
            logger.info("Learning Rate Policy: %s", param.lr_policy)
            if resume_file is not None:
                self.restore(resume_file)
            if not param.HasField("max_iter"):
                logger.warning("max_iter is not set, so there is nothing to do.")
            if param.snapshot or param.snapshot_after_train or param.monitor:
                self._rehearse_snapshot()
            elif param.snapshot_prefix:
                self._warn_if_snapshots_fail()
            self._tests.share_weights()  # Now, so that nets that do not fit cost no training.
            if snapshots.is_wanted(param, self._file):
                self._solve_or_save(watcher)
            else:
                self._solve(watcher)

    def _solve_or_save(self, watcher: Watcher) -> None:
        try:
            with self._rescue.standing_by():
                self._solve(watcher)
        except BaseException as error:
            self._rescue.save(error, self._prepare_folder)
            raise

    def _solve(self, watcher: Watcher) -> None:
        finished = self._train(lambda: self._param.max_iter, watcher, may_give_up=True)
        self._losses.collect()
        if self._param.snapshot_after_train and self._snapshot_iteration != self.iter:
            self.snapshot()
        if finished:
            self._report_last_iteration(watcher)
        logger.info("Optimization Done." if finished else "Optimization stopped early.")

    def test(self, index: int = 0) -> dict[str, float | Array]:
        """Run a test net for its `test_iter` batches, and return each output's mean, by name.

        An output of one value gives a float, and any other an array. `monitor` takes no notice.
        """
        with self._working():
            self._losses.collect()
            return self._tests.run_one(operator.index(index), self.iter)

    def apply_update(self) -> None:
        """Update the weights from the diffs that are in the net, and count an iteration."""
        with self._working():
            self._ranks.average(0.0, self._learning, self._statistics)
            self._update()

    def snapshot(self) -> None:
        """Write `<snapshot_prefix>_iter_<iter>.caffemodel` and `.solverstate`."""
        with self._working():
            self._run.save(self._prepare_folder())
            self._snapshot_iteration = self.iter

    def restore(self, resume_file: StrPath) -> None:
        """Go back to a solverstate, binary or HDF5, and to the weights that belong to it."""
        with self._working():
            self._run.load(file_name(resume_file, "solverstate"))
            self._shown_at = time.perf_counter(), self.iter

    @contextmanager
    def _working(self) -> Iterator[Watcher]:
        with (
            self._ranks.failing_together(),
            signals.deferred() as watcher,
            self._net._pass_lock.taken(),
        ):
            self._check_edits()
            with self._losses.postponed():
                yield watcher

    def _check_edits(self) -> None:
        if self._param != self._checked:
            with located(file=self._file):
                settings.check(self._param)
                self._run.monitor.check()
            self._checked.CopyFrom(self._param)

    def _prepare_folder(self) -> str:
        with located(file=self._file):
            prefix = snapshots.prefix_of(self._param, self._file)
            self._ranks.on_root(lambda: snapshots.prepare_folder(prefix))
        return prefix

    def _rehearse_snapshot(self) -> None:
        param = self._param
        plan = param.snapshot_prefix, param.snapshot_format, param.snapshot_diff
        if plan != self._rehearsed:
            with located(file=self._file):
                self._run.rehearse_save(self._prepare_folder())
            self._rehearsed = plan

    def _warn_if_snapshots_fail(self) -> None:
        """A run that plans no snapshot is not refused over one that it may never need."""
        try:
            self._rehearse_snapshot()
        except CaffeliteError as error:
            logger.warning("If this run fails or is stopped, it cannot be saved: %s", error)

    # The loop

    def _train(self, end: Callable[[], int], watcher: Watcher, *, may_give_up: bool) -> bool:
        """`end` is asked before each iteration. Returns false if the run stops before that."""
        param = self._param
        self._snapshot_iteration = None
        if not self._has_run:
            self._run.share_weights()  # A script may have loaded or edited them on one rank.
            self._has_run = True
        while self.iter < end():
            tests_now = self._is_due(param.test_interval) and (
                self.iter > 0 or param.test_initialization
            )
            self._rescue.note_start(testing=tests_now)
            verdict = self._test(watcher, may_give_up) if tests_now else _Verdict.GO_ON
            if verdict is _Verdict.GO_ON:
                self._iterate()
                if self._is_due(param.snapshot):
                    self.snapshot()
            effect = watcher.take(self._ranks)
            if Effect.SNAPSHOT in effect and self._snapshot_iteration != self.iter:
                self.snapshot()
            if Effect.STOP in effect or verdict is _Verdict.GIVE_UP:
                return False
        return True

    def _is_due(self, interval: int) -> bool:
        return interval > 0 and self.iter % interval == 0

    def _iterate(self) -> None:
        param, engine = self._param, self._engine
        self._run.updater.clear_diffs()
        for on_start, _ in self._callbacks:
            on_start()
        display = self._is_due(param.display)
        engine.debug_info = display and param.debug_info
        loss = 0.0
        self._losses.start()
        for _ in range(param.iter_size):
            engine.train(weights_change=param.iter_size == 1)
            loss += self._losses.add_pass(self.iter, param.iter_size)
        self._losses.finish(self.iter, self._ranks.average(loss, self._learning, self._statistics))
        if display:
            self._display()
        for _, on_gradients_ready in self._callbacks:
            on_gradients_ready()
        self._update()

    def _update(self) -> None:
        run = self._run
        rate = run.schedule.advance(run.iteration, self._losses.smoothed)
        if self._is_due(self._param.display):
            logger.info("Iteration %d, lr = %g", run.iteration, rate)
        with self._rescue.updating():
            run.updater.apply(rate, run.iteration, self._losses.diverged)
            run.iteration += 1

    def _display(self) -> None:
        loss = self._losses.smoothed()  # First, since a GPU's work is not done until then.
        (then, since), now = self._shown_at, time.perf_counter()
        self._shown_at, seconds = (now, self.iter), max(now - then, 1e-6)
        logger.info(
            "Iteration %d (%g iter/s, %gs/%d iters), loss = %g",
            *(self.iter, (self.iter - since) / seconds, round(seconds, 3), self._param.display),
            loss,
        )
        scores.log_outputs("Train", self._net, scores.outputs_of(self._net))

    def _report_last_iteration(self, watcher: Watcher) -> None:
        self._rescue.note_start(testing=True)
        if self._is_due(self._param.display):
            self._engine.forward()
            loss = self._losses.add_pass(self.iter, 1)
            self._losses.finish(self.iter, self._ranks.average(loss, [], self._statistics))
            logger.info("Iteration %d, loss = %g", self.iter, self._losses.smoothed())
        if self._is_due(self._param.test_interval):
            self._test(watcher)

    def _test(self, watcher: Watcher, may_give_up: bool = False) -> _Verdict:
        """A test that ends the run is undone, so that a resumed run begins by repeating it."""
        run, monitor = self._run, self._run.monitor
        self._losses.collect()
        layers_before, monitor_before = layer_states.capture(self._test_nets), monitor.state
        means = self._tests.run_all(self.iter, watcher.wants_stop)
        if watcher.wants_stop(self._ranks):
            logger.info("Test interrupted.")
            verdict = _Verdict.INTERRUPTED
        else:
            if self._param.monitor:
                run.note_test(means, self._prepare_folder())
            if not (may_give_up and monitor.is_out_of_patience):
                return _Verdict.GO_ON
            monitor.log_giving_up()
            verdict = _Verdict.GIVE_UP
        layer_states.restore(self._test_nets, layers_before)
        monitor.state = monitor_before
        return verdict


class SGDSolver(Solver):
    """h = momentum h + rate g; w -= h."""

    _rule = "SGD"


class NesterovSolver(Solver):
    """h' = momentum h + rate g; w -= (1 + momentum) h' - momentum h."""

    _rule = "Nesterov"


class AdaGradSolver(Solver):
    """h += g^2; w -= rate g / (sqrt(h) + delta)."""

    _rule = "AdaGrad"


class RMSPropSolver(Solver):
    """h is the running mean of g^2, by rms_decay; w -= rate g / (sqrt(h) + delta)."""

    _rule = "RMSProp"


class AdaDeltaSolver(Solver):
    """h, s are running means of g^2, v^2; v = g sqrt((s + delta) / (h + delta)); w -= rate v."""

    _rule = "AdaDelta"


class AdamSolver(Solver):
    """a, b are running means of g, g^2; w -= rate a / (sqrt(b) + delta), corrected for bias."""

    _rule = "Adam"


def get_solver(
    definition: Definition, dtype: DTypeLike = np.float32, *, fork: str | None = None
) -> Solver:
    """The solver of the class that the definition's `type` names."""
    loaded = LoadedSolver(*load_solver(definition))
    classes = {each._rule: each for each in Solver.__subclasses__() if each.__module__ == __name__}
    return classes.get(loaded.param.type, Solver)(loaded, dtype, fork=fork)
