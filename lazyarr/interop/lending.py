"""NumPy's arrays as ours for the length of a call, and our results as NumPy's, both without copies."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine.settings import current
from lazyarr.frontend import borrowing, hosting, results
from lazyarr.frontend.array import Array, Scalar, direct, laid_out, lazy, view_of
from lazyarr.frontend.cells import Pinned, ReadOnly
from lazyarr.graph.layout import dense
from lazyarr.ops.elements import COMPUTED

LENDABLE = frozenset({np.ndarray, np.memmap})


def lend(host: NDArray[Any]) -> Array:
    """An array on the memory of `host`. It reads that memory when it is evaluated, and writes to it at once."""
    if host.size < current().eager_size or host.size < 2 or host.dtype not in COMPUTED:
        return direct(np.asarray(host), host)
    if host.flags.c_contiguous:
        node = borrowing.node_for(np.asarray(host).reshape(-1))
        array: Array = lazy(node, host.shape)
    elif borrowing.layout_of(host):
        node, layout = borrowing.borrow(np.asarray(host))
        array = laid_out(node, layout)
    else:
        return direct(np.asarray(host), host)
    # Operations on the lazy form are recorded in a third of the time.
    cell = array._cell
    cell.link = node.buffer.memory
    del cell.node
    cell.__class__ = Pinned
    return array if host.flags.writeable else view_of(array, array._layout or dense(host.shape), ReadOnly(cell))


def surrender(tree: Any, known: dict[int, Any]) -> Any:
    """Compute the arrays in `tree` together, and put NumPy's on the same memory in their places.

    Views of one array stay views of one array. `known` has the replacements, by `id`, that exist already.
    """
    if isinstance(tree, Array):
        if id(tree) in known:
            return known[id(tree)]
        if tree._host is None and tree._owner is not None:
            results.eval(tree)  # which computes no more than the view, if nobody can see the rest
        return _memory(tree)
    results.eval(arrays := results.arrays_in(tree))
    known = {id(x): _memory(x) for x in arrays if id(x) not in known} | known
    return results.map_arrays(tree, lambda x: known[id(x)])


def _memory(array: Array) -> Any:
    if isinstance(array, Scalar):
        return hosting.read(array)
    if array._host is not None and getattr(array, "_cell", None) is None:
        return array._host
    return hosting.pin(array)
