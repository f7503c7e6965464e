"""Builds the training net and the test nets that a solver definition names."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from numpy.typing import DTypeLike

from caffelite.core.layer import Phase
from caffelite.errors import DefinitionError
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.proto.caffe_pb2 import NetParameter, NetState, SolverParameter
from caffelite.proto.definitions import LoadedNet, load_net

_TRAIN_FIELDS = ("net", "net_param", "train_net", "train_net_param")


def build_nets(param: SolverParameter, dtype: DTypeLike, fork: str | None) -> tuple[Net, list[Net]]:
    given = [field.name for field, _ in param.ListFields() if field.name in _TRAIN_FIELDS]
    if len(given) != 1:
        raise DefinitionError(
            f"exactly one of {', '.join(_TRAIN_FIELDS)} must be set, "
            f"but {' and '.join(given) + ' are' if given else 'none is'}"
        )
    main = _load(getattr(param, given[0]))
    tests = _test_definitions(param, None if given[0].startswith("train") else main)
    logger.info("Creating training net from %s", _origin(main))
    net, test_nets = _build(main, Phase.TRAIN, param.train_state, dtype, fork), []
    _warn_if_unable_to_learn(net)
    for index, test in enumerate(tests):
        logger.info("Creating test net (#%d) specified by %s", index, _origin(test))
        state = param.test_state[index] if param.test_state else NetState()
        test_nets.append(_build(test, Phase.TEST, state, dtype, fork))
        if not param.weights:
            _warn_of_untrained_layers(index, test_nets[-1], net)
    return net, test_nets


def _warn_of_untrained_layers(index: int, test_net: Net, net: Net) -> None:
    if untrained := [name for name in test_net.params if name not in net.params]:
        logger.warning(
            "Test net #%d takes weights by layer name, but the training net has none for %s.",
            *(index, untrained),
        )


def _warn_if_unable_to_learn(net: Net) -> None:
    learning = (
        node.needs_backward and node.layer.learns(index) and index not in node.layer.frozen_params
        for node in engine_of(net).nodes
        for index in range(len(node.layer.blobs))
    )
    if not any(net.blob_loss_weights.values()):
        logger.warning("The training net has no loss. Add a loss layer, or give a loss_weight.")
    elif not any(learning):
        logger.warning(
            "The loss reaches no parameter of the training net. Check lr_mult and propagate_down."
        )


def _test_definitions(param: SolverParameter, shared: LoadedNet | None) -> list[LoadedNet]:
    """In Caffe's order: written inline, named by file, then `shared` for each further test_iter."""
    named = len(param.test_net_param) + len(param.test_net)
    count = len(param.test_iter)
    if count < named or (count > named and shared is None):
        raise DefinitionError(
            f"each test net needs one test_iter, but there are {count} for {named}"
        )
    if len(param.test_state) not in (0, count):
        raise DefinitionError(
            f"test_state must be given for all {count} test nets or for none, "
            f"not for {len(param.test_state)}"
        )
    own = [*map(_load, param.test_net_param), *map(_load, param.test_net)]
    return own + ([shared] * (count - named) if shared else [])


def _load(source: str | NetParameter) -> LoadedNet:
    # These fields hold paths, even ones that look like prototxt.
    return load_net(Path(source) if isinstance(source, str) else source)


def _origin(loaded: LoadedNet) -> str:
    return f"net file: {loaded.file}" if loaded.file else "net_param."


def _build(
    loaded: LoadedNet, phase: Phase, override: NetState, dtype: DTypeLike, fork: str | None
) -> Net:
    """The net's own state refines the phase, and the solver's refines both."""
    state, definition = NetState(phase=phase.name), NetParameter()
    state.MergeFrom(loaded.param.state)
    state.MergeFrom(override)
    definition.CopyFrom(loaded.param)
    definition.ClearField("state")
    own_copy = replace(loaded, param=definition)
    return Net(
        own_copy, phase=state.phase, level=state.level, stages=state.stage, dtype=dtype, fork=fork
    )
