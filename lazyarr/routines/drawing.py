"""Makes NumPy's random generators take and return our arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lazyarr.engine import profiling
from lazyarr.frontend import hosting
from lazyarr.frontend.array import Array, Scalar
from lazyarr.frontend.dispatch import named_after
from lazyarr.frontend.fallback import fall_back
from lazyarr.frontend.neighbours import is_library

Class = TypeVar("Class", bound=type)

_NOT_DRAWS = ("get_bit_generator", "get_state", "set_bit_generator", "set_state", "spawn")
_NUMBERS, _HOST = frozenset({int, float, np.float64, np.int64}), np.ndarray


class StandsForBase(type):
    """To `isinstance`, our subclass stands for NumPy's class as well."""

    def __instancecheck__(cls, value: object) -> bool:
        return issubclass(type(value), cls.__mro__[1] if cls.__module__ == "lazyarr.random" else cls)


def plain(seed: Any) -> Any:
    return seed.get() if isinstance(seed, Array) else seed


def _drawing(original: Callable[..., Any], bound: bool) -> Callable[..., Any]:
    skipped = 0 if bound else 1

    def draw(*args: Any, **kwargs: Any) -> Any:
        for x in (*args[skipped:], *kwargs.values()) if kwargs else args[skipped:]:
            if type(x) not in _NUMBERS and not (type(x) is tuple and _NUMBERS.issuperset(map(type, x))):
                break
        else:
            if not profiling.active():
                value = original(*args, **kwargs)
                return value if type(value) is not _HOST or is_library(sys._getframe(1)) else hosting.take_over(value)
        if is_library(sys._getframe(1)) and not any(isinstance(x, Array) for x in (*args, *kwargs.values())):
            return original(*args, **kwargs)
        # NumPy tells a count from a population, and a size from a shape, by type.
        given = [hosting.read(x) if isinstance(x, Scalar) else x for x in args]
        return fall_back(original, given, kwargs) if bound else fall_back(original.__get__(args[0]), given[1:], kwargs)

    return named_after(original, draw)


def wrap_methods(generator: Class) -> Class:
    for name, method in vars(generator.__mro__[1]).items():
        if callable(method) and not name.startswith("_") and name not in _NOT_DRAWS:
            setattr(generator, name, _drawing(method, bound=False))
    return generator


def module_functions() -> dict[str, Callable[..., Any]]:
    """Those that draw from NumPy's global generator."""
    names = [name for name in np.random.__all__ if hasattr(np.random.RandomState, name) and name not in _NOT_DRAWS]
    return {name: _drawing(getattr(np.random, name), bound=True) for name in names}
