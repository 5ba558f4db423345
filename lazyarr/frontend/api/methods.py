"""The methods and attributes of arrays and scalars. A real ndarray or NumPy scalar keeps most of NumPy's own."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lazyarr.core.array import View, borrowed, hosted, known_scalar, part_of, result, view_of
from lazyarr.core.writing import assign
from lazyarr.frontend import policy
from lazyarr.frontend.api import results
from lazyarr.frontend.api.dispatch import FUNCTIONS, OPTIONS, Function, call_function, falling_back, function_like
from lazyarr.frontend.api.flags import Flags
from lazyarr.frontend.api.flat import FlatIterator
from lazyarr.frontend.api.ufuncs import call
from lazyarr.frontend.array import KNOWN_SCALARS, Array, Host, Lazy, LazyScalar, Scalar, ndarray, numpy_type, phantom
from lazyarr.frontend.deferring import defer_methods, deferred
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.fallback import fall_back, through_numpy
from lazyarr.frontend.exchange.memory import read
from lazyarr.frontend.recording.operands import apply, scalar_if_0d
from lazyarr.frontend.recording.placement import device_of, placed
from lazyarr.frontend.recording.tracking import is_tracked, readable
from lazyarr.ops.elements import COMPUTED

Class = TypeVar("Class", bound=type)

abridged = deferred("frontend.exchange.printing", "abridged")

# Methods that are the function of the same name, with the array first.
_COMPUTING = "all any argmax argmin clip cumprod cumsum dot max mean min nonzero prod repeat std sum trace var"
_COMPUTING += " round searchsorted"
_INHERITED = "argpartition argsort diagonal ravel squeeze swapaxes take"  # A real ndarray keeps NumPy's.
# For a subclass, NumPy would return a view of the result of these.
_UNWRAPPED = {name: {"unwraps": 1} for name in ("clip", "cumprod", "cumsum", "round", "trace")}
_WRITING = "byteswap partition put setfield sort"
# Methods and special methods that only look at the values, and return no array.
_READERS = "item tolist tobytes tofile dump dumps __bool__ __int__ __float__ __complex__"
_READERS += " tostring" * hasattr(np.ndarray, "tostring")  # before NumPy 2.3
_SCALAR_READERS: dict[str, Any] = {
    "__hash__": hash,
    "__round__": round,
    "__index__": operator.index,
    "__complex__": complex,
}
_SCALAR_READERS |= {"__trunc__": math.trunc, "__floor__": math.floor, "__ceil__": math.ceil}


def extends(*targets: type) -> Callable[[Class], Class]:
    """Move the members of a class to `targets`. They need modules that themselves need the array types."""

    def extend(members: Class) -> Class:
        for name, member in vars(members).items():
            for target in targets if callable(member) or isinstance(member, property) else ():
                setattr(target, name, member)
        return members

    return extend


@extends(Array)
class _Common:
    def eval(self: Any) -> Any:
        """Compute the array now and keep it on its device. Returns the array."""
        results.eval(self)
        return self

    def get(self: Any) -> Any:
        """The values, as a NumPy array that the caller owns or as a NumPy scalar."""
        return results.get(self)


def _strides(array: Lazy) -> tuple[int, ...]:
    return tuple(x * array._storage.node.dtype.itemsize for x in array._layout.strides)


@extends(Lazy)
class _Lazy:
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    strides = property(_strides)
    base = property(lambda self: self._owner)
    device = property(device_of)
    mT = property(lambda self: call_function(np.matrix_transpose, (self,), {}))

    def astype(
        self: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        return call_function(np.ndarray.astype, (self, dtype, order, casting, subok, copy), {})

    def copy(self: Any, order: Any = "C") -> Any:
        return self if isinstance(self, Scalar) else call_function(np.copy, (self, order or "C"), {})

    def __copy__(self: Any) -> Any:
        return self.copy("K")

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return self.copy("K")

    def flatten(self: Any, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def conjugate(self: Any, out: Any = None, /) -> Any:
        if out is not None:
            return fall_back(np.ndarray.conjugate, (self[...], out), {})
        return call(np.conjugate, (self,)) if self.dtype.kind == "c" else self

    conj = conjugate


def _part(name: str) -> property:
    @placed
    def get(self: Lazy) -> Any:
        if self._value is not None:
            return known_scalar(getattr(self._value, name))
        if isinstance(self, Scalar):
            return result(apply(name, self.dtype.type(0).real.dtype, self._storage.node), self._layout)
        if self.dtype.kind == "c" and self.dtype not in COMPUTED:  # It has been given another dtype in place.
            return through_numpy(operator.attrgetter(name), (self,), {})
        if self.dtype.kind == "c":
            return part_of(self, name == "imag")
        if name == "real":
            return self
        zeros = call_function(np.zeros_like, (self,), {"order": "A"})
        zeros.flags.writeable = False
        return zeros

    def put(self: Lazy, value: Any) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        assign(get(self), value)

    return property(get, put)


def _become(array: Lazy, other: Array) -> None:
    """The array cannot change its class, so it borrows the memory of one that is not lazy."""
    if (lazy := other if isinstance(other, Lazy) else borrowed(other, pinned=True)) is None:
        raise ValueError(f"cannot give this array elements of {other.dtype} with strides {other.strides} in place")
    array._become(lazy)


def _set_shape(array: Lazy, shape: Any) -> None:
    shape = phantom(array.shape).reshape(shape).shape
    try:
        _become(array, array.reshape(shape, copy=False))
    except ValueError:
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()` instead.") from None


def _with_strides(host: Any, strides: Any) -> Any:
    view = host.view()
    view.strides = strides
    return view


@extends(ndarray)
class _Array:
    strides = property(_strides, lambda self, new: _become(self, through_numpy(_with_strides, (self, new), {})))
    shape = property(vars(View)["shape"].__get__, _set_shape)
    dtype = property(vars(View)["dtype"].__get__, lambda self, dtype: _become(self, self.view(dtype)))
    flat = property(FlatIterator, lambda self, value: FlatIterator(self).__setitem__(..., value))
    flags = property(Flags)

    def __new__(cls: Any, *args: Any, **kwargs: Any) -> Any:
        if cls is not ndarray:  # A user's subclass names its base.
            return np.ndarray.__new__(cls, *args, **kwargs)
        host = np.ndarray(*args, **kwargs)
        return memory.take_over(host) if host.base is None else hosted(host)

    def __contains__(self: Any, value: Any) -> bool:
        return bool(np.any(self == value))

    def __index__(self: Any) -> int:
        if self.ndim:  # NumPy asks every array in a key, and must not have it computed for nothing.
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(read(self))

    def fill(self: Any, value: Any) -> None:
        through_numpy(np.ndarray.fill, (self, value), {}) if np.ndim(value) else assign(self, value)

    def view(self: Any, *args: Any, **kwargs: Any) -> Any:
        kinds = {x for x in (*args, *kwargs.values()) if isinstance(x, type) and issubclass(x, np.ndarray)}
        args, kwargs = tuple(map(numpy_type, args)), {name: numpy_type(x) for name, x in kwargs.items()}
        if kinds - {Host}:
            return memory.pin(self, for_good=False).view(*args, **kwargs)
        if np.empty(0, self.dtype).view(*args, **kwargs).dtype == self.dtype:
            return self[...]
        return fall_back(np.ndarray.view, (self, *args), kwargs)

    def resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
        resized = read(self).copy("K")
        resized.resize(*shape, refcheck=False)
        if resized.size == self.size:
            _become(self, self.reshape(resized.shape, order="A"))
        elif self._owner is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        else:
            _become(self, memory.take_over(resized))

    def setflags(self: Any, write: Any = None, align: Any = None, uic: Any = None) -> None:
        np.empty(1).setflags(align=align, uic=uic)  # for NumPy's errors
        if write is not None:
            self.flags.writeable = write


@extends(Host, *KNOWN_SCALARS.values())
class _Real:
    def __repr__(self: Any) -> str:
        return repr(read(self))


def _view_of_host(array: Any, *args: Any, **kwargs: Any) -> Any:
    """In a program that has `import lazyarr as np`, `np.ndarray` is our class."""
    kwargs = {name: Host if x is ndarray else x for name, x in kwargs.items()}
    return np.ndarray.view(array, *[Host if x is ndarray else x for x in args], **kwargs)


@extends(LazyScalar)
class _Scalar:
    @placed
    def __getitem__(self: Any, key: Any) -> Any:
        return self if type(key) is tuple and not key else view_of(self, self._layout)[key]

    @placed
    def astype(self: Any, *args: Any, **kwargs: Any) -> Any:
        """By way of an array: the call may end in NumPy's method of arrays, which takes no scalar."""
        if self._value is not None:
            return known_scalar(self._value.astype(*args, **kwargs))
        return scalar_if_0d(self[...].astype(*args, **kwargs))


