"""The `ufunc` type: NumPy's ufuncs, with calls and methods that record."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.core.calls import Growth, Routine, vectorcalled
from lazyarr.core.context import answers
from lazyarr.core.shortcuts import Product
from lazyarr.core.ufuncs import Elementwise
from lazyarr.frontend.api.dispatch import FUNCTIONS, falling_back
from lazyarr.frontend.deferring import Registry
from lazyarr.frontend.exchange.fallback import fall_back
from lazyarr.frontend.exchange.libraries import numba_type
from lazyarr.frontend.recording.elementwise import POWERS, call_with

# For a method's name, its lazy version: a function of the NumPy ufunc that returns a routine, or None.
METHODS = Registry("ufunc.")


def _general(original: np.ufunc, /, *args: Any, **options: Any) -> Any:
    if original.signature:
        function = FUNCTIONS[original]
        return function(*args, **options) if function else fall_back(original, args, options)
    inputs, outs = args[: original.nin], args[original.nin :]
    out = options.pop("out", None)
    if out is ... or len(inputs) < original.nin or len(outs) > original.nout or (outs and out is not None):
        return fall_back(original, args, options | ({} if out is None else {"out": out}))
    if outs or out is not None:
        options["out"] = (
            (*outs, *[None] * (original.nout - len(outs))) if outs else out if type(out) is tuple else (out,)
        )
        if len(options["out"]) != original.nout:
            return fall_back(original, inputs, options)
    return call_with(original, inputs, **options)


class _UfuncType(type):
    def __instancecheck__(cls, value: object) -> bool:
        return type(value) in (cls, np.ufunc)


@vectorcalled
class ufunc(Routine, metaclass=_UfuncType):
    __module__ = "lazyarr"
    _numba_type_ = property(numba_type)

    def __init__(self, original: np.ufunc) -> None:
        is_plain, is_product = original.nout == 1 and original.nin < 3 and not original.signature, original is np.matmul
        shortcut: Any = Product(is_dot=False) if is_product else None
        if is_plain:
            shortcut = Elementwise(original, original.nin, POWERS if original is np.power else None)
        super().__init__(
            original,
            functools.partial(_general, original),
            shortcut=shortcut,
            grows=Growth.NEVER if original.signature else Growth.BY_BROADCAST,
            reduces=is_product,
        )
        self._original, self.__name__, self.__doc__ = original, original.__name__, original.__doc__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._original, name)
        if name in ("reduce", "accumulate", "reduceat", "outer", "at"):
            lazy_version = METHODS[name] and METHODS[name](self._original)
            value = self.__dict__[name] = lazy_version or falling_back(value)
            value.__module__, value.__qualname__ = "lazyarr", f"{self.__name__}.{name}"  # for `pickle`
        return value

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> str:
        return self.__name__  # type: ignore[no-any-return, unused-ignore]

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __dir__(self) -> list[str]:
        return dir(self._original)


@answers
@functools.lru_cache(1024)
def wrapped(original: np.ufunc) -> ufunc:
    return ufunc(original)


def call(original: np.ufunc, inputs: Sequence[Any]) -> Any:
    return wrapped(original)(*inputs)
