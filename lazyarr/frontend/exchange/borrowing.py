"""Memory that stays shared with its owner, and the pending readers that must be protected from our writes to it."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from lazyarr.core.array import borrowed, hosted
from lazyarr.core.buffer import Buffer, adopt
from lazyarr.core.context import answers, lock, readers
from lazyarr.core.recording import snapshot
from lazyarr.frontend import policy
from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange import mappings
from lazyarr.graph.node import Node, stored
from lazyarr.ops.elements import DType

if TYPE_CHECKING:
    from numpy.typing import NDArray


def borrow(host: NDArray[Any], owner: object) -> Array:
    """An array on the memory itself. Its writes run at once, and kernels read a large one when they run."""
    array = borrowed(host, pinned=True) if policy.is_kernel_sized(host.size, host.dtype) else None
    if array is None:
        return hosted(host)
    array._owner = owner
    return array


@answers
def reader_of(buffer: Buffer, size: int, dtype: DType) -> Node:
    key = (buffer.address, size * dtype.itemsize, dtype)
    node, stamp = weak() if (weak := readers.get(key)) else None, mappings.stamp_of(buffer.owner)
    if node is None or mappings.stamps.get(node) != stamp:
        node = stored(adopt(buffer.array((size,), dtype), borrowed=True), (size,), dtype)
        if stamp:
            node.attr, mappings.stamps[node] = "mapped", stamp
        readers[key] = weakref.ref(node, lambda dead, live=readers: live.get(key) is dead and live.pop(key, None))  # type: ignore[misc]
    return node


def is_mapped(memory: object) -> bool:
    return mappings.chain_of(memory) is not None


def readers_of(address: int, nbytes: int) -> list[Node]:
    """The nodes through which pending arrays read any of this memory."""
    overlapping = [weak for (start, size, _), weak in readers.copy().items() if -size < start - address < nbytes]
    return [node for weak in overlapping if (node := weak())]


def extent_of(host: NDArray[Any]) -> tuple[int, int]:
    """The lowest address and the bytes of all that it reaches."""
    buffer = adopt(host, borrowed=True)
    return buffer.address, buffer.nbytes


@answers
def protect(address: int, nbytes: int) -> None:
    """Call before writing to this memory. Its pending readers get a copy of what they would have read."""
    with lock:
        for node in readers_of(address, nbytes):
            mappings.stamps.pop(node, None)
            readers.pop((node.buffer.address, node.size * node.dtype.itemsize, node.dtype), None)
            node.settle(snapshot(node.buffer.array(node.shape, node.dtype))[0].buffer)


def protect_array(host: NDArray[Any]) -> None:
    if readers:
        protect(*extent_of(host))
