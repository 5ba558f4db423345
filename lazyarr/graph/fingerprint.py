"""Describes a pending graph as plain data: the key of the plan cache, and all that the planner sees."""

from __future__ import annotations

from collections.abc import Sequence
from sys import getrefcount
from typing import Any, NamedTuple

from lazyarr.graph.node import SCALAR, Node


class Fingerprint(NamedTuple):
    """Nodes are numbered in the order of discovery, roots first.

    `forms` has (kind, attr, dtype, shape, seen, hints, numbers of the arguments...) for each.
    `held` tells whether anything outside this graph can reach the node, or its memory, directly.
    """

    forms: tuple[tuple[Any, ...], ...]
    held: tuple[bool, ...]


def _discover(roots: Sequence[Node]) -> tuple[list[Node], list[int], list[tuple[Any, ...]]]:
    nodes = list(roots)
    numbers = {node: number for number, node in enumerate(nodes)}
    references = [0] * len(nodes)
    forms = []
    for node in nodes:
        form = [node.kind, node.attr, node.dtype, node.shape, node.seen, node.hints]
        for arg in node.args:
            number = numbers.get(arg)
            if number is None:
                number = numbers[arg] = len(nodes)
                nodes.append(arg)
                references.append(1)
            else:
                references[number] += 1
            form.append(number)
        forms.append(tuple(form))
    return nodes, references, forms


# What `fingerprint` counts for an object that only its own list refers to.
_UNHELD = next(map(getrefcount, [object()]))


def fingerprint(roots: Sequence[Node]) -> tuple[Fingerprint, list[Node]]:
    """The fingerprint of what distinct `roots` depend on, and the nodes in its numbering.

    Reference counts say who else holds a node. A stray reference only costs an optimisation.
    """
    nodes, references, forms = _discover(roots)
    counts = list(map(getrefcount, nodes))
    held = [
        (node.buffer is not None and node.buffer.is_shared()) or count - inner > _UNHELD or node.kind is SCALAR
        for node, count, inner in zip(nodes, counts, references)
    ]
    return Fingerprint(tuple(forms), tuple(held)), nodes
