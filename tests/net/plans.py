"""Ways for tests to see what the compiler has decided."""

from caffelite.compile.text import describe_program
from caffelite.net.net import engine_of
from caffelite.net.region import Region
from caffelite.simd import filters


def parts(net):
    engine = engine_of(net)
    return list(engine.plan.parts(range(len(engine.nodes))))


def programs(net):
    """Those of the pass that this runs."""
    net.forward()
    return [part._current.program for part in parts(net) if isinstance(part, Region)]


def listing(net):
    return [line for program in programs(net) for line in describe_program(program)]


def fused(net):
    """The layers of each kernel that runs several."""
    ops = [access.op for program in programs(net) for access in program.listing.accesses]
    groups = [[line.param.name for line in op.lines] for op in ops]
    groups += [[n.name for n in part.nodes] for part in parts(net) if not isinstance(part, Region)]
    return [" ".join(names) for names in groups if len(names) > 1]


def hidden(net):
    """The blobs that a pass does not store, without the tops of inserted splits."""
    net.forward()
    return [
        name for name, b in net.blobs.items() if b.data_storage.compute and "_split" not in name
    ]


def count_packings(monkeypatch):
    """A list that gets the shape and method of all filters that are packed from now on."""
    packings = []

    class Counted(filters.PackedFilters):
        def pack(self, weights):
            packings.append((self.shape, self.method))
            super().pack(weights)

    monkeypatch.setattr(filters, "PackedFilters", Counted)
    return packings
