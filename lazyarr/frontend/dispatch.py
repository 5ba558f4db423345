"""The registry of NumPy's functions that have a lazy version, and the rule for which version runs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend.array import Array, is_pending, known_scalar
from lazyarr.frontend.fallback import fall_back, is_foreign, through_numpy
from lazyarr.frontend.hosting import for_user
from lazyarr.frontend.placement import placed
from lazyarr.frontend.recording import errors_raise, has_kernels
from lazyarr.frontend.selection import Selection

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
        elif isinstance(value, Array) or type(value) is np.ndarray or type(value) is np.memmap:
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
    original: Any, *, grows: bool = False, reduces: bool = False, selects: bool = False, computes: bool = True
) -> Callable[[Function], Function]:
    """Register the lazy version of a NumPy function. It is called only on our arrays and NumPy's, with kernel dtypes.

    Small arguments go to NumPy at once, unless the function `grows` and so has to decide that itself.
    One that `reduces` gives a lazy scalar at every size. One that `computes` obeys `errstate`.
    One that `selects` may get a `Selection` that is not compacted yet.
    """

    def register(lazy_version: Function) -> Function:
        @functools.wraps(original, ("__name__", "__doc__"), ())
        @placed
        def function(*args: Any, **kwargs: Any) -> Any:
            foreign, unfit, large = _survey((*args, *kwargs.values()) if kwargs else args, selects)
            if foreign or unfit or (computes and large and errors_raise()):
                value: Any = NotImplemented
            else:
                value = lazy_version(*args, **kwargs) if large or grows else EAGER
            if value is EAGER or value is NotImplemented:
                value = (through_numpy if value is EAGER else fall_back)(original, args, kwargs)
                return known_scalar(value) if reduces and not foreign else value
            return for_user(value)

        function.__module__, function.__qualname__ = "lazyarr", function.__name__
        FUNCTIONS[original] = function
        return function

    return register


def falling_back(original: Function) -> Function:
    """The version of a function that has no kernel."""

    @functools.wraps(original, ("__name__", "__doc__"), ())
    def function(*args: Any, **kwargs: Any) -> Any:
        return fall_back(original, args, kwargs)

    function.__module__, function.__qualname__ = "lazyarr", function.__name__
    return function


def call_function(original: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Our version of any of NumPy's functions."""
    if function := FUNCTIONS.get(original):
        return function(*args, **kwargs)
    return fall_back(original, args, kwargs)
