"""Python's operators on arrays and scalars. Each tries small direct operands first, where every nanosecond shows."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from sys import getrefcount
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend import passing
from lazyarr.frontend.array import KNOWN_TYPES, NUMBERS, Array, Scalar, direct, known_scalar, ndarray, new
from lazyarr.frontend.borrowing import readers
from lazyarr.frontend.dispatch import call_function
from lazyarr.frontend.elementwise import call, call_with
from lazyarr.frontend.fallback import fall_back, is_foreign
from lazyarr.frontend.hosting import read, take_over
from lazyarr.frontend.recording import broadcast_size
from lazyarr.frontend.writing import assign
from lazyarr.ops.elements import COMPUTED

Method = Callable[..., Any]

_PLAIN, _POWER, _HOST = NUMBERS | {ndarray}, np.power, np.ndarray
_DOUBLE = np.dtype(float)
_ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}


def _defers_to(other: Any) -> bool:
    """Whether NumPy would let the other operand's reflected method run."""
    protocol = getattr(type(other), "__array_ufunc__", ...)
    return protocol is None or (protocol is ... and getattr(other, "__array_priority__", -1) > 0)


class _Probe:
    def __add__(self, other: object) -> int:
        return getrefcount(self)


_TEMPORARY = _Probe() + 0  # the references to an operand that has no name
_ELIDED_BYTES = 1 << 18


