"""Asking for results: `eval`, `get` and `explain`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.core.array import laid_out, result
from lazyarr.core.exporting import export_tree, map_leaves
from lazyarr.core.recording import located, snapshot
from lazyarr.core.storage import State
from lazyarr.engine.settings import check_device, fixed_to
from lazyarr.frontend import policy
from lazyarr.frontend.array import Array, Compact, Host, Scalar, is_lazy, is_pending
from lazyarr.frontend.deferring import deferred
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.recording.placement import device_of, placed
from lazyarr.graph.layout import Layout
from lazyarr.graph.node import RESULT, Node, stored

if TYPE_CHECKING:
    from lazyarr.engine.explanation import Explanation

keep_on = deferred("engine.evaluation", "keep_on")

_STORED = (Array, Compact)


def map_arrays(tree: Any, leaf: Callable[[Any], Any]) -> Any:
    return map_leaves(tree, leaf, Array)


def arrays_in(tree: Any) -> list[Array]:
    found: list[Array] = []
    map_leaves(tree, found.append, Array)
    return found


def _stored_in(tree: Any) -> list[Array]:
    found: list[Array] = []
    map_leaves(tree, lambda x: found.extend([x] if isinstance(x, Array) else x._parts()), _STORED)
    return found


def get(tree: Any) -> Any:
    """Compute the arrays in nested tuples, lists and dicts together, as NumPy values that the caller owns."""
    return export_tree(tree, _STORED)


def eval(*arrays: Any) -> None:
    """Compute arrays together and keep them on their device."""
    found = _stored_in(arrays)
    for array in found:
        # It must be contiguous, or else moving it to storage of its own would change its strides.
        if _is_of_file(array) or (
            is_pending(array)
            and array._is_last_view()
            and 2 * array.size < array._storage.node.size
            and array.flags.forc
        ):
            with fixed_to(array.device):
                writeable = array._writeable
                array._become(laid_out(*memory.packed_node(array)))
                array._owner, array._writeable = None, writeable
    memory.evaluate_all(found, asked=True)
    for array in found:
        if is_lazy(array) and array._storage.device != "cpu":
            keep_on(array._storage.node, array._storage.device)


def _is_of_file(array: Array) -> bool:
    """Whether it is a part of an opened source itself, which no view can write to."""
    if not policy.is_window(array) or array._writeable:
        return False
    return bool(array._storage.node.kind == RESULT and not array._storage.node.args[0].args)


def explain(*arrays: Any) -> Explanation:
    """The plan for computing arrays together, without running it."""
    return _explain(*_stored_in(arrays))


@placed
def _explain(*arrays: Array) -> Explanation:
    from lazyarr.engine.explanation import Explanation  # It brings the compiler, which most runs do without.

    return Explanation([memory.packed_node(x)[0] for x in arrays if is_pending(x)])


def moved(array: Array, device: str) -> Array:
    """The array itself if it is on `device`, or else a copy there. The data moves when a kernel first needs it."""
    if device_of(array) == check_device(device):
        return array
    if is_pending(array):
        eval(array)
    with fixed_to(device):
        if type(array) is Host:
            return memory.copy_in(memory.read(array))
        return (result if isinstance(array, Scalar) else laid_out)(*_evaluated(array))


def _evaluated(array: Array) -> tuple[Node, Layout]:
    if is_lazy(array) and array._storage.state != State.PINNED and not array._part:
        node, layout = located(array)
        if layout.size == node.size and 0 not in layout.strides:
            # A node's memory moves to the device that reads it, so each device gets a node of its own.
            return node if node.traces else stored(node.buffer, node.shape, node.dtype), layout
    return snapshot(np.asarray(memory.read(array)))
