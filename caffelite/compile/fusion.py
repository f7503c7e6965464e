"""Gives the work of several ops to one kernel, so that the values between them are never stored."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from caffelite.compile.ops import LayerOp
from caffelite.compile.value import Value, value_of
from caffelite.core.blob import Blob
from caffelite.core.epilogue import ChannelRange, Residual, Stage
from caffelite.core.kernel import choose, kernels_of


def fuse(ops: Sequence[LayerOp], kept: Collection[Value]) -> list[LayerOp]:
    """Fewer ops that compute the same. The `kept` values are needed afterwards."""
    fuser = _Fuser(ops, kept)
    for op in ops:
        fuser.add(op)
    fuser.join_neighbours()
    return list(fuser.ops)


class _Fuser:
    def __init__(self, ops: Sequence[LayerOp], kept: Collection[Value]) -> None:
        self.ops: dict[LayerOp, None] = {}  # An ordered set.
        self._kept, self._readers = kept, Counter(value for op in ops for value in op.inputs)
        self._producers: dict[Value, LayerOp] = {}
        self._age = {value: -index for index, op in enumerate(ops) for value in op.outputs}

    def add(self, op: LayerOp) -> None:
        """Append an op, unless it can become a stage in the epilogue of an earlier one."""
        site = op.site
        produced = [i for i, blob in enumerate(site.bottom) if blob.data_storage in self._producers]
        for index in sorted(produced, key=lambda i: self._age[value_of(site.bottom[i])]):
            stage = site.layer.as_stage(site.bottom, site.top, index)
            if stage and self._absorb(op, index, stage) and not isinstance(stage, ChannelRange):
                return
        self.ops[op] = None
        self._producers.update(dict.fromkeys(op.outputs, op))

    def _absorb(self, op: LayerOp, index: int, stage: Stage) -> bool:
        blob = op.site.bottom[index]
        producer = self._producers[value_of(blob)]
        epilogue, is_range = producer.site.epilogue.then(stage), isinstance(stage, ChannelRange)
        top = producer.site.top if is_range else op.site.top
        fused = epilogue and replace(producer.site, top=top, epilogue=epilogue)
        if not (fused and len(producer.site.top) == 1 and choose(fused) and choose(op.site)):
            op.refusal = op.refusal or f'no kernel of "{producer.lines[0].param.name}" takes it on'
            return False
        if obstacle := self._obstacle(blob):
            op.refusal = op.refusal or obstacle
            return False
        producer.site = fused
        if is_range:  # The Concat still runs, and copies what its producers have not written.
            op.site = replace(op.site, written=op.site.written | {index})
            return True
        producer.lines = [*producer.lines, *op.lines]
        self._producers[op.outputs[0]] = producer
        if isinstance(stage, Residual):  # The other operand may be computed after the producer.
            self.ops[producer] = self.ops.pop(producer)
        return True

    def _obstacle(self, blob: Blob) -> str:
        """Why a bottom has to be stored, if it has."""
        value = value_of(blob)
        if value in self._kept:
            return f'"{value.name}" is kept'
        if self._readers[value] > 1:
            return f'"{value.name}" has other readers'
        return f'"{value.name}" is reshaped' if blob.shape != value.shape else ""

    def join_neighbours(self) -> None:
        """Offer each layer that has a kernel for several layers those that it feeds."""
        feeds = {
            self._producers[value_of(op.site.bottom[0])]: op
            for op in self.ops
            if len(op.site.bottom) == 1 and op.site.bottom[0].data_storage in self._producers
        }
        for op in list(self.ops):
            counts = {kernel.layers for kernel in kernels_of(op.site.layer)} - {1}
            for count in sorted(counts, reverse=True):
                run = [op]
                while len(run) < count and run[-1] in feeds and run[-1] in self.ops:
                    run.append(feeds[run[-1]])
                if len(run) == count and not op.site.following and self._join(run):
                    break

    def _join(self, run: list[LayerOp]) -> bool:
        first, *others = run
        site = replace(first.site, following=tuple(op.site for op in others))
        if not choose(site):
            return False
        for op in others:
            if obstacle := self._obstacle(op.site.bottom[0]):
                op.refusal = obstacle
                return False
        # It takes the last one's place, where any residual of that one is ready.
        run[-1].site, run[-1].lines = site, [line for op in run for line in op.lines]
        run[-1].refusal = first.refusal
        for op in run[:-1]:
            del self.ops[op]
        return True
