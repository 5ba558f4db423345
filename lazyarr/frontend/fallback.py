"""Runs any NumPy function on our arrays without copies, and keeps the writes and the views that it makes."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine import profiling
from lazyarr.engine.settings import current
from lazyarr.frontend import array as array_types
from lazyarr.frontend import borrowing, hosting
from lazyarr.frontend.array import Array, Scalar, direct, direct_view, layout_of, ndarray, view_of
from lazyarr.frontend.cells import ReadOnly, close
from lazyarr.frontend.placement import placed
from lazyarr.frontend.tracking import is_tracked, substitute
from lazyarr.graph.layout import Layout
from lazyarr.graph.tape import tapes
from lazyarr.ir.kernel import span
from lazyarr.runtime.memory import address_of

# These write into their first argument. Any other write is found when NumPy refuses it.
_WRITERS = frozenset(
    {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "shuffle"}
    | {f"ndarray.{name}" for name in ("__setitem__", "byteswap", "fill", "partition", "setfield", "sort")}
)
_READ_ONLY_VIEWS = frozenset({"broadcast_to", "diag", "diagonal", "sliding_window_view"})
_MAX_NESTING = 64  # NumPy's limit on dimensions
# A longer list that begins with a plain value is not searched. NumPy converts any array that hides in it.
_MAX_SEARCHED = 64

_HOST = np.ndarray
_ATOMS = frozenset(
    {int, float, complex, bool, str, slice, range, type, type(None), type(...), *np.sctypeDict.values()}
    | {type(np.dtype(code)) for code in np.typecodes["All"]}
) - {np.void}

SLOW = object()


def is_foreign(value: object) -> bool:
    """Whether it is an array of another library, or a subclass of NumPy's, with behaviour of its own."""
    kind = type(value)
    if kind is np.memmap:  # An unchanged script may write to the file while a result is pending.
        return array_types.unaware
    return hasattr(kind, "__array_ufunc__") and not (kind is np.ndarray or isinstance(value, Array))


def fall_back(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Run through NumPy what has no kernel, and list it in the profile."""
    profiles = profiling.active()
    if not profiles or _Call(function, args, kwargs).is_tracked():
        return through_numpy(function, args, kwargs)
    hosting.evaluate_all(_Call(function, args, kwargs).arrays)
    start = time.perf_counter()
    try:
        return through_numpy(function, args, kwargs)
    finally:
        event = profiling.Fallback(_name(function), profiling.user_line(), time.perf_counter() - start)
        for profile in profiles:
            profile.fallbacks.append(event)


def through_numpy(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    value = at_once(function, args, kwargs, sys.maxsize) if current().eager_size else SLOW
    return _run(function, *args, **kwargs) if value is SLOW else value


def is_searched(value: Any) -> bool:
    """Whether it is a sequence in which our arrays are looked for."""
    return type(value) in (list, tuple) and (len(value) <= _MAX_SEARCHED or type(value[0]) not in _ATOMS)


def unwrapped(values: Iterable[Any], limit: int, depth: int = 0) -> list[Any] | None:
    """The values as NumPy's, if they are plain data and direct arrays of fewer than `limit` elements."""
    hosts = []
    for x in values:
        kind = type(x)
        if kind is ndarray:
            x = x._host
            if x is None or x.size >= limit:
                return None
        elif kind in _ATOMS:
            pass
        elif kind is tuple or kind is list:
            if is_searched(x):
                if depth > 2 or (items := unwrapped(x, limit, depth + 1)) is None:
                    return None
                x = kind(items)
        elif isinstance(x, Scalar) and x._host is not None:
            x = x._host
        elif kind is not _HOST or x.size >= limit:
            return None
        hosts.append(x)
    return hosts


def at_once(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], limit: int) -> Any:
    """The short way for arguments that `unwrapped` accepts, which need no computing and no protecting. Else `SLOW`."""
    hosts: Any = []
    for x in args:  # The most usual kinds, without a call.
        if type(x) is ndarray and (host := x._host) is not None and host.size < limit:
            hosts.append(host)
        elif type(x) in _ATOMS:
            hosts.append(x)
        else:
            hosts = unwrapped(args, limit)
            break
    if hosts is None or borrowing.readers or not limit:
        return SLOW
    if not kwargs:
        value = function(*hosts)
    elif "device" in kwargs or (named := unwrapped(kwargs.values(), limit)) is None:
        return SLOW
    else:
        value = function(*hosts, **dict(zip(kwargs, named)))
    if type(value) is _HOST:
        if value.base is None and sys.getrefcount(value) <= _UNSHARED:
            return direct(value) if value.size < current().eager_size else hosting.take_over(value)
    elif type(value) in _ATOMS:
        return value
    call = _Call(function, args, kwargs)
    call.hosts = {id(x): x._host for x in call.arrays}
    return call.wrap(value)


def _references_to_a_local() -> int:
    value = object()
    return sys.getrefcount(value)


_UNSHARED = _references_to_a_local()


@placed
def _run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _Call(function, args, {name: value for name, value in kwargs.items() if name != "device"}).run()


