"""Checks a choice of precision against a net, and holds the net to its calibration afterwards."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.kernel import Site
from caffelite.core.step import WhenChanged
from caffelite.errors import UsageError, located, suggestion
from caffelite.formats.files import StrPath
from caffelite.logs import logger
from caffelite.narrow.calibration import Calibration, Contents, LayerRecord, contents
from caffelite.narrow.encoding import Range
from caffelite.narrow.precision import NAMES, Precision
from caffelite.narrow.weighted import is_weighted, product_of
from caffelite.net.input_ranges import InputRanges
from caffelite.net.lineage import Lineage, weights_digest
from caffelite.net.node import Node
from caffelite.proto.caffe_pb2 import TRAIN, NetParameter
from caffelite.proto.definitions import LoadedNet

_ADVICE = "Make a new one with calibrate."


class NetPrecision:
    """`current` is None for float32."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Mapping[str, Blob],
        loaded: LoadedNet,
        dtype: np.dtype[Any],
    ) -> None:
        self.current: Precision | None = None
        self.obstacle = _obstacle(loaded.param, dtype)  # Why it can never be another.
        self._nodes, self._inputs, self._file = nodes, inputs, loaded.file
        # A test net that has a loss is ready for a backward pass, and so cannot be compiled.
        self._differentiable = [node for node in nodes if node.needs_backward]
        self.suspends_backward = False
        self._check_weights: Callable[[], None] | None = None
        self._input_ranges: InputRanges | None = None
        self._warnings: set[str] = set()

    def set(self, name: str, calibration: Calibration | StrPath | None) -> None:
        """After an error, nothing has changed."""
        calibration = checked_calibration(name, calibration)
        chosen, check, input_ranges = None, None, None
        self._warnings.clear()
        if name != "float32" and self.obstacle:
            self.warn(f"{name} is not used: {self.obstacle}")
        elif calibration is not None:
            chosen, check = _calibrated(self._nodes, calibration)
            input_ranges = InputRanges(self._inputs, contents(calibration).ranges)
        elif name != "float32":
            chosen = Precision(name)
        self.current, self._check_weights, self._input_ranges = chosen, check, input_ranges
        self.suspend_backward(chosen is not None)
        if chosen:
            self._warn_of_missing_ranges(chosen)
            if reason := _why_in_float32(is_observed=False, is_whole=True):
                self.warn(reason)
            for blob in (blob for node in self._nodes for blob in node.layer.blobs):
                blob.data_storage.derived.clear()  # Most float32 filters are of no more use.

    def _warn_of_missing_ranges(self, chosen: Precision) -> None:
        """No error, since a later release may have kernels for more layers than a file covers."""
        for node in self._nodes:
            if node.layer in chosen.ranges and _lacks_range(node, chosen.ranges[node.layer]):
                self.warn(
                    f'layer "{node.name}" stays in float32: the calibration has no range that '
                    f"fits its bottom of shape {node.bottom[0].shape}"
                )

    def check(self, *, is_observed: bool, is_whole: bool) -> None:
        """Before a forward pass in a lower precision."""
        if self._check_weights:
            self._check_weights()
        if reason := _why_in_float32(is_observed=is_observed, is_whole=is_whole):
            self.warn(reason)
        elif self._input_ranges:
            for fault in self._input_ranges.faults():
                self.warn(fault)

    def note_held(self, nodes: Collection[Node]) -> None:
        """After a pass, in which these ran eagerly."""
        if self.current and nodes:
            self.warn("layers stay in float32 while a script holds an array of their parameters")

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning("%s%s.", f"{self._file}: " if self._file else "", message)

    @contextmanager
    def without_backward(self) -> Iterator[None]:
        """For plans that try out a precision."""
        try:
            self.suspend_backward(True)
            yield
        finally:
            self.suspend_backward(self.current is not None)

    def suspend_backward(self, suspended: bool) -> None:
        """The net has to be planned again afterwards."""
        self.suspends_backward = suspended and bool(self._differentiable)
        for node in self._differentiable:
            node.needs_backward = node.layer.needs_backward = not suspended
        for node in self._nodes:
            node.invalidate()


