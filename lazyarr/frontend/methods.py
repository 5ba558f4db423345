"""The methods and attributes of arrays and scalars, and NumPy's protocols."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from lazyarr.frontend import hosting, indexing, operators, results
from lazyarr.frontend.array import Array, Scalar, direct_view, layout_of, ndarray, result, view_of
from lazyarr.frontend.cells import Part, ReadOnly
from lazyarr.frontend.dispatch import FUNCTIONS, call_function
from lazyarr.frontend.elementwise import call
from lazyarr.frontend.fallback import fall_back, is_foreign, through_numpy
from lazyarr.frontend.flags import Flags
from lazyarr.frontend.hosting import read
from lazyarr.frontend.placement import device_of, placed
from lazyarr.frontend.recording import apply
from lazyarr.frontend.tracking import readable
from lazyarr.frontend.ufuncs import wrapped
from lazyarr.frontend.writing import assign
from lazyarr.graph.tape import tapes

Class = TypeVar("Class", bound=type)

# Methods that are the function of the same name, with the array first.
_AS_FUNCTIONS = (
    "all any argmax argmin cumprod cumsum dot max mean min nonzero prod ravel round searchsorted squeeze std sum "
    "swapaxes take var argpartition argsort diagonal repeat trace"
)
_THROUGH_NUMPY = "byteswap choose compress getfield partition put setfield sort view"
# Methods and special methods that only look at the values, and return no array.
_READERS = (
    "item tolist tobytes tofile dump dumps __bool__ __int__ __float__ __complex__ __index__ __repr__ __str__ __format__"
)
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
            if callable(member) or isinstance(member, property):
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
        return self.swapaxes(-1, -2)

    def to_device(self, device: str, /, *, stream: None = None) -> Array:
        return results.moved(self, device)

    def eval(self) -> Array:
        """Compute the array now and keep it on its device. Returns the array."""
        results.eval(self)
        return self

    def get(self) -> Any:
        """The values, as a NumPy array that the caller owns or as a NumPy scalar."""
        return hosting.export([self])[0]

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        return call_function(np.ndarray.astype, (self, dtype, order, casting, subok, copy), {})

    def copy(self, order: str = "C") -> Any:
        return self if isinstance(self, Scalar) else call_function(np.copy, (self, order), {})

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return through_numpy(np.ndarray.__deepcopy__, (self, memo), {}) if self.dtype.hasobject else self.copy("K")

    def reshape(self, *shape: Any, **options: Any) -> Any:
        if type(self._host) is np.ndarray and not options:
            host = self._host.reshape(*shape)
            return direct_view(self, host) if np.may_share_memory(host, self._host) else hosting.take_over(host)
        return call_function(np.reshape, (self, _shape_argument(shape)), options)

    def transpose(self, *axes: Any) -> Any:
        if type(self._host) is np.ndarray:
            return direct_view(self, self._host.transpose(*axes))
        return call_function(np.transpose, (self, _shape_argument(axes) if axes else None), {})

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return call_function(np.clip, (self, min, max), options if out is None else options | {"out": out})

    def conjugate(self) -> Any:
        return call(np.conjugate, (self,)) if self.dtype.kind in "cO" else self

    conj = conjugate

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy and dtype in (None, self.dtype):
            return np.asarray(self.get())
        return np.array(hosting.frozen(self), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(is_foreign(x) and not isinstance(x, np.ndarray) for x in (*inputs, *options.get("out", ()))):
            return NotImplemented
        return getattr(wrapped(ufunc), method)(*inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not all(issubclass(kind, Array | np.ndarray) for kind in types):
            return NotImplemented
        # Called again by the fallback, for an array in a container that it does not open.
        if function not in FUNCTIONS and hasattr(function, "_implementation") and not _has_array(args, kwargs):
            return function._implementation(*args, **kwargs)
        return call_function(function, args, kwargs)


def _has_array(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return bool(results.arrays_in([args, kwargs]))


def _part(name: str) -> property:
    @placed
    def get(self: Array) -> Any:
        if self._host is not None:
            return through_numpy(operator.attrgetter(name), (self,), {})
        if isinstance(self, Scalar):
            return result(apply(name, self.dtype.type(0).real.dtype, self._cell.node), layout_of(self))
        if self.dtype.kind == "c":
            return view_of(self, layout_of(self), Part(self._cell, name))
        if name == "real":
            return self
        zeros = call_function(np.zeros_like, (self,), {})
        return zeros if zeros._host is not None else view_of(zeros, layout_of(zeros), ReadOnly(zeros._cell))

    return property(get, lambda self, value: assign(get(self), value))


@extends(ndarray)
class _Array(ndarray):
    real, imag = _part("real"), _part("imag")
    __getitem__, __setitem__ = indexing.get_item, indexing.set_item

    def __len__(self) -> int:
        if shape := self.shape:
            return shape[0]
        raise TypeError("len() of unsized object")

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        hosting.evaluate_all([self], whole=False)
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __reduce__(self) -> tuple[Any, ...]:
        return results.unpickle, (read(self),)

    def fill(self, value: Any) -> None:
        if np.ndim(value) or self._host is not None:
            through_numpy(np.ndarray.fill, (self, value), {})
        else:
            assign(self, value)

    @property
    def flat(self) -> Any:
        return hosting.pin(self).flat

    @property
    def flags(self) -> Any:
        return Flags(self)


@extends(Scalar)
class _Scalar(Scalar):
    real, imag = _part("real"), _part("imag")

    def __getitem__(self, key: Any) -> Any:
        return self if type(key) is tuple and not key else self.reshape(())[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return read(self).__reduce__()  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.dtype.type, name):
            raise AttributeError(f"'{self.dtype.type.__name__}' scalar has no attribute {name!r}")
        return getattr(read(self), name)


def _install() -> None:
    def as_function(function: Any) -> Any:
        return lambda self, *args, **kwargs: call_function(function, (self, *args), kwargs)

    def falling_back(method: Any) -> Any:
        return lambda self, *args, **kwargs: fall_back(method, (self, *args), kwargs)

    def reader(name: str) -> Any:
        return lambda self, *args, **kwargs: getattr(read(readable(self, name) if tapes else self), name)(
            *args, **kwargs
        )

    def scalar_reader(function: Any) -> Any:
        return lambda self, *args: function(read(self), *args)

    operators.install()
    for name in _AS_FUNCTIONS.split():
        setattr(Array, name, as_function(getattr(np, name)))
    for name in _THROUGH_NUMPY.split():
        setattr(ndarray, name, falling_back(getattr(np.ndarray, name)))
    for name in _READERS.split():
        setattr(Array, name, reader(name))
    for name, function in (_SCALAR_READERS | {"__index__": operator.index, "__complex__": complex}).items():
        setattr(Scalar, name, scalar_reader(function))
    setattr(Scalar, "__iter__", None)  # noqa: B010


_install()
