"""Chooses which pending arrays to evaluate so that the graph stays bounded, in nodes and in bytes."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from lazyarr.engine.evaluation import lock
from lazyarr.fusion import choices
from lazyarr.fusion.vertices import Vertex, read_graph
from lazyarr.graph.fingerprint import Fingerprint, fingerprint
from lazyarr.graph.node import BUFFER, Node

# Memory that only pending arrays keep alive, beyond what their own values would take.
MAX_PINNED_BYTES = 1 << 26
# An array that is this many operations deep is evaluated at a cut. A broadcast is given longer, as it takes memory.
DEEP, DEEP_BROADCAST = 24, 160


def choose(pending: Sequence[Node], least: int) -> tuple[list[Node], list[Node]]:
    """Of distinct nodes, those that pin memory, and those whose graphs are `least` operations deep."""
    with lock:
        graph = fingerprint(pending)[0]
    pinning, deep = _choose(graph, len(pending), least)
    return [pending[n] for n in pinning], [pending[n] for n in deep]


@functools.lru_cache(64)
def _choose(graph: Fingerprint, roots: int, least: int) -> tuple[list[int], list[int]]:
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
