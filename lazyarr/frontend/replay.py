"""Evaluates without a kernel an array that has only been filled and assigned to.

A loop over elements or rows mostly starts from such an array, and should not have to wait for a compile.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine.evaluation import lock
from lazyarr.engine.settings import current
from lazyarr.frontend.cells import Cell
from lazyarr.graph.layout import Layout
from lazyarr.graph.node import SCALAR, UPDATE, VIEW, Node
from lazyarr.graph.tape import tapes
from lazyarr.runtime.memory import Buffer, allocate

# Filling more than this takes as long as a compile, and the array may never be needed whole.
MAX_BYTES = 1 << 26
# Further back than this, the assignments are no longer the start of a loop.
MAX_ASSIGNMENTS = 64


def strided(memory: Any, dtype: np.dtype[Any], layout: Layout) -> NDArray[Any]:
    size = dtype.itemsize
    return np.ndarray(layout.shape, dtype, memory, layout.offset * size, [s * size for s in layout.strides])


def _known(node: Node) -> NDArray[Any] | None:
    """The values, if they are in host memory already."""
    source = node.args[0] if node.kind == VIEW else node
    if source.kind == SCALAR:
        return np.ndarray((), node.dtype, source.word)
    if type(source.buffer) is not Buffer:
        return None
    return (
        strided(source.buffer.memory, node.dtype, node.attr)
        if source is not node
        else node.buffer.array(node.shape, node.dtype)
    )


def replay(cell: Cell) -> bool:
    """Returns whether it has evaluated the cell, which must be pending."""
    if tapes or cell.device != "cpu" or not current().eager_size:
        return False
    with lock:
        node = first = cell.node
        writes: list[tuple[Layout, NDArray[Any]]] = []
        while first.kind == UPDATE and len(writes) < MAX_ASSIGNMENTS and (new := _known(first.args[1])) is not None:
            writes.append((first.attr, new))
            first = first.args[0]
        start, nbytes = _known(first), node.size * node.dtype.itemsize
        if start is None or (start.ndim and not writes) or nbytes > MAX_BYTES:
            return False
        buffer = allocate(nbytes)
        buffer.array(start.shape if start.size > 1 else (node.size,), node.dtype)[...] = (
            start if start.size > 1 else start.reshape(())
        )
        for region, new in reversed(writes):
            strided(buffer.memory, node.dtype, region)[...] = new.reshape(region.shape if new.size > 1 else ())
        node.settle(buffer)
    return True
