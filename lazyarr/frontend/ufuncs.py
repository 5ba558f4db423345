"""The `ufunc` type: NumPy's ufuncs, with calls and methods that record."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend.array import direct, ndarray
from lazyarr.frontend.dispatch import FUNCTIONS, Function
from lazyarr.frontend.elementwise import call, call_with
from lazyarr.frontend.fallback import fall_back

# For a method's name, its lazy version: a function of the NumPy ufunc that returns a routine, or None.
METHODS: dict[str, Function] = {}


class ufunc:
    __module__ = "lazyarr"

    def __init__(self, original: np.ufunc) -> None:
        self._original = original
        self._unary = original.nin == original.nout == 1
        self.__name__, self.__doc__ = original.__name__, original.__doc__

    def __call__(self, *args: Any, **options: Any) -> Any:
        original = self._original
        if original.signature:
            function = FUNCTIONS.get(original)
            return function(*args, **options) if function else fall_back(original, args, options)
        if not options and len(args) == original.nin:
            if self._unary:
                x = args[0]
                if type(x) is float or type(x) is np.float64:
                    return original(x)
                if type(x) is ndarray and x._host is not None and x._host.size < current().eager_size:
                    value = original(x._host)
                    return direct(value) if type(value) is np.ndarray else value
            return call(original, args)
        inputs, outs = args[: original.nin], args[original.nin :]
        out = options.pop("out", None)
        if len(inputs) < original.nin or len(outs) > original.nout or (outs and out is not None):
            return fall_back(original, args, options | ({} if out is None else {"out": out}))
        if outs or out is not None:
            options["out"] = (
                (*outs, *[None] * (original.nout - len(outs))) if outs else out if type(out) is tuple else (out,)
            )
            if len(options["out"]) != original.nout:
                return fall_back(original, inputs, options)
        return call_with(original, inputs, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._original, name)
        if name in ("reduce", "accumulate", "reduceat", "outer", "at"):
            lazy_version = METHODS[name](self._original) if name in METHODS else None
            value = self.__dict__[name] = lazy_version or (
                lambda *args, _method=value, **kwargs: fall_back(_method, args, kwargs)
            )
        return value

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> tuple[Any, ...]:
        return wrapped, (self._original,)


@functools.lru_cache(1024)
def wrapped(original: np.ufunc) -> ufunc:
    return ufunc(original)
