"""The registry of NumPy's functions that have a lazy version, and the way from a call to the version that runs."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.core.arguments import MAX_NESTING
from lazyarr.core.array import known_scalar
from lazyarr.core.calls import Growth, Routine, vectorcalled
from lazyarr.core.context import errors_raise
from lazyarr.frontend import policy
from lazyarr.frontend.api.arguments import takes
from lazyarr.frontend.array import Array, ndarray
from lazyarr.frontend.deferring import Registry
from lazyarr.frontend.exchange.fallback import fall_back, is_foreign, through_numpy, writes_first
from lazyarr.frontend.exchange.libraries import numba_type
from lazyarr.frontend.exchange.memory import for_user
from lazyarr.frontend.recording.operands import has_kernels
from lazyarr.frontend.recording.placement import placed

Function = Callable[..., Any]

FUNCTIONS = Registry()  # our version of each of NumPy's
OPTIONS = Registry()  # how the core calls each, and the method of the same name

# A lazy version returns this to have NumPy do small work now, and NotImplemented when it has no kernel.
EAGER = object()
_ATOMS = frozenset({int, float, bool, str, type(None)})


@vectorcalled
class _Function(Routine):
    """`help`, `inspect`, `pickle` and a class statement take it for the function of its name in lazyarr."""

    _numba_type_ = property(numba_type)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __eq__(self, other: object) -> bool:
        return other is self or other is vars(self)["_original"]

    def __hash__(self) -> int:
        return hash(vars(self)["_original"])

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<function {self.__qualname__}>"


def function_like(original: Any, general: Function, **options: Any) -> Function:
    """Calls `original` if the work is small, and otherwise `general`. The options are those of a `Routine`."""
    # The search for `__array_function__` takes a third of a short call, and the core admits no such type.
    numpy = getattr(original, "_implementation", original)
    is_compiled = not isinstance(numpy, types.FunctionType | np.ufunc) and not options.get("reduces")
    defaults = {"writes": writes_first(original), "unwraps": 0 if is_compiled else MAX_NESTING}
    function = _Function(numpy, general, **defaults | options)
    vars(function)["_original"] = original
    return named_after(original, function)


def named_after(original: Any, function: Function) -> Function:
    functools.update_wrapper(function, original, ("__name__", "__doc__"), ())
    home = getattr(original, "__module__", None) or "numpy"
    function.__module__, function.__qualname__ = home.replace("numpy", "lazyarr", 1), function.__name__
    return function


def _survey(values: Any, selects: bool, depth: int = 0) -> tuple[bool, bool, bool]:
    """Whether any array among `values` is foreign, whether any has no kernels, and whether any is large or pending."""
    foreign = unfit = large = False
    for value in values:
        kind = type(value)
        if kind in _ATOMS:
            continue
        if kind is list or kind is tuple:
            if depth == 0 and value and type(value[0]) not in _ATOMS:
                inner = _survey(value, False, 1)
                foreign, unfit, large = foreign | inner[0], unfit | inner[1], large | inner[2]
        elif kind is ndarray and selects and value._deferred:
            large = True
        elif kind is not ndarray and not isinstance(value, Array) and is_foreign(value):
            foreign = True
        elif kind is ndarray or isinstance(value, (Array, np.ndarray)):
            unfit = unfit or not has_kernels(value.dtype)
            large = large or policy.is_large(value)
    return foreign, unfit, large


def routine(
    original: Any,
    *,
    grows: Growth = Growth.NEVER,
    reduces: bool = False,
    selects: bool = False,
    computes: bool = True,
    **options: Any,
) -> Callable[[Function], Function]:
    """Register the lazy version of a NumPy function. It gets only arrays with kernel dtypes, and usual `arguments`.

    Small arguments go to NumPy at once, unless the function `grows` and its result may be large.
    One that `reduces` gives a scalar with our methods at every size. One that `computes` obeys `errstate`.
    One that `selects` may get a selection that is not compacted yet. The other options are those of a `Routine`.
    """

    def register(lazy_version: Function) -> Function:
        @placed
        def choose(*args: Any, **kwargs: Any) -> Any:
            foreign, unfit, large = _survey((*args, *kwargs.values()) if kwargs else args, selects)
            if foreign or unfit or (computes and large and errors_raise()):
                value: Any = NotImplemented
            elif large or grows is not Growth.NEVER:
                value = lazy_version(*args, **kwargs) if takes(lazy_version, args, kwargs) else NotImplemented
            else:
                value = EAGER
            if value is EAGER or value is NotImplemented:
                value = (through_numpy if value is EAGER else fall_back)(original, args, kwargs)
                return known_scalar(value) if reduces and not foreign else value
            return for_user(value)

        OPTIONS[original] = {"grows": grows, "reduces": reduces, **options}
        function = FUNCTIONS[original] = function_like(original, choose, **OPTIONS[original])
        return function

    return register


@functools.lru_cache(4096)
def falling_back(original: Function) -> Function:
    """The version of a function that has no kernel."""
    general = lambda *args, **kwargs: fall_back(original, args, kwargs)  # noqa: E731
    return function_like(original, general, real_only=original is np.require, listed=True, unlimited=MAX_NESTING)


def call_function(original: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Our version of any of NumPy's functions."""
    return (FUNCTIONS[original] or falling_back(original))(*args, **kwargs)
