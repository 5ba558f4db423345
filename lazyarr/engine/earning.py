"""Decides whether a graph without a plan gets one, or is interpreted. The bits are the same either way.

A graph earns its plan once the interpreter has spent on it what planning and compiling would cost.
"""

from __future__ import annotations

# Costs count elements that one operation visits, at about 0.1 ns each.
import os

from lazyarr.core.context import current, limits, tapes
from lazyarr.core.fingerprint import Graph
from lazyarr.engine.settings import Mode
from lazyarr.engine.unfused import is_known

PLAN_COST = float(os.environ.get("PC", 1e18))
PLAN_COST_PER_NODE = 4_000_000
limits.node_cost = 1000
# Below this a graph is not worth a look at the disk.
limits.notable_cost = 1 << 20
# So many graphs with the same operations get a plan at first sight, if the user asks for them.
VARIANTS_ON_TRUST = 8
MAX_REMEMBERED = 4096

_variants: dict[int, int] = {}  # by the hash of the operations


def repays_a_plan(graph: Graph, spent: int, asked: bool) -> bool:
    """The interpreter has `spent` so much on its equals."""
    now, nodes = current(), len(graph.nodes)
    if not now.eager_size or now.mode != Mode() or tapes or not all(map(is_known, set(graph.names))):
        return True
    if graph.largest >= limits.recomputed or spent + graph.cost >= PLAN_COST + PLAN_COST_PER_NODE * nodes * (
        PLAN_COST > 1e6
    ):
        return True
    if not (asked and graph.names):  # Without names it only fills and copies, which no kernel does better.
        return False
    if len(_variants) > MAX_REMEMBERED:
        _variants.clear()
    operations = hash((nodes, *[name for name in graph.names if type(name) is str]))
    _variants[operations] = _variants.get(operations, 0) + (not spent)
    return bool(spent) or _variants[operations] <= VARIANTS_ON_TRUST
