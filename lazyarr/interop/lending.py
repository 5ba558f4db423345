"""NumPy's arrays as ours for the length of a call, and our results as NumPy's, both without copies."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine import profiling
from lazyarr.engine.settings import current
from lazyarr.frontend import borrowing, hosting, results
from lazyarr.frontend.array import Array, Scalar, direct, laid_out, lazy, view_of
from lazyarr.frontend.cells import Pinned, ReadOnly
from lazyarr.graph.layout import dense
from lazyarr.graph.node import scalar
from lazyarr.ops.elements import COMPUTED

LENDABLE = frozenset({np.ndarray, np.memmap})
_NOTHING = scalar(np.False_)


def _is_for_kernels(host: NDArray[Any]) -> bool:
    large = host.size > 1 and host.size >= current().eager_size
    return (
        large and host.dtype in COMPUTED and (host.flags.c_contiguous or borrowing.layout_in_elements(host) is not None)
    )


def lazy_copy(host: NDArray[Any]) -> Array:
    """A copy that takes no memory unless it is small: it reads `host` when it is evaluated, and never writes to it."""
    if not _is_for_kernels(host):
        return hosting.copy_in(host)
    if host.flags.c_contiguous:
        return lazy(borrowing.node_for(host if host.ndim == 1 else host.reshape(-1)), host.shape)  # type: ignore[no-any-return]
    return laid_out(*borrowing.borrow(host))


def lend(original: NDArray[Any]) -> Array:
    """An array that writes to the memory of `original` at once. If it is lazy, it reads that when it is evaluated."""
    host = np.asarray(original)
    if not _is_for_kernels(host):
        # A small one passes for a view of our own, of which a pending reader takes a snapshot.
        return direct(host, direct(host) if host.size < max(current().eager_size, 2) else original)
    # Operations on the lazy form are recorded in a third of the time.
    if host.flags.c_contiguous:
        array: Array = lazy(_NOTHING, host.shape)
        array._cell.link = host.reshape(-1)
    else:
        node, layout = borrowing.borrow(host)
        array = laid_out(node, layout)
        array._cell.link = node.buffer.memory
    cell = array._cell
    del cell.node
    cell.__class__ = Pinned
    return array if host.flags.writeable else view_of(array, array._layout or dense(host.shape), ReadOnly(cell))


def run_plainly(name: str, call: Callable[[], Any]) -> Any:
    """For a user's function that must have NumPy's own arrays. The profile lists it as a fallback."""
    start = time.perf_counter()
    value = call()
    for profile in profiling.active():
        profile.fallbacks.append(profiling.Fallback(name, profiling.user_line(), time.perf_counter() - start))
    return value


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
    if not (arrays := results.arrays_in(tree)):
        return tree
    results.eval(arrays)
    known = {id(x): _memory(x) for x in arrays if id(x) not in known} | known
    return results.map_arrays(tree, lambda x: known[id(x)])


def _memory(array: Array) -> Any:
    if isinstance(array, Scalar):
        return hosting.read(array)
    if array._host is not None and array._cell is None:
        return array._host
    return hosting.pin(array)
