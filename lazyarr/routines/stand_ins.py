"""NumPy's functions and classes that need real ndarrays, and get them in place of ours.

A masked array or an iterator keeps its argument, and so is lent that array's own memory. An assertion only looks, but
tells arrays from scalars by their class.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.core.arguments import MAX_NESTING, is_searched
from lazyarr.core.context import limits
from lazyarr.frontend.api.results import map_arrays
from lazyarr.frontend.array import Array, numpy_type
from lazyarr.frontend.exchange import memory

_KEEPING_MODULES = frozenset({"numpy.lib.recfunctions", "numpy.ma", "numpy.rec"})
_TESTING_MODULES = frozenset({"numpy.ma.testutils", "numpy.testing"})
# These pass their arguments on to the user's function.
_CALLERS = ("assert_no_", "assert_raises", "assert_warns")


def _lent(value: Any, depth: int = 0) -> Any:
    if isinstance(value, Array):
        return memory.on_loan(value)
    if is_searched(value) and depth < MAX_NESTING:
        items = [_lent(x, depth + 1) for x in value]
        return value if all(new is old for new, old in zip(items, value)) else type(value)(items)
    return numpy_type(value)


def _values(value: Any) -> Any:
    return map_arrays(value, memory.read) if type(value) in (dict, list, tuple) or isinstance(value, Array) else value


def _converting(original: Any, convert: Callable[[Any], Any], module: str, name: str) -> Any:
    @functools.wraps(original, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return original(*map(convert, args), **{key: convert(x) for key, x in kwargs.items()})

    call.__module__, call.__qualname__ = module, name
    vars(call)["_original"] = original
    return call


class _StandIn(type):
    """Of a class that makes instances of NumPy's, and that programs and Numba take for it."""

    _original: type

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
        if not any(type(x) is cls for x in bases):
            return super().__new__(cls, name, bases, members)
        return type(name, tuple(x._original if isinstance(x, cls) else x for x in bases), members, **options)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls._original(*map(_lent, args), **{name: _lent(x) for name, x in kwargs.items()})

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls._original)

    def __subclasscheck__(cls, other: type) -> bool:
        return other is cls or issubclass(other, cls._original)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls._original

    def __hash__(cls) -> int:
        return hash(cls._original)


def stand_in(original: Any, home: str, name: str) -> Any:
    """For a callable of NumPy's module `home`. Of the top module, only the iterators come here."""
    if limits.unaware:  # The runner's boundary does as much.
        return original
    ours, is_function = home.replace("numpy", "lazyarr", 1), isinstance(original, types.FunctionType)
    if home in _TESTING_MODULES and is_function and name.startswith("assert_") and not name.startswith(_CALLERS):
        return _converting(original, _values, ours, name)
    # Not `MaskedArray` or `recarray`, which must be the very class of their instances.
    if isinstance(original, type) and (home == "numpy" or name == "masked_array"):
        members = {"_original": original, "__module__": ours, "__doc__": original.__doc__}
        return _StandIn(name, (original,) * (original is not np.nditer), members)  # That one can have no subclass.
    keeps = home == "numpy" or (is_function and home in _KEEPING_MODULES)
    return _converting(original, _lent, ours, name) if keeps else original
