"""The classes of arrays and scalars. The core has their state and operators, and `api` adds their methods.

| Class | Is |
|---|---|
| `ndarray` | A `Lazy` array: a layout over a storage |
| `LazyScalar` | The same without axes, and immutable, such as a full reduction that has been recorded |
| `Host` | A real `numpy.ndarray`: what is small, has no kernels, or lies in memory that no layout describes |
| `KNOWN_SCALARS` | Real NumPy scalars, such as a full reduction that has run at once |
"""

from __future__ import annotations

import copyreg
import numbers
from types import GenericAlias
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from lazyarr.core.array import View, types
from lazyarr.core.slots import make_class
from lazyarr.graph.layout import Shape
from lazyarr.ops.elements import COMPUTED, DType


class NumPySubclass(np.ndarray):  # type: ignore[type-arg, unused-ignore]
    """The base of a user's subclass of `ndarray`, which needs memory and so is NumPy's own kind of array."""

    def view(self, *args: Any, **kwargs: Any) -> Any:
        return super().view(*map(numpy_type, args), **{name: numpy_type(x) for name, x in kwargs.items()})


def numpy_type(kind: Any) -> Any:
    return np.ndarray if kind is ndarray else kind


class _ArrayType(type):
    """To `isinstance` and to a class statement, `ndarray` stands for NumPy's type as well."""

    def __new__(mcs, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
        return type(name, tuple(NumPySubclass if base is ndarray else base for base in bases), members, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return issubclass(type(value), np.ndarray)

    def __subclasscheck__(cls, other: type) -> bool:
        return other is cls or issubclass(other, np.ndarray)


class _HostType(make_class("lazyarr.type", (type,), "metaclass")):  # type: ignore[misc]
    """So that `type(x) == np.ndarray` holds at every size."""

    __hash__ = type.__hash__

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is ndarray


if TYPE_CHECKING:
    from lazyarr.core.array import Array as Array
    from lazyarr.core.array import Host as Host
    from lazyarr.core.array import Scalar as Scalar
    from lazyarr.core.array import View as Lazy
    from lazyarr.core.array import ndarray as ndarray
else:
    Array = make_class("lazyarr.Array", (object,), "mixin")
    Scalar = make_class("lazyarr.Scalar", (Array,), "mixin")
    Lazy = make_class("lazyarr.Lazy", (View, Array), "lazy")
    ndarray = make_class("lazyarr.ndarray", (Lazy,), "array", _ArrayType)
    Host = make_class("lazyarr.ndarray", (np.ndarray, Array), "host", _HostType)
    ndarray.__doc__ = "NumPy's array, computed when it is needed. `get` returns it as a plain `numpy.ndarray`."
    ndarray.__class_getitem__ = classmethod(GenericAlias)

# A masked array pickles the class of its data, and a pickle must name nothing private.
copyreg.pickle(_HostType, lambda _: (type, (np.empty(0),)))  # type: ignore[arg-type, return-value, unused-ignore]


class LazyScalar(Lazy, Scalar):
    __slots__ = ()
    # Between NumPy's arrays and its scalars, so that the latter leave their operators to ours.
    __array_priority__ = -1.0


def _lazy_scalar(name: str, standard: Any) -> Any:
    return standard.register(type(name, (LazyScalar,), {"__slots__": ()}))


_INTEGER = _lazy_scalar("IntegerScalar", numbers.Integral)
KNOWN_SCALARS: dict[int, type] = {
    dtype.num: make_class(f"numpy.{dtype.type.__name__}", (dtype.type, Scalar), "scalar")
    for dtype in map(np.dtype, np.typecodes["All"])
    if dtype in COMPUTED
}
types.host, types.lazy, types.scalar = Host, ndarray, Scalar
types.known_scalars = [KNOWN_SCALARS.get(number) for number in range(max(KNOWN_SCALARS) + 1)]
types.lazy_scalars = {
    "b": LazyScalar,
    "i": _INTEGER,
    "u": _INTEGER,
    "f": _lazy_scalar("RealScalar", numbers.Real),
    "c": _lazy_scalar("ComplexScalar", numbers.Complex),
}


def is_lazy(value: object) -> TypeGuard[Lazy]:
    """Whether it has a storage to look at. A scalar that has been read is just its value."""
    return isinstance(value, Lazy) and value._value is None


def is_pending(array: object) -> bool:
    return is_lazy(array) and array._storage.node.buffer is None


def is_selection(value: object) -> bool:
    return type(value) is ndarray and value._deferred is not None


def phantom(shape: Shape, dtype: DType = np.dtype(np.bool_)) -> Any:  # noqa: B008
    """A NumPy array that takes no memory, on which NumPy raises its own errors about shapes, axes and indices."""
    return np.ndarray(shape, dtype, bytearray(dtype.itemsize or 1), 0, (0,) * len(shape))


__all__ = ["Array", "Host", "Lazy", "Scalar", "ndarray"]
