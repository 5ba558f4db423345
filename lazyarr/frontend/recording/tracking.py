"""Keeps what depends on a differentiated argument inside the graph: outside it, the derivative would be lost."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lazyarr.core.array import laid_out, result
from lazyarr.core.context import answers, errors_raise, tapes
from lazyarr.core.reading import compute_nodes
from lazyarr.core.recording import located
from lazyarr.engine.profiling import user_line
from lazyarr.frontend.array import Array, Scalar, is_lazy, ndarray
from lazyarr.frontend.deferring import deferred
from lazyarr.graph.node import stored

is_followed = deferred("graph.tape", "is_followed")

# For functions that NumPy would run, what to call instead, with the function first, when an argument is tracked.
SUBSTITUTES: dict[Any, Callable[..., Any]] = {}

# Text, truth and integers have no derivative to lose.
_HARMLESS_READERS = frozenset({"__bool__", "__format__", "__int__", "__repr__", "__str__", "ceil", "floor", "trunc"})
_EXTENSIONS = {"vectorizing": "la.vectorize", "intrinsics": "la.intrinsic", "combining": "la.reduce or la.scan"}
_SPELLINGS = {
    "__array__": "numpy.asarray",
    "array_interface": "numpy.asarray",
    "__float__": "float()",
    "__reduce__": "pickle",
    "evaluate": "numexpr.evaluate",
    "_set": "assignment",
    "snapshot_for_caller": "numpy.asarray",
}


def is_tracked(array: object) -> bool:
    return bool(tapes) and is_lazy(array) and is_followed(array._storage.node)


def untracked(array: Array) -> Any:
    """The same values as a constant, computed now if they are tracked."""
    if not is_tracked(array):
        return array
    node, layout = located(array)
    compute_nodes([(node, array._storage.device)])
    return (result if isinstance(array, Scalar) else laid_out)(stored(node.buffer, node.shape, node.dtype), layout)


def refusal(operation: str) -> TypeError:
    return TypeError(
        f"cannot differentiate through {_SPELLINGS.get(operation, operation)}: "
        "it takes a value that depends on the argument out of lazyarr"
    )


@answers
def refuse_export(arrays: Iterable[Array]) -> None:
    if any(map(is_tracked, arrays)):
        raise refusal(_operation())


def _operation() -> str:
    """The outermost of our functions under way that has a name that the user knows."""
    import traceback  # It is slow to import, and only an error needs it.

    name = f"the operation at {user_line()}"
    for frame, _ in traceback.walk_stack(sys._getframe()):
        own, module = frame.f_code.co_name, frame.f_globals.get("__name__", "")
        if not module.startswith(("lazyarr.", "numpy.")):
            break
        is_routine = module.startswith("lazyarr.routines.")
        if module.startswith("lazyarr.extending.") and module.rpartition(".")[2] in _EXTENSIONS:
            name = _EXTENSIONS[module.rpartition(".")[2]]
        elif own in _SPELLINGS or (is_routine if own in np.__all__ else own in dir(ndarray)):
            name = own
    return name


def readable(array: Array, method: str) -> Any:
    """The array, for a method that looks at its values."""
    if method not in _HARMLESS_READERS and is_tracked(array):
        raise refusal(method)
    return untracked(array)


def substitute(function: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A call with a tracked argument that would have gone to NumPy."""
    value = SUBSTITUTES[function](function, *args, **kwargs) if function in SUBSTITUTES else NotImplemented
    if value is NotImplemented:
        reason = "under this errstate" if errors_raise() else "here"
        raise TypeError(f"cannot differentiate through {name}: {reason} it runs in NumPy, which has no derivatives")
    return value
