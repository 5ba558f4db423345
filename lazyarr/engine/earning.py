"""Decides whether a graph without a plan gets one, or is computed node by node. The bits are the same either way.

A graph earns its plan once the work spent on it and its equals has cost as much as planning and compiling would. So a
loop over ever new offsets or lengths plans nothing, and a steady loop loses at most what it would have paid anyway.
"""

from __future__ import annotations

# Costs count elements that one of NumPy's loops visits, at about 0.5 ns each.
import os

from lazyarr.core.context import current, tapes
from lazyarr.core.fingerprint import Graph
from lazyarr.engine.settings import Mode
from lazyarr.engine.unfused import is_known

PLAN_COST = float(os.environ.get("PC", 1e18))
PLAN_COST_PER_NODE = 400_000
UNFUSED_COST_PER_NODE = 1000
# A graph of so few nodes compiles as soon as its sum alone would.
FEW_NODES = 32
# So many graphs with the same operations get a plan at first sight, if the user asks for them or they are that short.
VARIANTS_ON_TRUST = 8
MAX_REMEMBERED = 4096

_USUAL = Mode()
_spent: dict[int, int] = {}  # by the hash of a graph
_variants: dict[int, int] = {}  # by the hash of its operations


def repays_a_plan(graph: Graph, key: int, asked: bool) -> bool:
    now, nodes = current(), len(graph.nodes)
    if not now.eager_size or now.mode != _USUAL or tapes or not all(map(is_known, set(graph.names))):
        return True
    if graph.largest >= 1 << 25:
        return True
    if len(_spent) > MAX_REMEMBERED:
        _spent.clear()
        _variants.clear()
    again = key in _spent
    _spent[key] = _spent.get(key, 0) + int(graph.points) + UNFUSED_COST_PER_NODE * nodes
    if _spent[key] >= PLAN_COST + (0 if again else PLAN_COST_PER_NODE * nodes):  # What has come twice goes on.
        return True
    # Without names it only fills and copies, which no kernel does better.
    if graph.names and asked:
        operations = hash((nodes, *[name for name in graph.names if type(name) is str]))
        _variants[operations] = _variants.get(operations, 0) + (not again)
        return again or _variants[operations] <= VARIANTS_ON_TRUST
    return False