def _name(function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", None) or type(function).__name__
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name


def _root(host: NDArray[Any]) -> object:
    """The array that it is a view of, through anything that stands between them, as after `as_strided`."""
    link: Any = host
    while (link := getattr(link, "base", None)) is not None:
        host = link if isinstance(link, np.ndarray) else host
    return host


class _Call:
    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.name = getattr(function, "__name__", "")
        self.arrays: list[Array] = []
        self.outsiders: list[NDArray[Any]] = []  # the real ndarrays among the arguments
        self.hosts: dict[int, Any] = {}
        self.holders: set[int] = set()  # the sequences that have one of our arrays somewhere inside
        self.foreign = False
        for value in (*args, *kwargs.values()):
            self.collect(value, 0)

    def collect(self, value: Any, depth: int) -> bool:
        if isinstance(value, Array):
            self.arrays.append(value)
            return True
        if type(value) in (list, tuple):
            if depth > _MAX_NESTING:
                raise ValueError(f"sequences are nested more than {_MAX_NESTING} deep, or contain themselves")
            if is_searched(value) and [item for item in value if self.collect(item, depth + 1)]:
                self.holders.add(id(value))
                return True
        elif is_foreign(value):
            self.foreign = True
        elif isinstance(value, np.ndarray):
            self.outsiders.append(value)
        return False

    def convert(self, value: Any) -> Any:
        if isinstance(value, Array):
            return self.hosts[id(value)]
        return type(value)(map(self.convert, value)) if id(value) in self.holders else value

    def targets(self) -> list[Any]:
        """The arguments that the function writes into."""
        out = self.kwargs.get("out")
        targets = list(out) if type(out) is tuple else [out]
        if self.name in _WRITERS or getattr(self.function, "__qualname__", "") in _WRITERS:
            targets.append(self.args[0] if self.args else next(iter(self.kwargs.values()), None))
        elif isinstance(self.function, np.ufunc):
            targets += self.args[self.function.nin :]
        elif self.function is np.require:  # It would copy a read-only snapshot, and later writes would be lost.
            targets += [x for x in self.args[:1] if isinstance(x, Array) and x.flags.writeable]
        return targets

    def is_tracked(self) -> bool:
        return any(map(is_tracked, self.arrays))

    def run(self) -> Any:
        if tapes and self.is_tracked():
            return substitute(self.function, _name(self.function), self.args, self.kwargs)
        targets = self.targets()
        try:
            result = self.attempt(targets)
        except ValueError as error:
            # It writes into an argument after all, as when `out` is given by position.
            if "read-only" not in str(error) and "not acceptable" not in str(error):
                raise
            result = self.attempt([*self.arrays, *self.outsiders])
        return self.wrap(result)

    def attempt(self, targets: Sequence[Any]) -> Any:
        self.hosts.clear()
        hosting.evaluate_all(self.arrays)
        written = [x for x in targets if isinstance(x, Array) and not isinstance(x, Scalar)]
        self.hosts.update(zip(map(id, written), hosting.writable(written) if written else ()))
        for target in targets:
            if isinstance(target, np.ndarray):
                borrowing.protect(target)
        for array in self.arrays:
            if id(array) not in self.hosts:
                # What another library keeps of a direct array must not change later.
                private = array._host is not None and not self.foreign
                self.hosts[id(array)] = (
                    hosting.read(array) if private or isinstance(array, Scalar) else hosting.frozen(array)
                )
        return self.function(*map(self.convert, self.args), **{k: self.convert(v) for k, v in self.kwargs.items()})

    def wrap(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            return self.wrap_array(value)
        if isinstance(value, tuple | list) and any(type(x) in (_HOST, tuple, list) for x in value[:_MAX_SEARCHED]):
            items = [self.wrap(x) for x in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return value

    def wrap_array(self, host: NDArray[Any]) -> Any:
        root = _root(host)
        sources = [(x, given) for x in self.arrays if type(given := self.hosts[id(x)]) is _HOST]
        for array, given in sources:
            if host is given:
                return array
        for array, given in sources:
            if _root(given) is root:
                return self.view(array, given, host)
        if self.foreign or any(_root(x) is root for x in self.outsiders):
            return host
        if array_types.unaware and not root.flags.owndata:  # type: ignore[attr-defined]
            return host  # The script may refill its buffer, which a pending reader would see.
        return hosting.take_over(host) if root.flags.owndata else direct(host, root)  # type: ignore[attr-defined]

    def view(self, array: Array, given: NDArray[Any], host: NDArray[Any]) -> Any:
        """`host` is a view of `given`, the memory of `array`."""
        plain = host.dtype == given.dtype and host.flags.behaved and self.name != "as_strided"
        if array._host is not None and (array._cell is None or (plain and array._host is given)):
            return direct_view(array, host)
        close(array)
        if host.size == 0:
            nothing = np.empty_like(host)
            nothing.flags.writeable = self.name not in _READ_ONLY_VIEWS and array.flags.writeable
            return direct(nothing)
        cell, node = array._cell, array._cell.home().node
        distance, itemsize = address_of(host) - address_of(given), node.dtype.itemsize
        if host.dtype == given.dtype and not any(x % itemsize for x in (distance, *host.strides)):
            start = layout_of(array).offset + distance // itemsize
            layout = Layout(host.shape, tuple(s // itemsize for s in host.strides), start)
            low, high = span(start, layout.strides, layout.shape)
            if low < 0 or high >= node.size:
                raise ValueError("these strides reach outside the array's memory")
            writeable = self.kwargs.get("writeable", self.name not in _READ_ONLY_VIEWS)
            return view_of(array, layout, cell if writeable else ReadOnly(cell))
        memory = hosting.pin(array)
        interface = host.__array_interface__ | {"data": (address_of(memory) + distance, not memory.flags.writeable)}
        moved = np.asarray(_Window(interface, memory)).view(host.dtype)
        return direct(moved, moved)


class _Window:
    def __init__(self, interface: dict[str, Any], memory: NDArray[Any]) -> None:
        self.__array_interface__, self.memory = interface, memory
