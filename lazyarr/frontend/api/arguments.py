"""Which calls a lazy version takes. The others go to NumPy, which has the meaning or the error for each oddity."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lazyarr.frontend.array import ndarray

Test = Callable[[Any], bool]


def _is_integer(value: Any) -> bool:
    return type(value) is int or isinstance(value, np.integer)


def _is_axis(axis: Any) -> bool:
    return axis is None or _is_integer(axis) or (type(axis) in (tuple, list) and all(map(_is_integer, axis)))


def _is_out(out: Any) -> bool:
    return out is None or isinstance(out[0] if type(out) is tuple and len(out) == 1 else out, ndarray)


def _is_mask(where: Any) -> bool:
    return type(where) is bool or getattr(where, "dtype", None) == np.bool_


def _one_of(*names: str | None) -> Test:
    return lambda value: (value is None or type(value) is str) and value in names


# The usual values of a parameter, by its name.
_USUAL: dict[str, Test] = {
    "axis": _is_axis,
    "casting": _one_of("no", "equiv", "safe", "same_kind", "unsafe"),
    "copy": lambda copy: copy is None or type(copy) is bool,
    "dtype": lambda dtype: dtype is None or np.dtype(dtype).isnative,
    "keepdims": lambda keepdims: type(keepdims) in (bool, int),
    "order": _one_of("C", "F", "A", "K", None),
    "out": _is_out,
    "where": _is_mask,
}


@functools.lru_cache(1024)
def _tests(function: Callable[..., Any], count: int, *names: str) -> list[tuple[int | str, Test]] | None:
    """For `count` arguments by position and the others by name. None if the function has no such parameters."""
    try:
        bound = inspect.signature(function).bind(*range(count), **{name: name for name in names})
    except TypeError:
        return None
    return [(key, _USUAL[name]) for name, key in bound.arguments.items() if name in _USUAL]


def takes(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether the arguments fit its signature, and have the usual values."""
    if (tests := _tests(function, len(args), *kwargs)) is None:
        return False
    for key, test in tests:  # noqa: SIM110  A generator would take as long as the rest.
        if not test(args[key] if isinstance(key, int) else kwargs[key]):
            return False
    return True
