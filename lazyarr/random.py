"""`numpy.random`, with NumPy's numbers for every seed, in lazyarr's arrays."""

import importlib as _importlib
import sys as _sys
import typing as _typing

import numpy as _numpy

from lazyarr.routines import drawing as _drawing
from lazyarr.routines.namespace import mirror as _mirror

__path__: list[str] = []  # As a package it has mirrors of `mtrand` and `bit_generator`.
_mirror(_numpy.random, _sys.modules[__name__])
_numpys = globals()["__getattr__"]


def _find(name: str) -> object:
    if name == "counter_rng":
        return _importlib.import_module("lazyarr.extending.counter_random").counter_rng
    return globals().setdefault(name, _drawing.module_function(name) or _numpys(name))


if _typing.TYPE_CHECKING:
    from numpy.random import *  # noqa: F403

    from lazyarr.extending.counter_random import counter_rng as counter_rng
else:
    Generator, RandomState, default_rng = _drawing.Generator, _drawing.RandomState, _drawing.default_rng
    __getattr__ = _find
