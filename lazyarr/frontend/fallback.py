"""Runs any NumPy function on our arrays without copies, and keeps the writes and the views that it makes."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine import profiling
from lazyarr.frontend import borrowing, hosting
from lazyarr.frontend.array import Array, Scalar, direct, direct_view, view_of
from lazyarr.frontend.cells import ReadOnly
from lazyarr.frontend.placement import placed
from lazyarr.frontend.tracking import is_tracked, substitute
from lazyarr.graph.layout import Layout
from lazyarr.graph.tape import tapes
from lazyarr.runtime.memory import address_of

# These write into their first argument. So do those that are given one of these keywords with this value.
_WRITERS = frozenset(
    {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "shuffle"}
    | {f"ndarray.{name}" for name in ("__setitem__", "byteswap", "fill", "partition", "setfield", "sort")}
)
_WRITING_KEYWORDS = {"nan_to_num": ("copy", False)}
_READ_ONLY_VIEWS = frozenset({"broadcast_to", "diag", "diagonal", "sliding_window_view"})
_MAX_NESTING = 64  # NumPy's limit on dimensions


def is_foreign(value: object) -> bool:
    """Whether it is an array of another library, or a subclass of NumPy's, with behaviour of its own."""
    kind = type(value)
    return hasattr(kind, "__array_ufunc__") and not (
        kind is np.ndarray or kind is np.memmap or isinstance(value, Array)
    )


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
    return _run(function, *args, **kwargs)


@placed
def _run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _Call(function, args, {name: value for name, value in kwargs.items() if name != "device"}).run()


def _name(function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", None) or type(function).__name__
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name


def _root(host: NDArray[Any]) -> object:
    while isinstance(host.base, np.ndarray):
        host = host.base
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
            # A long list of plain numbers is not walked. NumPy converts any array that hides in it.
            if depth < _MAX_NESTING and not (len(value) > 64 and isinstance(value[0], int | float | str)):
                if [item for item in value if self.collect(item, depth + 1)]:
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
        keyword, value = _WRITING_KEYWORDS.get(self.name, ("", None))
        writes = self.name in _WRITERS or getattr(self.function, "__qualname__", "") in _WRITERS
        if writes or self.kwargs.get(keyword, ...) is value:
            targets.append(self.args[0] if self.args else next(iter(self.kwargs.values()), None))
        elif isinstance(self.function, np.ufunc):
            targets += self.args[self.function.nin :]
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
            result = self.attempt(self.arrays)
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
        if isinstance(value, tuple | list) and any(type(x) in (np.ndarray, tuple, list) for x in value[:64]):
            items = [self.wrap(x) for x in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return value

    def wrap_array(self, host: NDArray[Any]) -> Any:
        root = _root(host)
        for array in self.arrays:
            given = self.hosts[id(array)]
            if host is given:
                return array
            if isinstance(given, np.ndarray) and _root(given) is root:
                return self.view(array, given, host)
        if self.foreign or any(_root(x) is root for x in self.outsiders):
            return host
        return hosting.take_over(host) if root.flags.owndata else direct(host, root)  # type: ignore[attr-defined]

    def view(self, array: Array, given: NDArray[Any], host: NDArray[Any]) -> Any:
        """`host` is a view of `given`, the memory of `array`."""
        if array._host is not None:
            return direct_view(array, host)
        if host.size == 0:
            return direct(np.empty_like(host))
        cell, node = array._cell, array._cell.home().node
        distance, itemsize = address_of(host) - address_of(given), node.dtype.itemsize
        if host.dtype == given.dtype and not any(x % itemsize for x in (distance, *host.strides)):
            start = array._layout.offset if array._layout else 0
            layout = Layout(host.shape, tuple(s // itemsize for s in host.strides), start + distance // itemsize)
            return view_of(array, layout, ReadOnly(cell) if self.name in _READ_ONLY_VIEWS else cell)
        memory = hosting.pin(array)
        interface = host.__array_interface__ | {"data": (address_of(memory) + distance, not memory.flags.writeable)}
        moved = np.asarray(_Window(interface, memory)).view(host.dtype)
        return direct(moved, moved)


class _Window:
    def __init__(self, interface: dict[str, Any], memory: NDArray[Any]) -> None:
        self.__array_interface__, self.memory = interface, memory
