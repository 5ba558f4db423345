"""Asking for results: `eval`, `get` and `explain`."""

from __future__ import annotations

from collections.abc import Callable
from sys import getrefcount
from typing import Any

import numpy as np

from lazyarr.engine.evaluation import keep_on
from lazyarr.engine.explanation import Explanation
from lazyarr.engine.settings import check_device, fixed_to
from lazyarr.frontend import hosting
from lazyarr.frontend.array import LAZY_TYPES, Array, Scalar, is_pending, laid_out, located, ndarray, result
from lazyarr.frontend.borrowing import snapshot
from lazyarr.frontend.cells import Cell
from lazyarr.frontend.placement import device_of, placed
from lazyarr.graph.layout import Layout
from lazyarr.graph.node import Node, stored
from lazyarr.graph.tape import tapes
from lazyarr.runtime.memory import POOLED_BYTES

MAX_NESTING = 100


def map_arrays(tree: Any, leaf: Callable[[Array], Any], depth: int = 0) -> Any:
    if isinstance(tree, Array):
        return leaf(tree)
    if not isinstance(tree, tuple | list | dict):
        return tree
    if depth > MAX_NESTING:
        raise ValueError(f"containers are nested more than {MAX_NESTING} deep, or contain themselves")
    if isinstance(tree, dict):
        copy = tree.copy()
        copy.update({key: map_arrays(value, leaf, depth + 1) for key, value in tree.items()})
        return copy
    items = [map_arrays(item, leaf, depth + 1) for item in tree]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def arrays_in(tree: Any) -> list[Array]:
    found: list[Array] = []
    map_arrays(tree, found.append)
    return found


def get(tree: Any) -> Any:
    """Compute the arrays in nested tuples, lists and dicts together, as NumPy values that the caller owns."""
    if isinstance(tree, Array):
        return hosting.export([tree])[0]
    if type(tree) is tuple or type(tree) is list:
        copies = []
        for x in tree:
            if type(x) is not ndarray or (host := x._host) is None or host.nbytes >= POOLED_BYTES:
                break
            copies.append(host.__copy__())
        else:
            return type(tree)(copies)
        if LAZY_TYPES.issuperset(map(type, tree)):
            return type(tree)(hosting.export(tree))
    values = iter(hosting.export(arrays_in(tree)))
    return map_arrays(tree, lambda _: next(values))


def eval(*arrays: Any) -> None:
    """Compute arrays together and keep them on their device."""
    found = arrays_in(arrays)
    for array in found:
        if is_pending(array) and _is_only_view(array) and 2 * array.size < array._cell.node.size:
            node, array._layout = hosting.packed_node(array)
            array._cell.node, array._owner = node, None
    hosting.evaluate_all(found)
    for array in found:
        if array._host is None and (cell := array._cell.home()).device != "cpu":
            keep_on(cell.node, cell.device)


def _holders(array: Array) -> tuple[int, int]:
    return getrefcount(array._owner), getrefcount(array._cell)


_probe = Array()
_probe._owner, _probe._cell = [], Cell(None)  # type: ignore[arg-type]
_ALONE = _holders(_probe)


def _is_only_view(array: Array) -> bool:
    """Whether nobody can see the rest of the array that this is a view of. That array has the cell too.

    It must be contiguous, or else moving it to storage of its own would change its strides.
    """
    plain = type(array._cell) is Cell and isinstance(array._owner, Array) and array.flags.forc
    return plain and _holders(array) == (_ALONE[0], _ALONE[1] + 1)


def explain(*arrays: Any) -> Explanation:
    """The plan for computing arrays together, without running it."""
    return _explain(*arrays_in(arrays))


@placed
def _explain(*arrays: Array) -> Explanation:
    return Explanation([hosting.packed_node(x)[0] for x in arrays if is_pending(x)])


def moved(array: Array, device: str) -> Array:
    """The array itself if it is on `device`, or else a copy there. The data moves when a kernel first needs it."""
    if device_of(array) == check_device(device):
        return array
    if is_pending(array):
        eval(array)
    with fixed_to(device):
        if array._host is not None and not isinstance(array, Scalar):
            return hosting.copy_in(array._host)
        return (result if isinstance(array, Scalar) else laid_out)(*_evaluated(array))


def _evaluated(array: Array) -> tuple[Node, Layout]:
    if array._host is None and type(array._cell) is Cell:
        node, layout = located(array)
        if layout.size == node.size and 0 not in layout.strides:
            # A node's memory moves to the device that reads it, so each device gets a node of its own.
            return node if tapes else stored(node.buffer, node.shape, node.dtype), layout
    return snapshot(np.asarray(hosting.read(array)))
