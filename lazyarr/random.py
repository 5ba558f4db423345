"""`numpy.random`, with NumPy's numbers for every seed, in lazyarr's arrays."""

from __future__ import annotations

import importlib as _importlib
import sys as _sys
from typing import Any as _Any

import numpy as _numpy

from lazyarr.routines import drawing as _drawing
from lazyarr.routines.namespace import mirror as _mirror


@_drawing.wrap_methods
class Generator(_numpy.random.Generator, metaclass=_drawing.StandsForBase):
    """NumPy's generator. Its draws are lazyarr's arrays, except those that an installed library asks for."""

    def __reduce__(self) -> _Any:
        return Generator, (self.bit_generator,)


@_drawing.wrap_methods
class RandomState(_numpy.random.RandomState, metaclass=_drawing.StandsForBase):
    """NumPy's legacy generator. Its draws are lazyarr's arrays, except those that an installed library asks for."""

    def __reduce__(self) -> _Any:
        return RandomState, (self._bit_generator,), self.get_state(legacy=False)


def default_rng(seed: _Any = None) -> Generator:
    """As `numpy.random.default_rng`."""
    return seed if type(seed) is Generator else Generator(_numpy.random.default_rng(_drawing.plain(seed)).bit_generator)


__path__: list[str] = []  # As a package it has mirrors of `mtrand` and `bit_generator`.
_mirror(_numpy.random, _sys.modules[__name__])
_numpys = globals()["__getattr__"]


def __getattr__(name: str) -> _Any:
    if name == "counter_rng":
        return _importlib.import_module("lazyarr.extending.counter_random").counter_rng
    return globals().setdefault(name, _drawing.module_function(name) or _numpys(name))
