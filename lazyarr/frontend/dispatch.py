"""The registry of NumPy's functions that have a lazy version, and the rule for which version runs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend.arguments import takes
from lazyarr.frontend.array import Array, is_pending, known_scalar
from lazyarr.frontend.fallback import SLOW, at_once, fall_back, is_foreign, through_numpy
from lazyarr.frontend.hosting import for_user
from lazyarr.frontend.passing import function_goes_to_numpy
from lazyarr.frontend.placement import placed
from lazyarr.frontend.recording import errors_raise, has_kernels
from lazyarr.frontend.selection import Selection
from lazyarr.frontend.templates import remembered

Function = Callable[..., Any]

FUNCTIONS: dict[Any, Function] = {}

# A lazy version returns this to have NumPy do small work now, and NotImplemented when it has no kernel.
EAGER = object()


def _survey(values: Any, selects: bool, depth: int = 0) -> tuple[bool, bool, bool]:
    """Whether any array among `values` is foreign, whether any has no kernels, and whether any is large or pending."""
    foreign = unfit = large = False
    for value in values:
        if selects and type(value) is Selection:
            large = True
        elif (
            isinstance(value, Array)
            or type(value) is np.ndarray
            or (type(value) is np.memmap and not is_foreign(value))
        ):
            unfit |= not has_kernels(value.dtype)
            large |= value.size >= max(current().eager_size, 1) or (isinstance(value, Array) and is_pending(value))
        elif type(value) in (list, tuple):
            if depth == 0 and value and type(value[0]) not in (int, float):
                inner = _survey(value, False, 1)
                foreign, unfit, large = foreign | inner[0], unfit | inner[1], large | inner[2]
        else:
            foreign |= is_foreign(value)
    return foreign, unfit, large


def routine(
    original: Any,
    *,
    grows: bool | Callable[..., bool] = False,
    reduces: bool = False,
    selects: bool = False,
    computes: bool = True,
) -> Callable[[Function], Function]:
    """Register the lazy version of a NumPy function. It gets only arrays with kernel dtypes, and usual `arguments`.

    Small arguments go to NumPy at once, unless the function `grows` and so has to decide that itself. To spare
    it that, `grows` may be a quick test of `eager_size` and the arguments, false if the result is small.
    One that `reduces` gives a lazy scalar at every size. One that `computes` obeys `errstate`.
    One that `selects` may get a `Selection` that is not compacted yet.
    """

    def register(lazy_version: Function) -> Function:
        @remembered
        @placed
        def choose(*args: Any, **kwargs: Any) -> Any:
            foreign, unfit, large = _survey((*args, *kwargs.values()) if kwargs else args, selects)
            if foreign or unfit or (computes and large and errors_raise()):
                value: Any = NotImplemented
            elif large and function_goes_to_numpy(original, args, kwargs):
                value = EAGER
            elif large or grows:
                value = lazy_version(*args, **kwargs) if takes(lazy_version, args, kwargs) else NotImplemented
            else:
                value = EAGER
            if value is EAGER or value is NotImplemented:
                value = (through_numpy if value is EAGER else fall_back)(original, args, kwargs)
                return known_scalar(value) if reduces and not foreign else value
            return for_user(value)

        # NumPy's search for `__array_function__` takes a third of a short `dot`, and `at_once` admits no such type.
        direct_version = getattr(original, "_implementation", original)

        def function(*args: Any, **kwargs: Any) -> Any:
            limit = current().eager_size
            if not grows or (grows is not True and args and not grows(limit, *args, **kwargs)):
                value = at_once(direct_version, args, kwargs, limit)
                if value is not SLOW:
                    return known_scalar(value) if reduces else value
            return choose(*args, **kwargs)

        FUNCTIONS[original] = named_after(original, function)
        return function

    return register


def named_after(original: Any, function: Function) -> Function:
    """So that `help`, `inspect` and `pickle` take it for the function of that name in lazyarr."""
    functools.update_wrapper(function, original, ("__name__", "__doc__"), ())
    home = getattr(original, "__module__", None) or "numpy"
    function.__module__, function.__qualname__ = home.replace("numpy", "lazyarr", 1), function.__name__
    return function


@functools.cache
def falling_back(original: Function) -> Function:
    """The version of a function that has no kernel."""
    return named_after(original, lambda *args, **kwargs: fall_back(original, args, kwargs))


def call_function(original: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Our version of any of NumPy's functions."""
    if function := FUNCTIONS.get(original):
        return function(*args, **kwargs)
    return fall_back(original, args, kwargs)
