"""NumPy's arrays as ours for the length of a call, and our results as NumPy's, both without copies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.core.array import borrowed, hosted
from lazyarr.core.clock import Activity, spending
from lazyarr.engine import profiling
from lazyarr.frontend import policy
from lazyarr.frontend.api import results
from lazyarr.frontend.array import Array, Scalar
from lazyarr.frontend.exchange import memory

LENDABLE = frozenset({np.ndarray, np.memmap})


def _for_kernels(host: NDArray[Any], pinned: bool) -> Array | None:
    return borrowed(host, pinned) if host.size > 1 and policy.is_kernel_sized(host.size, host.dtype) else None


def lazy_copy(host: NDArray[Any]) -> Array:
    """A copy that takes no memory unless it is small: it reads `host` when it is evaluated, and never writes to it."""
    array = _for_kernels(host, pinned=False)
    return memory.copy_in(host) if array is None else array


def lend(original: NDArray[Any]) -> Array:
    """An array that writes to the memory of `original` at once. If it is lazy, it reads that when it is evaluated."""
    array = _for_kernels(host := np.asarray(original), pinned=True)
    return hosted(host) if array is None else array


def run_plainly(name: str, call: Callable[[], Any]) -> Any:
    """For a user's function that must have NumPy's own arrays. The profile lists it as a fallback."""
    with profiling.fallback(name), spending(Activity.NUMPY):
        return call()


def surrender(tree: Any, known: dict[int, Any]) -> Any:
    """Compute the arrays in `tree` together, and put NumPy's on the same memory in their places.

    Views of one array stay views of one array. `known` has the replacements, by `id`, that exist already.
    """
    if isinstance(tree, Array):
        if id(tree) in known:
            return known[id(tree)]
        results.eval(tree)  # which computes no more than a view, if nobody can see the rest
        return _memory(tree)
    if not (arrays := results.arrays_in(tree)):
        return tree
    results.eval(arrays)
    known = {id(x): _memory(x) for x in arrays if id(x) not in known} | known
    return results.map_arrays(tree, lambda x: known[id(x)])


def _memory(array: Array) -> Any:
    return memory.read(array) if isinstance(array, Scalar) else memory.pin(array)