def _why_in_float32(*, is_observed: bool, is_whole: bool) -> str:
    """Of one pass."""
    if context.mode.device is not None:
        return "GPU mode stays in float32"
    if not context.mode.optimize:
        return "with CAFFELITE_OPTIMIZE=0, the net stays in float32"
    if is_observed:
        return "with callbacks or debug_info, the net stays in float32"
    return "" if is_whole else "a pass over only some of the layers stays in float32"


def _lacks_range(node: Node, ranges: Sequence[Range | None]) -> bool:
    if not (is_weighted(node.layer) and product_of(Site(node.layer, node.bottom, node.top))):
        return False
    return ranges[0] is None or not ranges[0].fits(node.bottom[0].shape[1])


def _obstacle(param: NetParameter, dtype: np.dtype[Any]) -> str:
    if dtype != np.float32:
        return f"a net of {dtype} stays in {dtype}"
    if param.state.phase == TRAIN:
        return "training stays in float32, and this net is in the TRAIN phase"
    if param.force_backward:
        return "backward passes stay in float32, and this net has force_backward: true"
    return ""


def checked_calibration(name: str, calibration: Calibration | StrPath | None) -> Calibration | None:
    """Checks the arguments of `set_precision`, and reads any file."""
    if not isinstance(name, str) or name not in NAMES:
        raise UsageError(
            f'the precision must be "float32", "bfloat16" or "int8", not {name!r}.'
            + suggestion(str(name), NAMES, likeness=0.5)
        )
    if name == "int8" and calibration is None:
        raise UsageError(
            "int8 needs a calibration, or the path of one. "
            "Make it with net.calibrate(batches), or with `caffelite calibrate`."
        )
    if name != "int8" and calibration is not None:
        raise UsageError(f"a calibration is for int8 only, not for {name}")
    if calibration is None or isinstance(calibration, Calibration):
        return calibration
    return Calibration.load(calibration)


def int8_with(ranges: Mapping[str, Range], lineage: Lineage, float32: Sequence[Node]) -> Precision:
    by_layer = {
        node.layer: [ranges.get(name) for name in names] for node, names in lineage.bottoms.items()
    }
    return Precision("int8", by_layer, frozenset(node.layer for node in float32))


def _calibrated(
    nodes: Sequence[Node], calibration: Calibration
) -> tuple[Precision, Callable[[], None]]:
    """The precision, and a call that raises an error whenever the weights are other ones."""
    layers, ranges, file = contents(calibration)
    lineage, known = Lineage(nodes), {(layer.name, layer.net): layer for layer in layers}
    records: dict[Node, LayerRecord] = {}
    with located(file=file):
        for node in (node for node in nodes if node.layer.blobs):
            if (node.name, lineage.digests[node]) not in known:
                raise UsageError(_other_net(node, layers))
            records[node] = known[node.name, lineage.digests[node]]
    checks = [
        WhenChanged(node.layer.blobs, partial(_require_weights, node, record, file))
        for node, record in records.items()
    ]

    def check_all() -> None:
        for check in checks:
            check()

    guard = WhenChanged([blob for check in checks for blob in check.sources], check_all)
    guard()
    return int8_with(ranges, lineage, [n for n, record in records.items() if record.float32]), guard


def for_present_weights(calibration: Calibration, nodes: Sequence[Node]) -> Calibration:
    """One that accepts these weights. The results will mean nothing, but take the same time."""
    layers, ranges, file = contents(calibration)
    lineage = Lineage(nodes)
    present = {(n.name, lineage.digests[n]): weights_digest(n) for n in nodes if n.layer.blobs}
    records = [each._replace(weights=present.get((each.name, each.net), "")) for each in layers]
    return Calibration(Contents(records, ranges, file))


def _other_net(node: Node, layers: Sequence[LayerRecord]) -> str:
    fault = (
        f'layer "{node.name}", or a layer before it, differs from the one that was calibrated'
        if any(layer.name == node.name for layer in layers)
        else f'it has no layer "{node.name}"'
    )
    return f"the calibration is for another net: {fault}. {_ADVICE}"


def _require_weights(node: Node, record: LayerRecord, file: str | None) -> None:
    if weights_digest(node) != record.weights:
        with located(file=file):
            raise UsageError(
                f'the calibration is for other weights: those of layer "{node.name}" are not the '
                f'ones that it was made with. {_ADVICE} Or call set_precision("float32").'
            )
