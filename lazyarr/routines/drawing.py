"""Makes NumPy's random generators take and return our arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lazyarr.core.calls import Growth
from lazyarr.frontend.api.dispatch import function_like
from lazyarr.frontend.array import Array, Lazy
from lazyarr.frontend.exchange.fallback import fall_back
from lazyarr.frontend.exchange.libraries import draw_for_caller, is_called_by_library

Class = TypeVar("Class", bound=type)

_NOT_DRAWS = ("get_bit_generator", "get_state", "set_bit_generator", "set_state", "spawn")


class StandsForBase(type):
    """To `isinstance`, our subclass stands for NumPy's class as well."""

    def __instancecheck__(cls, value: object) -> bool:
        return issubclass(type(value), cls.__mro__[1] if cls.__module__ == "lazyarr.random" else cls)


def plain(seed: Any) -> Any:
    return seed.get() if isinstance(seed, Array) else seed


def _drawing(original: Callable[..., Any], bound: bool) -> Callable[..., Any]:
    def draw(*args: Any, **kwargs: Any) -> Any:
        if is_called_by_library() and not any(isinstance(x, Lazy) for x in (*args, *kwargs.values())):
            return original(*args, **kwargs)
        return fall_back(original, args, kwargs) if bound else fall_back(original.__get__(args[0]), args[1:], kwargs)

    # `shuffle` writes to what is not its first argument.
    grows = Growth.ALWAYS if original.__name__ == "shuffle" else Growth.NEVER
    return function_like(original, draw, listed=True, finish=draw_for_caller, grows=grows, writes=False)


def wrap_methods(generator: Class) -> Class:
    for name, method in vars(generator.__mro__[1]).items():
        if callable(method) and not name.startswith("_") and name not in _NOT_DRAWS:
            setattr(generator, name, _drawing(method, bound=False))
    return generator


def module_functions() -> dict[str, Callable[..., Any]]:
    """Those that draw from NumPy's global generator."""
    names = [name for name in np.random.__all__ if hasattr(np.random.RandomState, name) and name not in _NOT_DRAWS]
    return {name: _drawing(getattr(np.random, name), bound=True) for name in names}
