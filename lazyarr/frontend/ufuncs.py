"""The `ufunc` type: NumPy's ufuncs, with calls and methods that record."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend.array import NUMBERS, Array, direct, known_scalar, ndarray, new
from lazyarr.frontend.dispatch import FUNCTIONS, Function
from lazyarr.frontend.elementwise import call, call_with
from lazyarr.frontend.fallback import fall_back
from lazyarr.frontend.recording import broadcast_size

# For a method's name, its lazy version: a function of the NumPy ufunc that returns a routine, or None.
METHODS: dict[str, Function] = {}


_HOST = np.ndarray


def call_directly(original: np.ufunc, inputs: Sequence[Any]) -> Any:
    """A call without keywords, with one result, on operands that are probably small."""
    limit = current().eager_size
    hosts, bound, scalars = [], 1, False
    for x in inputs:
        kind = type(x)
        if kind not in NUMBERS:
            if kind is not _HOST and (not isinstance(x, Array) or (x := x._host) is None):
                return call(original, inputs)
            bound *= x.size
            scalars = scalars or (kind is not ndarray and kind is not _HOST)
        hosts.append(x)
    if bound >= limit and (not limit or broadcast_size(*hosts) >= limit):
        return call(original, inputs)
    value = original(*hosts)
    return direct(value) if type(value) is _HOST else known_scalar(value) if scalars else value


def _call_with(original: np.ufunc, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if original.signature:
        function = FUNCTIONS.get(original)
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


def _caller(original: np.ufunc) -> Function:
    arity = original.nin if original.nout == 1 and original.nin < 3 and not original.signature else -1

    def caller(*args: Any, **options: Any) -> Any:
        if options or len(args) != arity:
            return _call_with(original, args, options)
        x = args[0]
        if type(x) is not ndarray:
            return original(x) if arity == 1 and type(x) in NUMBERS else call_directly(original, args)
        if (host := x._host) is None or host.size >= current().eager_size:
            return call(original, args)
        if arity == 1:
            value = original(host)
        elif type(y := args[1]) in NUMBERS or (
            type(y) is ndarray and (y := y._host) is not None and y.shape == host.shape
        ):
            value = original(host, y)
        else:
            return call_directly(original, args)
        if type(value) is not _HOST:
            return value
        array = new(ndarray)  # as `direct` makes it
        array._host = value
        array._owner = array._cell = None
        return array

    return caller


class _UfuncType(type):
    def __instancecheck__(cls, value: object) -> bool:
        return type(value) in (cls, np.ufunc)


class ufunc(metaclass=_UfuncType):
    __module__ = "lazyarr"
    # A closure is called sooner than a method that has to look at its object.
    __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self, original: np.ufunc) -> None:
        self._original = original
        self.__call__ = _caller(original)
        self.__name__, self.__doc__ = original.__name__, original.__doc__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._original, name)
        if name in ("reduce", "accumulate", "reduceat", "outer", "at"):
            lazy_version = METHODS[name](self._original) if name in METHODS else None
            value = self.__dict__[name] = lazy_version or (
                lambda *args, _method=value, **kwargs: fall_back(_method, args, kwargs)
            )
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


@functools.lru_cache(1024)
def wrapped(original: np.ufunc) -> ufunc:
    return ufunc(original)
