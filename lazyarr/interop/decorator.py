"""`fuse`: runs a function that was written for NumPy on lazy arrays."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from lazyarr.frontend import borrowing
from lazyarr.frontend.array import Array
from lazyarr.interop.lending import LENDABLE, lend, surrender

Function = TypeVar("Function", bound=Callable[..., Any])

# Tuples of arrays are opened this deep. Lists and dicts are the caller's own, which the function may change.
_MAX_NESTING = 8


def fuse(function: Function) -> Function:
    """Make an ordinary NumPy function run as fused kernels. It still takes and returns NumPy's arrays.

    Arguments are not copied, writes to them reach the caller, and the results are computed together.
    The body runs on every call, so control flow and side effects are as they were.
    """
    if not callable(function):
        raise TypeError(f"fuse takes a function, not {type(function).__name__!r}")
    suspends = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(test(function) for test in suspends):
        raise TypeError("fuse cannot take a generator or a coroutine: its body would run after the call has ended")
    body = _seeing_lazyarr(function)

    @functools.wraps(function)
    def fused(*args: Any, **kwargs: Any) -> Any:
        if _is_also_listed((*args, *kwargs.values())):
            return function(*args, **kwargs)
        call = _Call()
        try:
            if kwargs:
                kwargs = {name: call.lent(value) for name, value in kwargs.items()}
            value = body(*map(call.lent, args), **kwargs)
            # A caller that passes our arrays alone, as another fused function does, goes on fusing.
            return value if call.lazy_caller and not call.loans else surrender(value, call.originals)
        finally:
            call.end()

    return cast(Function, fused)


def _is_also_listed(values: tuple[Any, ...]) -> bool:
    """Whether a list or dict among the arguments reaches the memory of another: we would not see writes through it."""
    return any(
        type(x) in LENDABLE and np.may_share_memory(x, item)
        for box in values
        if type(box) in (list, dict)
        for item in itertools.islice(box.values() if type(box) is dict else box, 64)
        if isinstance(item, np.ndarray)
        for x in values
    )


class _Call:
    __slots__ = ("lazy_caller", "loans", "originals")

    def __init__(self) -> None:
        self.loans: dict[int, Array] = {}  # by the id of NumPy's array, so that `a is b` stays true
        self.originals: dict[int, Any] = {}  # by the id of ours
        self.lazy_caller = False

    def lent(self, value: Any, depth: int = 0) -> Any:
        if type(value) in LENDABLE:
            if id(value) not in self.loans:
                array = self.loans[id(value)] = lend(value)
                self.originals[id(array)] = value
            return self.loans[id(value)]
        if isinstance(value, tuple) and depth < _MAX_NESTING:
            items = [self.lent(item, depth + 1) for item in value]
            if any(new is not old for new, old in zip(items, value)):
                if type(value) is tuple:
                    return tuple(items)
                return value._make(items) if hasattr(value, "_make") else value
        elif isinstance(value, Array):
            self.lazy_caller = True
        return value

    def end(self) -> None:
        """What the function has put aside, still pending, must not see the caller's later writes."""
        if borrowing.readers:
            for host in self.originals.values():
                if host.flags.writeable or not borrowing.is_mapped(host):
                    borrowing.protect(host)


class _Globals(dict[str, Any]):
    """A live view of a module's names, in which NumPy is lazyarr."""

    def __init__(self, names: dict[str, Any]) -> None:
        # The interpreter reads these without asking `__missing__`.
        super().__init__({name: names[name] for name in ("__name__", "__package__", "__spec__") if name in names})
        self["__builtins__"] = names.get("__builtins__", __builtins__)
        self.names = names

    def __missing__(self, name: str) -> Any:
        value = self.names[name]
        return sys.modules["lazyarr"] if value is np else value


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _needs_real_globals(code: CodeType) -> bool:
    import dis

    writes = any(x.opname in ("STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME") for x in dis.get_instructions(code))
    return writes or not {"globals", "eval", "exec"}.isdisjoint(code.co_names)


def _seeing_lazyarr(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy hands most calls on our arrays over to us, but not `np.asarray`, `np.zeros` or `isinstance`."""
    if type(function) is not FunctionType or any(map(_needs_real_globals, _codes(function.__code__))):
        return function
    names = _Globals(function.__globals__)
    body = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    body.__kwdefaults__, body.__qualname__ = function.__kwdefaults__, function.__qualname__
    return body
