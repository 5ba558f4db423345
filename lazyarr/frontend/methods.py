"""The methods and attributes of arrays and scalars."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend import hosting, indexing, operators, results
from lazyarr.frontend.array import (
    Array,
    Scalar,
    direct,
    direct_view,
    is_borrowed,
    known_scalar,
    layout_of,
    ndarray,
    numpy_type,
    result,
    view_of,
)
from lazyarr.frontend.cells import Part, ReadOnly, close
from lazyarr.frontend.dispatch import call_function
from lazyarr.frontend.elementwise import call
from lazyarr.frontend.fallback import SLOW, at_once, fall_back, through_numpy
from lazyarr.frontend.flags import Flags
from lazyarr.frontend.flat import FlatIterator
from lazyarr.frontend.hosting import read
from lazyarr.frontend.placement import device_of, placed
from lazyarr.frontend.recording import apply
from lazyarr.frontend.tracking import readable
from lazyarr.frontend.writing import assign, phantom
from lazyarr.graph.tape import tapes

Class = TypeVar("Class", bound=type)

# Methods that are the function of the same name, with the array first.
_REDUCTIONS = "all any argmax argmin dot max mean min prod std sum trace var"
_OTHERS = "argpartition argsort cumprod cumsum diagonal nonzero ravel repeat round searchsorted squeeze swapaxes take"
_WITH_DTYPE = ("all", "any")  # Unlike the functions, these methods take one after the axis.
_THROUGH_NUMPY = "byteswap choose compress getfield partition put setfield sort"
# Methods and special methods that only look at the values, and return no array.
_READERS = "item tolist tobytes tofile dump dumps __bool__ __int__ __float__ __complex__ __repr__ __str__ __format__"
_READERS += " tostring" * hasattr(np.ndarray, "tostring")  # before NumPy 2.3
_SCALAR_READERS = {
    "__hash__": hash,
    "__trunc__": math.trunc,
    "__floor__": math.floor,
    "__ceil__": math.ceil,
    "__round__": round,
}


def extends(target: type) -> Callable[[Class], Class]:
    """Move the members of a class to `target`. They need modules that themselves need the array types."""

    def extend(members: Class) -> Class:
        for name, member in vars(members).items():
            if callable(member) or isinstance(member, property | staticmethod):
                setattr(target, name, member)
        return members

    return extend


def _shape_argument(args: tuple[Any, ...]) -> Any:
    return args[0] if len(args) == 1 else args


@extends(Array)
class _Common(Array):
    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        if self._host is not None:
            return self._host.strides  # type: ignore[no-any-return]
        return tuple(stride * self._cell.home().node.dtype.itemsize for stride in layout_of(self).strides)

    @property
    def base(self) -> Any:
        return self._owner

    @property
    def device(self) -> str:
        return device_of(self)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return call_function(np.matrix_transpose, (self,), {})

    def eval(self) -> Array:
        """Compute the array now and keep it on its device. Returns the array."""
        results.eval(self)
        return self

    def get(self) -> Any:
        """The values, as a NumPy array that the caller owns or as a NumPy scalar."""
        if type(host := self._host) is np.ndarray and host.size < current().eager_size:
            return host.copy("K")
        return hosting.export([self])[0]

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        if isinstance(self, Scalar) and self._host is not None:
            return known_scalar(self._host.astype(dtype, order, casting))
        return call_function(np.ndarray.astype, (self, dtype, order, casting, subok, copy), {})

    def copy(self, order: Any = "C") -> Any:
        if type(self._host) is np.ndarray and self._host.size < current().eager_size:
            return direct(self._host.copy(order))
        return self if isinstance(self, Scalar) else call_function(np.copy, (self, order or "C"), {})

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return through_numpy(np.ndarray.__deepcopy__, (self, memo), {}) if self.dtype.hasobject else self.copy("K")

    def reshape(self, *shape: Any, **options: Any) -> Any:
        if type(self._host) is np.ndarray and not options:
            host = self._host.reshape(*shape)
            shared = not host.size or np.may_share_memory(host, self._host)
            return direct_view(self, host) if shared else hosting.take_over(host)
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        return call_function(np.reshape, (self, _shape_argument(shape)), options)

    def transpose(self, *axes: Any) -> Any:
        if type(self._host) is np.ndarray:
            return direct_view(self, self._host.transpose(*axes))
        return call_function(np.transpose, (self, _shape_argument(axes) if axes else None), {})

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return call_function(np.clip, (self, min, max), options if out is None else options | {"out": out})

    def conjugate(self, out: Any = None, /) -> Any:
        if out is not None:
            return fall_back(np.ndarray.conjugate, (self, out), {})
        return call(np.conjugate, (self,)) if self.dtype.kind in "cO" else self

    conj = conjugate


def _part(name: str) -> property:
    @placed
    def get(self: Array) -> Any:
        close(self)
        if self._host is not None:
            value = through_numpy(operator.attrgetter(name), (self,), {})
            return known_scalar(value) if isinstance(self, Scalar) else value
        if isinstance(self, Scalar):
            return result(apply(name, self.dtype.type(0).real.dtype, self._cell.node), layout_of(self))
        if self.dtype.kind == "c":
            return view_of(self, layout_of(self), Part(self._cell, name))
        if name == "real":
            return self
        zeros = call_function(np.zeros_like, (self,), {})
        return zeros if zeros._host is not None else view_of(zeros, layout_of(zeros), ReadOnly(zeros._cell))

    return property(get, lambda self, value: assign(get(self), value))


def _become(array: Array, other: Array) -> None:
    """Give an array the elements of another in place of its own."""
    close(other)
    array._host, array._cell = other._host, other._cell
    if other._host is None:
        array._layout, array._shape = other._layout, other._shape
    if is_borrowed(other):
        array._owner = other._owner


def _set_shape(array: Array, shape: Any) -> None:
    shape = phantom(array.shape).reshape(shape).shape
    try:
        _become(array, array.reshape(shape, copy=False))
    except ValueError:
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()` instead.") from None


def _iterate(array: Array) -> Iterator[Any]:
    """NumPy iterates over the elements for as long as they stay where they are."""
    index = 0
    while index < len(array):
        if (host := array._host) is None or host.ndim > 1:
            yield array[index]
            index += 1
            continue
        for value in host[index:]:
            if array._host is not host:
                break
            yield value
            index += 1


@extends(ndarray)
class _Array(ndarray):
    real, imag = _part("real"), _part("imag")
    shape = property(vars(Array)["shape"].fget, _set_shape)
    dtype = property(vars(Array)["dtype"].fget, lambda self, dtype: _become(self, self.view(dtype)))
    flat = property(FlatIterator, lambda self, value: FlatIterator(self).__setitem__(..., value))
    flags = property(Flags)
    __getitem__, __setitem__ = indexing.get_item, indexing.set_item

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not ndarray:  # A user's subclass names its base.
            return np.ndarray.__new__(cls, *args, **kwargs)  # type: ignore[type-var]
        memory = [hosting.pin(x) if isinstance(x, ndarray) and isinstance(x, Array) else x for x in args[2:3]]
        if isinstance(kwargs.get("buffer"), Array):
            kwargs["buffer"] = hosting.pin(kwargs["buffer"])
        host = np.ndarray(*args[:2], *memory, *args[3:], **kwargs)  # type: ignore[call-overload, unused-ignore]
        return hosting.take_over(host) if host.base is None else direct(host, host.base)

    def __len__(self) -> int:
        if self._host is not None:
            return len(self._host)
        if self._shape:
            return self._shape[0]
        raise TypeError("len() of unsized object")

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        if self._cell is None and self.ndim == 1:
            return iter(self._host)  # type: ignore[no-any-return]
        if self.ndim == 1 or len(self) > hosting.MAX_STREAK:  # `x, y = pair` computes nothing.
            hosting.evaluate_all([self], whole=False)
        return _iterate(self)

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __index__(self) -> int:
        if self.ndim:  # NumPy asks every array in a key, and must not have it computed for nothing.
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(read(self))

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def fill(self, value: Any) -> None:
        if np.ndim(value) or self._host is not None:
            through_numpy(np.ndarray.fill, (self, value), {})
        else:
            assign(self, value)

    def view(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tuple(map(numpy_type, args)), {name: numpy_type(x) for name, x in kwargs.items()}
        kinds = {x for x in (*args, *kwargs.values()) if isinstance(x, type) and issubclass(x, np.ndarray)}
        if kinds - {np.ndarray}:
            return hosting.pin(self).view(*args, **kwargs)
        if np.empty(0, self.dtype).view(*args, **kwargs).dtype == self.dtype:
            return self[...]
        return fall_back(np.ndarray.view, (self, *args), kwargs)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        resized = self.get()
        resized = resized if resized.flags.owndata else resized.copy("K")
        resized.resize(*shape, refcheck=False)
        if resized.size == self.size:
            _become(self, self.reshape(resized.shape, order="A"))
        elif self._owner is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        else:
            close(self)
            _become(self, hosting.take_over(resized))

    def setflags(self, write: Any = None, align: Any = None, uic: Any = None) -> None:
        np.empty(1).setflags(align=align, uic=uic)  # for NumPy's errors
        if write is not None:
            self.flags.writeable = write


@extends(Scalar)
class _Scalar(Scalar):
    real, imag = _part("real"), _part("imag")

    def __getitem__(self, key: Any) -> Any:
        if type(key) is tuple and not key:
            return self
        return (self.reshape(()) if self._host is None else hosting.take_over(np.array(self._host)))[key]


def _of_numpy_scalar(name: str) -> property:
    """A `__getattr__` would do, but Python then takes twice as long for every attribute."""

    def get(self: Scalar) -> Any:
        if not hasattr(self.dtype.type, name):
            raise AttributeError(f"'{self.dtype.type.__name__}' scalar has no attribute {name!r}")
        return getattr(read(self), name)

    return property(get)


def _install() -> None:
    def as_function(name: str, reduces: bool) -> Any:
        function, numpy_method = getattr(np, name), getattr(np.ndarray, name)

        def method(*args: Any, **kwargs: Any) -> Any:
            value = at_once(numpy_method, args, kwargs, current().eager_size) if type(args[0]) is ndarray else SLOW
            if value is SLOW:
                if name not in _WITH_DTYPE or (len(args) < 3 and "dtype" not in kwargs):
                    return call_function(function, args, kwargs)
                value = fall_back(numpy_method, args, kwargs)
            return known_scalar(value) if reduces else value

        return functools.update_wrapper(method, numpy_method, ("__name__", "__doc__"), ())

    def falling_back(method: Any) -> Any:
        return lambda self, *args, **kwargs: fall_back(method, (self, *args), kwargs)

    def reader(name: str) -> Any:
        return lambda self, *args, **kwargs: getattr(read(readable(self, name) if tapes else self), name)(
            *args, **kwargs
        )

    def scalar_reader(function: Any) -> Any:
        return lambda self, *args: function(read(readable(self, function.__name__) if tapes else self), *args)

    operators.install()
    for name in f"{_REDUCTIONS} {_OTHERS}".split():
        setattr(Array, name, as_function(name, name in _REDUCTIONS.split()))
    for name in _THROUGH_NUMPY.split():
        setattr(ndarray, name, falling_back(getattr(np.ndarray, name)))
    for name in _READERS.split():
        setattr(Array, name, reader(name))
    for name, function in (_SCALAR_READERS | {"__index__": operator.index, "__complex__": complex}).items():
        setattr(Scalar, name, scalar_reader(function))
    for name in {*dir(np.float64), *dir(np.int64)}.difference(dir(Scalar)):
        if not name.startswith("_"):
            setattr(Scalar, name, _of_numpy_scalar(name))
    setattr(Scalar, "__iter__", None)  # noqa: B010


_install()
