"""Computes a pending value straight into a caller's memory, where that cannot change what the kernel reads."""

from __future__ import annotations

from sys import getrefcount
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from lazyarr.engine.evaluation import lock
from lazyarr.frontend import borrowing
from lazyarr.frontend.array import Array, arranged, is_pending, located
from lazyarr.frontend.order import memory_order
from lazyarr.frontend.pending import compute
from lazyarr.frontend.placement import device_of
from lazyarr.frontend.recording import cast, common_shape
from lazyarr.fusion.choices import SMALL_BYTES
from lazyarr.graph.fingerprint import fingerprint
from lazyarr.graph.layout import Layout, dense
from lazyarr.graph.node import MAP, REDUCE, UPDATE, VIEW, Node, stored
from lazyarr.graph.tape import tapes
from lazyarr.ops.elements import COMPUTED
from lazyarr.runtime.memory import Buffer, address_of

# The references to an object that only a list has.
_IN_A_LIST = next(map(getrefcount, [object()]))


def compute_into(host: NDArray[Any], value: Array, spent: bool) -> bool:
    """Do `host[...] = value` without a temporary, or return False. Nobody will use a `spent` value again."""
    if tapes or host.nbytes <= SMALL_BYTES or not is_pending(value) or device_of(value) != "cpu":
        return False
    if host.dtype not in COMPUTED or (value.dtype.kind == "c" and host.dtype.kind != "c"):
        return False
    order = memory_order(host.shape, host.strides)
    inside = host.transpose(order).squeeze()
    region = borrowing.layout_in_elements(inside)
    fits = common_shape([value.shape, host.shape]) == host.shape
    if not (fits and host.flags.writeable and host.flags.aligned and region and _only_advances(region)):
        return False
    with lock:
        if (seen := _readers_of(inside)) and not (spent and _reads_only_what_it_replaces(value, inside, order, seen)):
            return False
        new = cast(arranged(*located(value), host.shape, order), host.dtype)
        extent = 1 + sum(stride * (n - 1) for n, stride in zip(region.shape, region.strides))
        # Nothing else refers to the old values, so the planner takes their memory for the new ones.
        written = Node(UPDATE, region, (_unshared(inside, extent), new), (extent,), extent, host.dtype)
        del new
        compute([(written, "cpu")])
        if address_of(written.buffer.memory) != address_of(inside):  # A kernel that can fail overwrites nothing.
            inside[...] = np.ndarray(inside.shape, inside.dtype, written.buffer.memory, 0, inside.strides)
    return True


def _only_advances(region: Layout) -> bool:
    reach = 0
    for n, stride in zip(region.shape[::-1], region.strides[::-1]):
        if stride <= reach:
            return False
        reach += stride * (n - 1)
    return True


def _unshared(host: NDArray[Any], extent: int) -> Node:
    return stored(Buffer(as_strided(host, (extent,), (host.itemsize,)), address_of(host)), (extent,), host.dtype)


def _readers_of(host: NDArray[Any]) -> set[int]:
    """The ids of the nodes through which pending arrays read this memory."""
    nodes = [node for weak in borrowing.readers.copy().values() if (node := weak())]
    return {id(node) for node in nodes if np.may_share_memory(host, node.buffer.memory)}


def _reads_only_what_it_replaces(value: Array, host: NDArray[Any], order: list[int], readers: set[int]) -> bool:
    """Whether nothing but `value` will read `host`, and each of its elements only the one that it goes to."""
    if value.size != host.size or value.ndim != len(order):
        return False
    # A reduction, as in `a /= a.sum()`, can have ended before the writes begin.
    if reductions := [(x, "cpu") for x in fingerprint([located(value)[0]])[1] if x.kind == REDUCE]:
        compute(reductions)
    del reductions
    if not (readers := _readers_of(host)):
        return True
    nodes = fingerprint([arranged(*located(value), value.shape, order)])[1]
    counts = dict(zip(map(id, nodes), map(getrefcount, nodes)))
    consumers: dict[int, list[Node]] = {}  # with an entry for each reference
    for node in nodes:
        for arg in node.args:
            consumers.setdefault(id(arg), []).append(node)
    reached = [node for node in nodes if id(node) in readers]
    if len(reached) < len(readers):
        return False
    visited = set(reached)
    for node in reached:
        users = consumers.get(id(node), [])
        if node is not nodes[0] and counts[id(node)] - len(users) > _IN_A_LIST:
            return False
        for user in users:
            if user.size != host.size or not (user.kind == MAP or (user.kind == VIEW and not node.args)):
                return False
            if not node.args and not _visits(node, user.attr if user.kind == VIEW else dense((node.size,)), host):
                return False
            if user not in visited:
                visited.add(user)
                reached.append(user)
    return True


def _visits(reader: Node, layout: Layout, host: NDArray[Any]) -> bool:
    """Whether `layout` over the memory of `reader` visits exactly the elements of `host`, in their order."""
    distance, size = address_of(host) - address_of(reader.buffer.memory), host.itemsize
    own = borrowing.layout_in_elements(host, distance // size)
    same_elements = reader.dtype.itemsize == size and not distance % size
    return same_elements and own is not None and own.collapsed() == layout.collapsed()
