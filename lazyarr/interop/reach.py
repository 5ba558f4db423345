"""What a user's function can get at by the names in its code, found without running it."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
)
from typing import Any

import numpy as np

from lazyarr.frontend.array import ndarray

# The search comes before each call, so it must end soon. It takes the nearest objects first.
MAX_OBJECTS, MAX_ITEMS = 1024, 64

_INERT = frozenset({type(None), bool, int, float, complex, str, np.float64, np.ufunc, BuiltinFunctionType, ndarray})
_PLAIN_DESCRIPTORS = (GetSetDescriptorType, MemberDescriptorType)
_WRAPPERS = (functools.partial, MethodType, CellType, property, staticmethod, classmethod)


def codes(code: CodeType) -> Iterator[CodeType]:
    """With those of the functions and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


@functools.lru_cache(1024)
def _names(code: CodeType) -> frozenset[str]:
    """Of the globals and the attributes that it uses."""
    return frozenset(name for each in codes(code) for name in each.co_names)


class Reach:
    """The `objects` that `roots` lead to, and the `names` in the code among them.

    An attribute is followed if any of that code names it. `reads` says whose code to look at.
    """

    def __init__(self, roots: Iterable[Any], reads: Callable[[FunctionType], bool], names: Iterable[str] = ()) -> None:
        self.names, self.reads = {"__call__", *names}, reads
        self.holders: list[Any] = []
        found: dict[int, Any] = {}
        skipped = (id(np), id(sys.modules["lazyarr"]))
        while len(found) < MAX_OBJECTS and (
            new := {id(x): x for x in roots if type(x) not in _INERT and id(x) not in found and id(x) not in skipped}
        ):
            found |= new
            roots = [x for value in islice(new.values(), MAX_OBJECTS) for x in self._contents(value)]
            roots += [x for holder in self.holders for x in self._attributes(holder)]  # There may be new names.
        self.objects = found.values()

    def _contents(self, value: Any) -> Iterable[Any]:
        if type(value) is FunctionType:
            return self._variables(value)
        if issubclass(type(value), _WRAPPERS):
            return gc.get_referents(value)
        for kind in (tuple, list, dict):
            if issubclass(type(value), kind):
                return list(islice(dict.values(value) if kind is dict else kind.__iter__(value), MAX_ITEMS))
        if not issubclass(type(value), np.ndarray | np.generic):
            self.holders.append(value)
        return ()

    def _variables(self, function: FunctionType) -> list[Any]:
        variables = [*(function.__closure__ or ()), *(function.__defaults__ or ()), function.__kwdefaults__]
        if self.reads(function):
            names = _names(function.__code__)
            self.names |= names
            variables += map(function.__globals__.get, names)
        return variables

    def _attributes(self, holder: Any) -> Iterator[Any]:
        """No property and no `__getattr__` is run."""
        classes = holder.__mro__ if issubclass(type(holder), type) else type(holder).__mro__
        spaces = [vars(x) for x in classes[:-1]]
        if type(next((x["__dict__"] for x in spaces if "__dict__" in x), None)) in _PLAIN_DESCRIPTORS:
            spaces.append(object.__getattribute__(holder, "__dict__"))
        for space in spaces:
            for name in space.keys() & self.names:
                if type(value := space.get(name)) is not MemberDescriptorType:
                    yield value
                elif classes[0] is not holder:
                    with contextlib.suppress(AttributeError):  # an empty slot
                        yield value.__get__(holder)


def package_of(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]
