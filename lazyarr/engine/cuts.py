"""Chooses which pending arrays to evaluate so that the graph stays bounded, in nodes and in bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lazyarr.core.clock import Activity, spending
from lazyarr.core.context import lock
from lazyarr.core.fingerprint import Graph
from lazyarr.engine import stored
from lazyarr.graph.fingerprint import Fingerprint, describe
from lazyarr.graph.node import BUFFER, RESULT, Node

# Memory that only pending arrays keep alive, beyond what their own values would take.
MAX_PINNED_BYTES = 1 << 26
# An array that is this many operations deep is evaluated at a cut. A broadcast is given longer, as it takes memory.
DEEP, DEEP_BROADCAST = 24, 160
MAX_CHOICES = 64


_chosen: dict[tuple[Any, ...], list[int]] = {}  # by the key of a graph


def choose(pending: Sequence[Node], depth: int | None) -> list[Node]:
    """Of distinct nodes, those that pin memory and those that are `depth` deep. Without a depth, only if any pins."""
    with lock, spending(Activity.PLANNING):
        graph = Graph(pending)
        key = graph.numbers, graph.names, len(pending), depth
        if key not in _chosen:
            if len(_chosen) >= MAX_CHOICES:
                _chosen.clear()
            pinning, deep = stored.remembered(
                graph, key[2:], lambda: _choose(describe(graph), len(pending), depth or DEEP)
            )
            _chosen[key] = pinning + deep if depth or pinning else []
        # What lies behind an extern step cannot be seen from here, and so is taken to pin memory.
        return [pending[number] for number in _chosen[key]] + [
            x for x in graph.nodes if graph.waiting and x.kind == RESULT
        ]


def _choose(graph: Fingerprint, roots: int, least: int) -> tuple[list[int], list[int]]:
    from lazyarr.fusion import choices  # Most runs do without the compiler.
    from lazyarr.fusion.vertices import Vertex, read_graph

    vertices, by_number = read_graph(graph)
    choices.estimate(vertices)
    held = {by_number[number] for number in range(roots)}
    depth: dict[Vertex, int] = {}
    pins: dict[Vertex, bool] = {}
    deep = set()
    for vertex in vertices:
        depth[vertex] = max((depth[x] for x in vertex.args if x not in deep), default=0) + 1
        pins[vertex] = (vertex.kind == BUFFER and not vertex.held) or any(pins[x] for x in vertex.args)
        fed_by_deep = any(x in deep for x in vertex.args)
        if choices.is_bloated(vertex):
            if vertex in held and depth[vertex] >= max(least, DEEP_BROADCAST):
                deep.add(vertex)
        elif vertex in held and (depth[vertex] >= least or fed_by_deep):
            deep.add(vertex)
    pinning = {x for x in held if pins[x] and not choices.is_bloated(x)}
    pinned = sum(x.nbytes for x in vertices if x.kind == BUFFER and not x.held)
    if pinned - sum(x.nbytes for x in pinning) < MAX_PINNED_BYTES:
        pinning.clear()
    numbers = range(roots)
    return [n for n in numbers if by_number[n] in pinning], [n for n in numbers if by_number[n] in deep]
