"""NumPy's memory as nodes: snapshots, and memory that stays shared with its owner."""

from __future__ import annotations

import mmap
import weakref
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from lazyarr.engine.evaluation import lock
from lazyarr.engine.settings import current
from lazyarr.frontend.order import memory_order, packed
from lazyarr.graph.layout import Layout
from lazyarr.graph.node import Node, stored
from lazyarr.ir.kernel import span
from lazyarr.runtime.memory import Buffer, address_of, allocate

# The nodes that pending arrays read borrowed memory through, by address, size in bytes, and dtype.
# Every small write asks whether there are any, which takes a `WeakValueDictionary` longer than the write.
readers: dict[tuple[int, int, np.dtype[Any]], weakref.ref[Node]] = {}

MAX_REMEMBERED, MAX_REMEMBERED_BYTES = 32, 1 << 15
_recent: dict[tuple[Any, ...], Node] = {}  # by content


def layout_in_elements(host: NDArray[Any], offset: int = 0) -> Layout | None:
    """None if its strides are no multiples of its itemsize."""
    size = host.itemsize
    if any(stride % size and n > 1 for stride, n in zip(host.strides, host.shape)):
        return None
    return Layout(host.shape, tuple([stride // size for stride in host.strides]), offset)


def snapshot(host: NDArray[Any]) -> tuple[Node, Layout]:
    """A private copy in native byte order. What is broadcast is copied once."""
    shape = host.shape
    if 0 in host.strides:
        host = host[tuple(slice(None) if stride else slice(1) for stride in host.strides)]
    order = memory_order(host.shape, host.strides)
    source, dtype = host.transpose(order), host.dtype.newbyteorder("=")
    buffer = allocate(host.nbytes)
    buffer.array(source.shape, dtype)[...] = source
    return stored(buffer, source.shape, dtype), packed(host.shape, order).broadcast_to(shape)


def recent_snapshot(host: NDArray[Any]) -> Node | None:
    """A snapshot of a small array in C order. It is the same node as last time if the values are the same."""
    if host.nbytes > MAX_REMEMBERED_BYTES or not (host.flags.c_contiguous and host.dtype.isnative):
        return None
    if current().device != "cpu":  # A node's memory moves to the device that reads it.
        return None
    key = host.tobytes(), host.shape, host.dtype
    if (node := _recent.get(key)) is None:
        if len(_recent) >= MAX_REMEMBERED:
            _recent.clear()
        node, _ = snapshot(host)
        node.buffer.lasting = True  # The plan must not depend on whether it is still remembered.
        _recent[key] = node
    return node


def borrow(host: NDArray[Any]) -> tuple[Node, Layout]:
    """The memory itself, where kernels can read it."""
    layout = layout_in_elements(host)
    if layout is None or not host.dtype.isnative:
        return snapshot(host)
    low, high = span(0, layout.strides, layout.shape)
    lowest = host[(*(slice(-1, None) if stride < 0 else slice(1) for stride in host.strides), ...)]
    return node_for(as_strided(lowest, (high - low + 1,), (host.itemsize,))), layout._replace(offset=-low)


def node_for(flat: NDArray[Any]) -> Node:
    address = address_of(flat)
    key = (address, flat.nbytes, flat.dtype)
    node = weak() if (weak := readers.get(key)) else None
    if node is None:
        node = stored(Buffer(flat, address, borrowed=True), flat.shape, flat.dtype)
        node.attr = "mapped" if is_mapped(flat) else None
        readers[key] = weakref.ref(node, lambda dead, live=readers: live.get(key) is dead and live.pop(key, None))  # type: ignore[misc]
    return node


def is_mapped(memory: object) -> bool:
    """Whether it is a view of a file."""
    while (base := getattr(memory, "base", None)) is not None:
        memory = base
    return isinstance(memory, mmap.mmap)


def protect(host: NDArray[Any]) -> None:
    """Call before writing to `host`. Pending readers of that memory get a copy of what they would have read."""
    if not readers:
        return
    with lock:
        for key, weak in readers.copy().items():
            if (node := weak()) and np.may_share_memory(host, node.buffer.memory):
                node.settle(snapshot(node.buffer.memory)[0].buffer)
                readers.pop(key, None)
