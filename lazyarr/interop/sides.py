"""Answers the boundary's questions: what lies outside a program, and what that gets in place of our objects."""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.core.boundary import Side
from lazyarr.core.context import answers
from lazyarr.frontend.array import Array, ndarray
from lazyarr.frontend.exchange import memory

# These hold objects or apply operators to them, and never look at their memory. Arrays stay lazy in them.
_NEUTRAL = frozenset(
    """lazyarr abc bisect builtins cmath collections copy dataclasses enum heapq itertools math operator random sys
    types typing weakref""".split()
)
_RELAYS = (map, filter, functools.reduce, itertools.starmap, operator.call)
# A compiled type that names no module, as f2py's do, seems to be one of `builtins`.
_PYTHONS_TYPES = frozenset(x for module in (builtins, types) for x in vars(module).values() if isinstance(x, type))


def side_of(owns: Callable[[dict[str, Any]], bool], thing: Any) -> Side:
    """Of a class, a compiled function or a module's globals. The program `owns` the globals of its own modules."""
    if isinstance(thing, dict):
        package = str(thing.get("__name__")).partition(".")[0]
        return Side.INSIDE if package.removeprefix("_") in _NEUTRAL or owns(thing) else Side.OUTSIDE
    if any(thing is relay for relay in _RELAYS):
        return Side.RELAY
    if thing is np.ufunc or (isinstance(thing, type) and issubclass(thing, Array)):
        return Side.INSIDE  # A ufunc hands the work on our arrays over to us.
    return max(_side_of_home(owns, x) for x in (thing.__mro__ if isinstance(thing, type) else [thing]))


def _side_of_home(owns: Callable[[dict[str, Any]], bool], thing: Any) -> Side:
    home = getattr(thing, "__module__", None)
    if home == "builtins" and isinstance(thing, type) and thing not in _PYTHONS_TYPES:
        return Side.OUTSIDE
    return side_of(owns, getattr(sys.modules.get(str(home)), "__dict__", {"__name__": home}))


@answers
def numpys_own(value: Any) -> Any:
    """For an array, a scalar or a function of ours, or the class of arrays."""
    if isinstance(value, Array):
        return memory.on_loan(value)
    return np.ndarray if value is ndarray else vars(value).get("_original", value)