def _of_numpy_scalar(name: str) -> property:
    """A `__getattr__` would do, but Python then takes twice as long for every attribute."""

    def get(self: Scalar) -> Any:
        if not hasattr(self.dtype.type, name):
            raise AttributeError(f"'{self.dtype.type.__name__}' scalar has no attribute {name!r}")
        return getattr(read(self), name)

    return property(get)


def _as_function(name: str) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        if name in ("all", "any") and (len(args) > 2 or "dtype" in kwargs):  # The functions take no dtype.
            return known_scalar(fall_back(getattr(np.ndarray, name), (args[0][...], *args[1:]), kwargs))
        return call_function(getattr(np, name), args, kwargs)

    return method


def _reshape(array: Array, *shape: Any, **options: Any) -> Any:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    return call_function(np.reshape, (array, shape[0] if len(shape) == 1 else shape), options)


def _transpose(array: Array, *axes: Any) -> Any:
    return call_function(np.transpose, (array, axes[0] if len(axes) == 1 else axes or None), {})


def _clip(array: Array, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    return call_function(np.clip, (array, min, max), options if out is None else options | {"out": out})


def _reader(function: Callable[..., Any], name: str) -> Any:
    return lambda self, *args, **kwargs: function(
        read(readable(self, name) if is_tracked(self) else self), *args, **kwargs
    )


def _printer(name: str) -> Any:
    whole, show = _reader(_by_name(name), name), repr if name == "__repr__" else str
    return lambda self, *spec: (
        abridged(self, show) if policy.prints_corners(self) and not any(spec) else whole(self, *spec)
    )


def _by_name(name: str) -> Callable[..., Any]:
    return lambda value, *args, **kwargs: getattr(value, name)(*args, **kwargs)


_GENERAL = {name: _as_function(name) for name in f"{_COMPUTING} {_INHERITED}".split()}
_GENERAL.update(clip=_clip, reshape=_reshape, transpose=_transpose)


def _quick(name: str) -> Function:
    """The core calls it as it does the function of its name."""
    options = (OPTIONS[getattr(np, name)] or {}) | _UNWRAPPED.get(name, {})
    return function_like(getattr(np.ndarray, name), _GENERAL[name], **options)


def _own_or_numpys(name: str) -> Function:
    method = getattr(np.ndarray, name)
    return FUNCTIONS[method] or falling_back(method)


def _writer_of_host(name: str) -> Function:
    """Pending arrays may be reading the memory."""
    return function_like(getattr(np.ndarray, name), falling_back(getattr(np.ndarray, name)), unlimited=1)


def install() -> None:
    """Call once the protocols are in place: a lazy scalar takes what it still lacks from NumPy's."""
    defer_methods(_COMPUTING.split(), _quick, ndarray, Host)
    defer_methods(f"{_INHERITED} reshape transpose".split(), _quick, ndarray)
    defer_methods(f"{_WRITING} choose compress getfield".split(), _own_or_numpys, ndarray)
    defer_methods(f"{_WRITING} fill".split(), _writer_of_host, Host)
    for name, method in _GENERAL.items():
        setattr(LazyScalar, name, method)
    setattr(Host, "view", function_like(np.ndarray.view, _view_of_host, unlimited=1))  # noqa: B010
    for name in _READERS.split():
        setattr(Lazy, name, _reader(_by_name(name), name))
    for name in ("__repr__", "__str__", "__format__"):
        setattr(Lazy, name, _printer(name))
    for name, function in _SCALAR_READERS.items():
        setattr(LazyScalar, name, _reader(function, function.__name__))
    members: dict[str, Any] = {"real": _part("real"), "imag": _part("imag")}
    members["T"] = property(lambda self: self.transpose())
    for name, member in members.items():
        setattr(Lazy, name, member)
    for name in {*dir(np.float64), *dir(np.int64)}.difference(dir(LazyScalar)):
        if not name.startswith("_"):
            setattr(LazyScalar, name, _of_numpy_scalar(name))
    setattr(LazyScalar, "__iter__", None)  # noqa: B010
    names = (*_GENERAL, "astype", "conj", "conjugate", "copy", "flatten")
    members = {name: _of_known_scalar(name) if hasattr(np.generic, name) else _GENERAL[name] for name in names}
    members |= {name: _part_of_known_scalar(name) for name in ("real", "imag")}
    for known in KNOWN_SCALARS.values():
        for name, member in members.items():
            setattr(known, name, member)
    setattr(KNOWN_SCALARS[np.dtype(bool).num], "__format__", _reader(format, "format"))  # noqa: B010


def _of_known_scalar(name: str) -> Any:
    return lambda self, *args, **kwargs: known_scalar(through_numpy(_by_name(name), (self, *args), kwargs))


def _part_of_known_scalar(name: str) -> property:
    return property(lambda self: known_scalar(getattr(read(self), name)))
