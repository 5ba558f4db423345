"""`fuse`: runs a function that was written for NumPy on lazy arrays."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from lazyarr.core.context import readers
from lazyarr.frontend.array import Array, is_lazy
from lazyarr.frontend.exchange import borrowing
from lazyarr.interop.lending import LENDABLE, lend, run_plainly, surrender
from lazyarr.interop.reach import Reach, codes, package_of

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
    body, is_own = _seeing_lazyarr(function), functools.partial(_is_own, package_of(function))

    @functools.wraps(function)
    def fused(*args: Any, **kwargs: Any) -> Any:
        call = _Call()
        lent_args = [*map(call.lent, args)]
        lent_kwargs = kwargs and {name: call.lent(value) for name, value in kwargs.items()}
        if call.read_later and call.overlaps(Reach([function, *lent_args, *lent_kwargs.values()], is_own)):
            # NumPy could write to an argument by that other way, behind the back of what is pending on it.
            return run_plainly(getattr(function, "__name__", "fuse"), lambda: function(*args, **kwargs))
        try:
            value = body(*lent_args, **lent_kwargs)
            # A caller that passes our arrays alone, as another fused function does, goes on fusing.
            return value if call.lazy_caller and not call.loans else surrender(value, call.originals)
        finally:
            call.end()

    return cast(Function, fused)


def _is_own(package: str, function: FunctionType) -> bool:
    """Whether it is in `package`, or else in no library. A library writes only to the arrays that it is given."""
    home = package_of(function)
    is_library = home == "lazyarr" or home in sys.stdlib_module_names or "-packages" in function.__code__.co_filename
    return home == package or not is_library


class _Call:
    __slots__ = ("lazy_caller", "loans", "originals", "read_later")

    def __init__(self) -> None:
        self.loans: dict[int, Array] = {}  # by the id of NumPy's array, so that `a is b` stays true
        self.originals: dict[int, Any] = {}  # by the id of ours
        self.read_later: list[Any] = []  # the originals of the lazy loans
        self.lazy_caller = False

    def lent(self, value: Any, depth: int = 0) -> Any:
        if type(value) in LENDABLE:
            if id(value) not in self.loans:
                array = self.loans[id(value)] = lend(value)
                self.originals[id(array)] = value
                if is_lazy(array):
                    self.read_later.append(value)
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

    def overlaps(self, reach: Reach) -> bool:
        others = [x for x in reach.objects if issubclass(type(x), np.ndarray) and x.flags.writeable]
        return any(np.may_share_memory(other, host) for other in others for host in self.read_later)

    def end(self) -> None:
        """What the function has put aside, still pending, must not see the caller's later writes."""
        if readers:
            for host in self.read_later:
                if host.flags.writeable or not borrowing.is_mapped(host):
                    borrowing.protect_array(host)


class _Globals(dict[str, Any]):
    """A live view of a module's names, in which NumPy is lazyarr."""

    def __init__(self, names: dict[str, Any]) -> None:
        # The interpreter and the core read these without asking `__missing__`.
        super().__init__({x: names[x] for x in ("__name__", "__file__", "__package__", "__spec__") if x in names})
        self["__builtins__"] = names.get("__builtins__", __builtins__)
        self.names = names

    def __missing__(self, name: str) -> Any:
        value = self.names[name]
        return sys.modules["lazyarr"] if value is np else value


def _needs_real_globals(code: CodeType) -> bool:
    import dis

    writes = any(x.opname in ("STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME") for x in dis.get_instructions(code))
    return writes or not {"globals", "eval", "exec"}.isdisjoint(code.co_names)


def _seeing_lazyarr(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy hands most calls on our arrays over to us, but not `np.asarray`, `np.zeros` or `isinstance`."""
    if type(function) is not FunctionType or any(map(_needs_real_globals, codes(function.__code__))):
        return function
    names = _Globals(function.__globals__)
    body = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    body.__kwdefaults__, body.__qualname__ = function.__kwdefaults__, function.__qualname__
    return body
