"""Show each layer's shapes, parameters, FLOPs and memory.

FLOPs are those of one forward pass, two per multiply-add, in convolutions, inner products and
recurrent layers. Memory is that of a layer's own tops and parameters, without their gradients.
Inference stores far fewer tops than that: --plan shows what a forward pass runs and stores.
With a lower precision, a further column shows the kernel that each layer gets on this CPU.
"""

from __future__ import annotations

import logging
from argparse import Namespace

from caffelite.cli.commands import _nets
from caffelite.cli.commands._costs import forward_flops, table
from caffelite.cli.flags import Parser
from caffelite.core.blob import Blob
from caffelite.core.layer import Phase
from caffelite.logs import logger, printable
from caffelite.net.engine import Engine
from caffelite.net.net import engine_of
from caffelite.net.node import Node
from caffelite.net.plan_text import describe_plan


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", help="the net definition")
    parser.add_switch("plan", "show the kernels, the arena and any refused fusions")
    _nets.add_phase_flag(parser, Phase.TEST)
    _nets.add_precision_flags(parser)
    _nets.add_state_flags(parser)


def run(args: Namespace) -> None:
    if args.minloglevel is None:
        logger.setLevel(max(logger.level, logging.WARNING))
    net = _nets.build_net(args, Phase[args.phase])
    _nets.use_precision(net, args, has_weights=False)
    engine = engine_of(net)
    if args.plan:
        print(*map(printable, describe_plan(engine)), sep="\n")
    elif _nets.wants_lower_precision(args):
        rows = zip(_rows(engine), ["Kernel", *_kernels(engine), ""], strict=True)
        print(*table([[*row, kernel] for row, kernel in rows], "<<<>>><"), sep="\n")
    else:
        print(*table(_rows(engine), "<<<>>>"), sep="\n")


def _kernels(engine: Engine) -> list[str]:
    """Each layer's, if it is compiled. Nothing is run."""
    names = {}
    for region in engine.plan.regions().values():
        program, _ = region.prepare()
        for access, kernel in zip(program.listing.accesses, program.kernels, strict=True):
            for index, line in enumerate(lines := access.op.lines):
                names[line.layer] = f"in {lines[0].param.name}" if index else kernel
    return [names.get(node.layer, "") for node in engine.nodes]


def _rows(engine: Engine) -> list[list[str]]:
    unshared = {each.blob for each in engine.learnable}
    costs = [_costs(node, unshared) for node in engine.nodes]
    totals = [sum(each[column] for each in costs) for column in range(3)]
    rows = [["Layer", "Type", "Tops", "Parameters", "FLOPs", "Memory"]]
    for node, each in zip(engine.nodes, costs, strict=True):
        shapes = ", ".join("x".join(map(str, top.shape)) or "scalar" for top in node.top)
        rows.append([node.name, node.type, shapes, *_cells(*each)])
    return [*rows, ["Total", "", "", *_cells(*totals)]]


def _costs(node: Node, unshared: set[Blob]) -> tuple[int, int, int]:
    """Parameters, FLOPs and bytes."""
    params = sum(blob.count for blob in node.layer.blobs if blob in unshared)
    tops = [] if node.layer.shares_bottom_data else [b for b in node.top if b not in node.bottom]
    values = params + sum(blob.count for blob in tops)
    return params, forward_flops(node), values * node.layer.dtype.itemsize


def _cells(params: int, flops: int, size: int) -> list[str]:
    return [f"{params:,}" if params else "", _rounded(flops, ""), _rounded(size, "B")]


def _rounded(value: float, unit: str) -> str:
    if not value:
        return ""
    power = sum(value >= 999.5 * 1000**each for each in range(5))
    return f"{value / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}".rstrip()
