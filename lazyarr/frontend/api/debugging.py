"""`config(debug_nans=True)`: each call is computed at once, and the first that makes a NaN raises."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.core.exporting import MAX_TREE_DEPTH
from lazyarr.engine.profiling import user_line
from lazyarr.engine.settings import config
from lazyarr.frontend.api.results import eval
from lazyarr.frontend.api.ufuncs import call
from lazyarr.frontend.array import Array


def _numbers(value: Any, depth: int = 0) -> list[Any]:
    if isinstance(value, list | tuple) and depth < MAX_TREE_DEPTH:
        return [x for item in value for x in _numbers(item, depth + 1)]
    return [value] if isinstance(value, Array | np.ndarray | np.inexact | float | complex) else []


def has_nan(value: Any) -> bool:
    if isinstance(value, float | complex):
        return value != value
    eval(value)
    return value.dtype.kind in "fc" and bool(call(np.isnan, (value,)).any())


def call_checked(routine: Callable[..., Any], given: tuple[Any, ...], names: tuple[str, ...]) -> Any:
    """The last of the `given` arguments have `names`.

    A call makes no NaN if it is given one, or if it is given no floats, as `load` and `empty` are.
    """
    count, name = len(given) - len(names), getattr(routine, "__name__", "an operator")
    with config(debug_nans=False):
        operands = _numbers([x for x, keyword in zip(given, ("",) * count + names) if keyword != "out"])
        is_clean = operands and name != "empty_like" and not any(map(has_nan, operands))
        value = routine(*given[:count], **dict(zip(names, given[count:])))
        if is_clean and any(map(has_nan, _numbers(operands[0] if value is None else value))):
            raise FloatingPointError(f"{name} made a NaN at {user_line()}")
    return value
