"""Region: consecutive pure layers that run as one compiled Program."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from caffelite.compile import pieces
from caffelite.compile.arena import Arena
from caffelite.compile.compiler import Ends, compile_graph
from caffelite.compile.graph import Graph, Line
from caffelite.compile.program import Program
from caffelite.compile.replay import Recording, Replay
from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Affine
from caffelite.core.storage import Shape, Storage
from caffelite.errors import DeviceError, LimitError
from caffelite.narrow.precision import Precision
from caffelite.net.chain import may_follow
from caffelite.net.node import Node
from caffelite.net.visits import Visits

_MOST_PROGRAMS = 32  # Enough for the sizes of an image pyramid.
_MOST_EAGER_BYTES = 64 * 2**20  # Of all its blobs, for a region to run a new size eagerly.

_compute_of = attrgetter("compute")


class _Compiled(NamedTuple):
    program: Program
    recording: Recording
    hidden: list[Storage]


class Region:
    """It stores the blobs that something wants, and hides the others until they are asked for."""

    def __init__(
        self, nodes: Sequence[Node], needed: Collection[Blob], precision: Precision | None
    ) -> None:
        """`needed` has the blobs that later layers read, and the net's outputs."""
        self.nodes, self._precision = nodes, precision
        self.lines = [Line(node.layer, node.param, node.vertex.file) for node in nodes]
        self._blobs: dict[str, Blob] = {}
        self._inputs: dict[str, Blob] = {}
        for node in nodes:
            bottoms = zip(node.param.bottom, node.bottom, strict=True)
            self._inputs.update((name, blob) for name, blob in bottoms if name not in self._blobs)
            self._blobs.update(zip(node.param.bottom, node.bottom, strict=True))
            self._blobs.update(zip(node.param.top, node.top, strict=True))
        self._params = [blob for node in nodes for blob in node.layer.blobs]
        self._needed = [blob for blob in self._blobs.values() if blob in needed]
        self._replay = Replay(self._params)
        self._visits = Visits(self._blobs.values(), [*self._needed, *self._inputs.values()])
        self._current: _Compiled | None = None
        self._sizes_seen: dict[tuple[Shape, ...], None] = {}  # The latest comes last.
        self._checked_at: int | None = None
        self._forget_programs()

    def _forget_programs(self) -> None:
        self._programs: dict[object, _Compiled] = {}  # The most recently used comes last.
        self._arena, self._saved = Arena(), dict[str, Storage]()
        self._made_in = context.mode, context.memory_failures
        self._bound_to: object = None
        self._may_decline = False

    def declines(self) -> bool:
        """Whether the next pass had better run these nodes eagerly.

        Compiling costs several times as much as binding a chain, and many nets never see a size
        twice. So a small net meets each further size eagerly, and compiles it if it comes back.
        """
        if self._checked_at == context.now or not self._may_decline:
            return False
        shapes = self._input_shapes()
        if shapes in self._sizes_seen:
            return False
        for node in self.nodes:
            node.update_shapes()
        self._remember(shapes)
        if not self._is_small():
            return False
        self._checked_at = self._current = None
        return True

    def _input_shapes(self) -> tuple[Shape, ...]:
        return tuple(blob.shape for blob in self._inputs.values())

    def _remember(self, shapes: tuple[Shape, ...]) -> None:
        self._sizes_seen.pop(shapes, None)
        self._sizes_seen[shapes] = None
        if len(self._sizes_seen) > _MOST_PROGRAMS:
            del self._sizes_seen[next(iter(self._sizes_seen))]

    def _is_small(self) -> bool:
        sizes = [blob.count * blob.dtype.itemsize for blob in self._blobs.values()]
        return max(sizes) <= pieces.SLICE_BYTES and sum(sizes) <= _MOST_EAGER_BYTES

    def _rounds_as_chains_do(self) -> bool:
        """A pass must not depend on which sizes came before. Only folded scales round otherwise."""
        return self._precision is None and all(
            may_follow(before, node)
            for before, node in pairwise(self.nodes)
            if node.top and isinstance(node.layer.as_stage(node.bottom, node.top, 0), Affine)
        )

    def forward(self, keep: Collection[Blob] = ()) -> bool:
        """`keep` will be read afterwards. Returns whether a blob has given up its buffers."""
        with self._replay.guard.lock:
            try:
                program, has_released = self.prepare(keep)
                program()
            except (LimitError, DeviceError, MemoryError):
                self._checked_at = self._current = None
                self._forget_programs()  # Memory may have run out, so give it back.
                raise
        return has_released

    def prepare(self, keep: Collection[Blob] = ()) -> tuple[Program, bool]:
        """The program for the next pass, and what `forward` returns. The blobs take its shapes."""
        current = self._current
        if (
            current is not None
            and self._checked_at == context.now
            and not (keep or self._visits.recent)
            and all(map(_compute_of, current.hidden))
        ):
            self._replay.arm(current.recording)
            return current.program, False
        self._checked_at = None
        self._visits.update(keep, current.hidden if current else ())
        current = self._current = self._find_or_compile()
        self._replay.arm(current.recording)
        stored = [storage for storage in current.hidden if storage.compute != self._replay.reveal]
        has_released = any(storage.allocated_bytes for storage in stored)
        # A list, so that all are tried. Another thread may have leased one since it was looked at.
        if not all([storage.hide(self._replay.reveal) for storage in stored]):  # noqa: C419
            return self.prepare(keep)
        self._checked_at = context.now
        return current.program, has_released

    def _find_or_compile(self) -> _Compiled:
        self._remember(shapes := self._input_shapes())
        key = shapes, tuple(blob.shape for blob in self._params), frozenset(self._visits.recent)
        compiled = self._programs.pop(key, None) if self._bound_to == self._memory() else None
        if compiled is None:
            compiled = self._compile()
        else:  # The layers are reshaped only if an eager pass comes to need them.
            for name, shape in compiled.recording.graph.shapes.items():
                self._blobs[name].set_shape(shape)
        self._programs[key] = compiled
        if len(self._programs) > _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return compiled

    def _memory(self) -> tuple[object, ...]:
        """Everything besides shapes that programs are bound to."""
        storages = [blob.data_storage for blob in (*self._blobs.values(), *self._params)]
        own = [*self._saved.values()], self._arena.generation
        return context.mode, context.memory_failures, storages, own

    def _compile(self) -> _Compiled:
        for node in self.nodes:
            node.update_shapes()
        # The arena may be on another device, or of a size that there is no room for.
        if self._made_in != (context.mode, context.memory_failures):
            self._forget_programs()
        graph = self._graph()
        inputs = {graph.owners[name]: blob.data_storage for name, blob in self._inputs.items()}
        stored = (*self._needed, *self._visits.recent, *self._inputs.values())
        wanted, written = {blob.data_storage for blob in stored}, self._written(graph)
        keep = {name: storage for storage, name in written.items() if storage in wanted}
        hidden = {storage: name for storage, name in written.items() if storage not in wanted}
        self._saved = {name: self._room_for(name, graph.shapes[name]) for name in inputs}
        program = compile_graph(
            graph, Ends(inputs, keep, self._saved), self._arena, precision=self._precision
        )
        if self._bound_to != self._memory():
            self._programs.clear()
            self._bound_to = self._memory()
        self._may_decline = self._is_small() and self._rounds_as_chains_do()
        recording = Recording(graph, self._saved, WeakKeyDictionary(hidden))
        return _Compiled(program, recording, list(hidden))

    def _graph(self) -> Graph:
        owners: dict[Storage, str] = {}
        for name, blob in self._blobs.items():
            owners.setdefault(blob.data_storage, name)
        return Graph(
            self.lines,
            {name: blob.shape for name, blob in self._blobs.items()},
            {name: owners[blob.data_storage] for name, blob in self._blobs.items()},
            self.nodes[0].layer.dtype,
        )

    def _written(self, graph: Graph) -> dict[Storage, str]:
        """The tops' memory and its owners, but for that which a layer only passes on."""
        return {
            blob.data_storage: graph.owners[name]
            for node in self.nodes
            for name, blob in zip(node.param.top, node.top, strict=True)
            if not node.layer.shares_bottom_data
            or blob.data_storage is not node.bottom[0].data_storage
        }

    def _room_for(self, name: str, shape: Shape) -> Storage:
        """Memory for the copy of an input."""
        fresh, old = Blob(shape, self._blobs[name].dtype).data_storage, self._saved.get(name)
        return fresh if old is None or old.capacity < fresh.capacity else old

    def release_spare_pages(self) -> None:
        with self._replay.guard.lock:
            self._arena.release_pages()
            for name, storage in self._saved.items():
                # After an eager pass no blob is hidden, and nothing needs the saved inputs.
                if self._current is None:
                    storage.fill_zero()
                storage.release_pages(self._blobs[name].count)


def can_compile(node: Node) -> bool:
    """Whether a node may be in a region, as long as no script holds one of its parameters."""
    layer = node.layer
    is_pure = layer.is_pure is True and not layer.has_own_method("forward")  # Never a Python layer.
    is_static = is_pure and not layer.shapes_depend_on_values
    return is_static and not (node.needs_backward or layer.is_loss or any(node.loss_weights))
