"""Describes a pending graph as plain data: the key of the plan cache, and all that the planner sees.

Every evaluation takes a fingerprint, so all that follows from the graph's structure is worked out only once.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from sys import getrefcount
from typing import Any, NamedTuple

from lazyarr.graph.node import BUFFER, SCALAR, Node

MAX_STRUCTURES = 512

# What `fingerprint` counts for an object that only its own list refers to.
_UNHELD = next(map(getrefcount, [object()]))
_FIELDS = 7  # that `_discover` lists for each node


class Structure:
    """What equal graphs share. There is one object for all of them, so it is hashed and compared by identity."""

    def __init__(self, fields: tuple[Any, ...], edges: tuple[int, ...]) -> None:
        forms, start = [], 0
        for first in range(0, len(fields), _FIELDS):
            *form, arity = fields[first : first + _FIELDS]
            forms.append((*form, *edges[start : start + arity]))
            start += arity
        self.forms = tuple(forms)
        self.buffers = [number for number, form in enumerate(forms) if form[0] == BUFFER]
        # The most references that each node has if nothing outside the graph holds it. Scalars are always shared.
        self.own_references = [_UNHELD] * len(forms)
        for number in edges:
            self.own_references[number] += forms[number][0] != SCALAR


_structure = functools.lru_cache(MAX_STRUCTURES)(Structure)


class Fingerprint(NamedTuple):
    """Nodes are numbered in the order of discovery, roots first."""

    structure: Structure
    held: tuple[bool, ...]  # whether anything outside this graph can reach each node, or its memory, directly

    @property
    def forms(self) -> tuple[tuple[Any, ...], ...]:
        """(kind, attr, dtype, shape, seen, hints, numbers of the arguments...) for each node."""
        return self.structure.forms


def _discover(roots: Sequence[Node]) -> tuple[list[Node], Structure]:
    nodes, count = list(roots), len(roots)
    numbers = dict(zip(nodes, range(count)))
    fields: list[Any] = []
    edges = []
    for node in nodes:
        args = node.args
        fields += node.kind, node.attr, node.dtype, node.shape, node.seen, node.hints, len(args)
        for arg in args:
            if arg in numbers:
                edges.append(numbers[arg])
            else:
                numbers[arg] = count
                edges.append(count)
                nodes.append(arg)
                count += 1
    return nodes, _structure(tuple(fields), tuple(edges))


def fingerprint(roots: Sequence[Node]) -> tuple[Fingerprint, list[Node]]:
    """The fingerprint of what distinct `roots` depend on, and the nodes in its numbering.

    Reference counts say who else holds a node. A stray reference only costs an optimisation.
    """
    nodes, structure = _discover(roots)
    held = list(map(operator.gt, map(getrefcount, nodes), structure.own_references))
    for number in structure.buffers:
        if nodes[number].buffer.is_shared():
            held[number] = True
    return tuple.__new__(Fingerprint, (structure, tuple(held))), nodes