def _like_elided(ufunc: np.ufunc, reflected: bool, host: Any, other: Any, result: Any) -> Any:
    """NumPy computes into a large temporary operand, so `big_endian() + 1` has another dtype than `named + 1`."""
    commutes = ufunc in (np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
    fits = np.shape(other) in ((), host.shape) and result.dtype == host.dtype.newbyteorder()
    elided = fits and (commutes or not reflected) and ufunc not in (np.power, np.remainder)
    return result.astype(host.dtype) if elided and host.flags.owndata and host.nbytes >= _ELIDED_BYTES else result


# NumPy takes as long to convert a Python number as to multiply 400 elements by it. Zeros are equal, but not the same.
_as_double = functools.lru_cache(256)(functools.partial(np.array, dtype=_DOUBLE))


def _on_scalar(run: Method, reflected: bool, otherwise: Method) -> Method:
    """Arithmetic on the results of small reductions is the inner loop of many a solver."""

    def method(self: Scalar, other: Any) -> Any:
        a = self._host
        b = other if type(other) in NUMBERS else other._host if isinstance(other, Scalar) else None
        if a is None or b is None:
            return otherwise(self, other)
        value = run(b, a) if reflected else run(a, b)
        if (kind := KNOWN_TYPES.get(type(value))) is None:
            return value
        scalar = new(kind)  # as `known_scalar` makes it
        scalar._host = value
        scalar._owner = scalar._cell = None
        return scalar

    return method


def _with_any(run: Method, ufunc: np.ufunc, reflected: bool, self: Array, other: Any) -> Any:
    kind = type(other)
    inputs = (other, self) if reflected else (self, other)
    if kind not in _PLAIN and not isinstance(other, Array | np.generic):
        if _defers_to(other):
            return NotImplemented
        # Masked arrays and matrices have operators of their own, and a scalar repeats a list or a string.
        if is_foreign(other) or (isinstance(self, Scalar) and kind is not np.ndarray):
            return fall_back(run, inputs, {})
        if kind is not _HOST or self.dtype not in COMPUTED or other.dtype not in COMPUTED:
            return call_with(ufunc, inputs, run)
    if ufunc is _POWER and kind is int and not reflected and other == 2 and not isinstance(self, Scalar):
        return call(np.square, (self,))
    return call(ufunc, inputs)


def _binary(run: Method, ufunc: np.ufunc, reflected: bool) -> Method:
    plain = frozenset() if ufunc is _POWER else _PLAIN
    converts = None if ufunc is _POWER else _DOUBLE

    def method(self: Array, other: Any) -> Any:
        a = self._host
        if a is None:
            if type(other) in plain:
                return call(ufunc, (other, self) if reflected else (self, other))
            return _with_any(run, ufunc, reflected, self, other)
        kind = type(other)
        if (kind is float or kind is int) and a.dtype is converts and other:
            b, small = _as_double(other), a.size < current().eager_size
        elif kind is ndarray or (kind not in NUMBERS and isinstance(other, Array)):
            b = other._host
            if b is None:
                small = False
            elif a.ndim == 1 == b.ndim:
                small = len(a) < current().eager_size > len(b)
            else:
                size = a.size if a.shape == b.shape or not b.ndim else broadcast_size(a, b) if a.ndim else b.size
                small = size < current().eager_size
        else:
            b = other
            small = kind in NUMBERS and a.size < current().eager_size
        if small:
            value = run(b, a) if reflected else run(a, b)
            if type(value) is not _HOST:
                return known_scalar(value) if isinstance(self, Scalar) or isinstance(other, Scalar) else value
            array = new(ndarray)  # as `direct` makes it
            array._host = value
            array._owner = array._cell = None
            return array
        if not a.dtype.isnative and type(other) in _PLAIN and getrefcount(self) <= _TEMPORARY:
            return _like_elided(ufunc, reflected, a, other, _with_any(run, ufunc, reflected, self, other))
        return _with_any(run, ufunc, reflected, self, other)

    return method


def _in_place(run: Method, ufunc: np.ufunc) -> Method:
    def method(self: ndarray, other: Any) -> Any:
        a = self._host
        if a is not None:
            b = other if type(other) in NUMBERS else other._host if isinstance(other, Array) else None
            at_hand = b is not None and not readers
            if at_hand and (a.size < current().eager_size or passing.goes_to_numpy(ufunc, (self, other))):
                run(a, b)
                return self
        elif type(self) is ndarray and type(other) in _PLAIN and (shape := self._shape):
            value = call(ufunc, (self, other)) if math.prod(shape) >= (current().eager_size or 1) else None
            if value is not None and value.shape == shape and value.dtype == self._cell.node.dtype:
                assign(self, value, True)
                return self
        return call_with(ufunc, (self, other), out=(self,))

    return method


def _unary(run: Method, ufunc: np.ufunc) -> Method:
    def method(self: Array) -> Any:
        a = self._host
        if type(a) is _HOST and a.ndim and a.size < current().eager_size:
            return direct(run(a))
        return call(ufunc, (self,))

    return method


def _matmul(a: Any, b: Any) -> Any:
    if type(a) is type(b) is ndarray and (x := a._host) is not None and (y := b._host) is not None:
        if x.ndim < 3 and y.ndim < 3 and x.dtype.kind == "f" and current().eager_size:
            value = x @ y
            if type(value) is not _HOST:
                return known_scalar(value)
            return direct(value) if value.size < current().eager_size else take_over(value)
    elif not isinstance(b, Array) and _defers_to(b):
        return NotImplemented
    return call_function(np.matmul, (a, b), {})


def _matmul_in_place(self: ndarray, other: Any) -> ndarray:
    product = _matmul(self, other)
    if product.shape != self.shape or not np.can_cast(product.dtype, self.dtype, "same_kind"):
        np.array(read(self)).__imatmul__(other)  # for NumPy's error
    assign(self, product)
    return self


def install() -> None:
    def binary(name: str, run: Method, ufunc: np.ufunc, reflected: bool = False) -> None:
        method = _binary(run, ufunc, reflected)
        setattr(Array, name, method)
        setattr(Scalar, name, _on_scalar(run, reflected, method))

    for name, ufunc in _ARITHMETIC.items():
        binary(f"__{name}__", getattr(operator, f"__{name}__"), ufunc)
        binary(f"__r{name}__", getattr(operator, f"__{name}__"), ufunc, reflected=True)
        setattr(ndarray, f"__i{name}__", _in_place(getattr(operator, f"__i{name}__"), ufunc))
    for name, ufunc in _COMPARISONS.items():
        binary(f"__{name}__", getattr(operator, name), ufunc)
    for name, ufunc in _UNARY.items():
        setattr(Array, f"__{name}__", _unary(getattr(operator, name), ufunc))
    others = {
        "__divmod__": lambda a, b: call(np.divmod, (a, b)),
        "__rdivmod__": lambda a, b: call(np.divmod, (b, a)),
        "__matmul__": _matmul,
        "__rmatmul__": lambda a, b: _matmul(b, a),
    }
    for name, method in others.items():
        setattr(Array, name, method)
    setattr(ndarray, "__imatmul__", _matmul_in_place)  # noqa: B010
    setattr(ndarray, "__hash__", None)  # noqa: B010
