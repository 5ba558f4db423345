"""Runs any NumPy function on our arrays without copies, and keeps the writes and the views that it makes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyarr.core import arguments
from lazyarr.core.arguments import MAX_NESTING, call_numpy, is_searched
from lazyarr.core.array import borrowed, hosted, view_of
from lazyarr.core.calls import is_refused_write
from lazyarr.core.clock import Activity, spending
from lazyarr.core.context import answers, asks, limits, lock
from lazyarr.engine import profiling
from lazyarr.frontend.array import Array, Compact, Lazy, ndarray
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.borrowing import protect_array
from lazyarr.frontend.recording.operands import has_kernels
from lazyarr.frontend.recording.placement import placed
from lazyarr.frontend.recording.tracking import is_tracked, substitute
from lazyarr.graph.layout import Layout
from lazyarr.ir.nests import span
from lazyarr.runtime.memory import address_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

# These write into their first argument. Any other write is found when NumPy refuses it.
_WRITERS = frozenset(
    {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "setitem", "shuffle"}
    | {f"ndarray.{name}" for name in ("byteswap", "fill", "partition", "setfield", "sort")}
)
# These take keywords of any name, for a file or for the user's function. To them `device` is one like any other.
_ANY_KEYWORDS = frozenset({"apply_along_axis", "piecewise", "savez", "savez_compressed"})
_READ_ONLY_VIEWS = frozenset({"broadcast_to", "diag", "diagonal", "sliding_window_view"})
_COPIERS = (np.bincount, np.convolve, np.correlate, np.digitize, np.interp, np.repeat, np.searchsorted)
asks.copiers = frozenset(id(x) for function in _COPIERS for x in (function, getattr(function, "_implementation", 0)))


def is_foreign(value: object) -> bool:
    """As the core's test, but a memory map is plain data, unless an unchanged script may write to the file."""
    return limits.unaware if type(value) is np.memmap else arguments.is_foreign(value)


def writes_first(function: Callable[..., Any]) -> bool:
    return not _WRITERS.isdisjoint([getattr(function, "__name__", ""), getattr(function, "__qualname__", "")])


def first_argument(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Of a function that `writes_first`. As a keyword it can stand anywhere."""
    return args[0] if args else next((kwargs[name] for name in ("a", "arr", "dst", "x") if name in kwargs), None)


def name_of(function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", None) or type(function).__name__
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name


def arrays_among(values: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    """Ours and NumPy's, in the arguments of a call."""
    if depth > MAX_NESTING:
        raise ValueError(f"sequences are nested more than {MAX_NESTING} deep, or contain themselves")
    for value in values:
        if isinstance(value, Array | np.ndarray):
            yield value
        elif is_searched(value):
            yield from arrays_among(value, depth + 1)


def _compact_among(values: Iterable[Any], depth: int = 0) -> Compact | None:
    for value in values:
        found = _compact_among(value, 1) if not depth and is_searched(value) else value
        if isinstance(found, Compact):
            return found
    return None


def fall_back(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Run through NumPy what has no kernel, and list it in the profile."""
    if (compact := _compact_among((*args, *kwargs.values()))) is not None:
        return compact._call(function, args, kwargs)
    arrays = list(arrays_among((*args, *kwargs.values()))) if profiling.active() else []
    if not profiling.active() or any(map(is_tracked, arrays)):
        return through_numpy(function, args, kwargs)
    memory.evaluate_all(arrays)
    with profiling.fallback(name_of(function)):
        return through_numpy(function, args, kwargs)


def through_numpy(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if "device" in kwargs and name_of(function) in _ANY_KEYWORDS:
        return _run(function, args, dict(kwargs))
    return _run_placed(function, *args, **kwargs)


@placed
def _run_placed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    kwargs.pop("device", None)
    return _run(function, args, kwargs)


def _run(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    arrays = list(arrays_among((*args, *kwargs.values())))
    if any(map(is_tracked, arrays)):
        return substitute(function, name_of(function), args, kwargs)
    memory.evaluate_all(arrays)
    try:
        return _attempt(function, args, kwargs, _targets(function, args, kwargs))
    except ValueError as error:
        if not is_refused_write(error):
            raise
    return _attempt(function, args, kwargs, arrays)


def _targets(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments that the function writes into."""
    out = kwargs.get("out", ())
    targets = list(out) if type(out) is tuple else [out]
    if writes_first(function):
        targets.append(first_argument(args, kwargs))
    elif isinstance(function, np.ufunc):
        targets += args[function.nin :]
    elif function is np.require:  # It would copy a read-only snapshot, and later writes would be lost.
        targets += [x for x in args[:1] if isinstance(x, Array) and x.flags.writeable]
    return targets


def _attempt(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], targets: list[Any]) -> Any:
    with lock if any(type(x) is ndarray for x in targets) else contextlib.nullcontext():
        for target in targets:  # All are moved first, since the view for one makes its storage look shared.
            if type(target) is ndarray:
                memory.writable(target)
            elif isinstance(target, np.ndarray):
                protect_array(target)
        written = {id(x): memory.in_storage(x) for x in targets if type(x) is ndarray and x._writeable}
        with spending(Activity.NUMPY):
            return call_numpy(function, args, kwargs, written)


@answers
def view_of_result(
    function: Callable[..., Any], kwargs: Mapping[str, Any], array: Lazy, given: NDArray[Any], host: NDArray[Any]
) -> Array:
    """`host` is a view of `given`, the memory of `array`."""
    writeable = kwargs.get("writeable", name_of(function) not in _READ_ONLY_VIEWS) and array._writeable
    if host.size == 0:  # Its strides still have a say in the order of a concatenation.
        nothing = np.ndarray(host.shape, host.dtype, bytearray(1), 0, host.strides)
        nothing.flags.writeable = writeable
        return hosted(nothing)
    node = array._storage.node
    if node.buffer is None:  # Only this window of a file has been read, so the view is of a read-only copy.
        return hosted(host)
    distance, itemsize = address_of(host) - address_of(given), node.dtype.itemsize
    if host.dtype == given.dtype and not any(x % itemsize for x in (distance, *host.strides)):
        start = array._layout.offset + distance // itemsize
        layout = Layout(host.shape, [stride // itemsize for stride in host.strides], start)
        low, high = span(start, layout.strides, layout.shape)
        if low < 0 or high >= node.size:
            raise ValueError("these strides reach outside the array's memory")
        return view_of(array, layout, writeable)
    del node
    pinned = memory.pin(array)
    interface = host.__array_interface__ | {"data": (address_of(pinned) + distance, not writeable)}
    window = np.asarray(_Window(interface, pinned)).view(host.dtype)
    # Every write to a lazy array lets pending readers go first, but a real one has ways that we do not see.
    lazy = borrowed(window, pinned=True) if has_kernels(window.dtype) else None
    return hosted(window) if lazy is None else lazy


class _Window:
    def __init__(self, interface: dict[str, Any], pinned: NDArray[Any]) -> None:
        self.__array_interface__, self.pinned = interface, pinned
