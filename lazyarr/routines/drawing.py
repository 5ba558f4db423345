"""Makes NumPy's random generators take and return our arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lazyarr.core.arguments import MAX_NESTING
from lazyarr.core.calls import Growth
from lazyarr.core.context import readers
from lazyarr.frontend.api.dispatch import function_like, named_after
from lazyarr.frontend.array import Array, Compact, Lazy
from lazyarr.frontend.deferring import defer_methods
from lazyarr.frontend.exchange.fallback import fall_back
from lazyarr.frontend.exchange.libraries import draw_for_caller, is_called_by_library
from lazyarr.routines import seeded, seeded_legacy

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
        is_plain = (shuffles and not readers) or is_called_by_library()
        if is_plain and not any(isinstance(x, (Lazy, Compact)) for x in (*args, *kwargs.values())):
            return inner(*args, **kwargs)
        return fall_back(inner, args, kwargs) if bound else fall_back(inner.__get__(args[0]), args[1:], kwargs)

    shuffles = original.__name__ == "shuffle"  # It writes to what is not its first argument.
    grows = Growth.ALWAYS if shuffles else Growth.NEVER
    inner = seeded.shuffle if original is np.random.Generator.shuffle else original
    shortcut = seeded.shortcut_for(original) or seeded_legacy.shortcut_for(original)
    options = {"finish": draw_for_caller, "grows": grows, "shortcut": shortcut}
    return function_like(original, draw, listed=True, writes=False, unlimited=MAX_NESTING, **options)


def _is_draw(name: str, generator: type) -> bool:
    return not name.startswith("_") and name not in _NOT_DRAWS and callable(vars(generator).get(name))


def wrap_methods(generator: Class) -> Class:
    base = generator.__mro__[1]
    draws = [name for name in vars(base) if _is_draw(name, base)]
    defer_methods(draws, lambda name: _drawing(getattr(base, name), bound=False), generator)
    return generator


def module_function(name: str) -> Callable[..., Any] | None:
    """The function of this name, if it draws from NumPy's global generator."""
    is_draw = name in np.random.__all__ and _is_draw(name, np.random.RandomState)
    return _drawing(getattr(np.random, name), bound=True) if is_draw else None


@wrap_methods
class Generator(np.random.Generator, metaclass=StandsForBase):
    """NumPy's generator. Its draws are lazyarr's arrays, except those that an installed library asks for."""

    __module__ = "lazyarr.random"

    def __reduce__(self) -> Any:
        return Generator, (self.bit_generator,)


@wrap_methods
class RandomState(np.random.RandomState, metaclass=StandsForBase):
    """NumPy's legacy generator. Its draws are lazyarr's arrays, except those that an installed library asks for."""

    __module__ = "lazyarr.random"

    def __reduce__(self) -> Any:
        return RandomState, (self._bit_generator,), self.get_state(legacy=False)


def default_rng(seed: Any = None) -> Generator:
    return seed if type(seed) is Generator else Generator(np.random.default_rng(plain(seed)).bit_generator)


named_after(np.random.default_rng, default_rng)
