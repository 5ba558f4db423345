"""The base of sparse and packed arrays: NumPy's interface over the few operations that a storage supplies."""

from __future__ import annotations

import abc
import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

import lazyarr
from lazyarr.compact import elements, functions
from lazyarr.compact.windows import Indices, Window, is_basic, is_mask, key_items, picked, spelled_out
from lazyarr.core.context import lock
from lazyarr.engine.settings import check_device, current, fixed_to, working_on
from lazyarr.frontend.array import Array, Compact, phantom
from lazyarr.graph.layout import Shape
from lazyarr.ops.elements import DType

la: Any = lazyarr

# NumPy's methods that are its functions of the same name.
_METHODS = (
    "all any argmax argmin argsort cumprod cumsum diagonal dot max mean min nonzero prod put ravel "
    "repeat round searchsorted squeeze std sum swapaxes take trace var"
)


class Holder:
    """What an array shares with its views.

    Once anything has read the content it never changes: a write replaces it, under the lock, by a copy that costs
    nothing if the old one then dies. Users' kernels write into such a copy, through `lent`, until it is next read.
    """

    def __init__(self, content: Any) -> None:
        self.content, self.device = content, current().device
        self.lent: Any = None
        self.is_writable = True


class CompactArray(Compact, NDArrayOperatorsMixin):
    dtype: DType
    _shape: Shape
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, content: Any, dtype: DType) -> None:
        self._holder, self._window, self.dtype = Holder(content), Window.over(content.shape), dtype
        self._shape, self._is_whole = content.shape, True

    # What a storage supplies. Those that return arrays may return NotImplemented, and the work is then done dense.

    @abc.abstractmethod
    def _values(self) -> Any:
        """The dense array, pending."""

    @abc.abstractmethod
    def _at(self, points: Sequence[Indices]) -> Any:
        """Elements of the stored array."""

    @abc.abstractmethod
    def _put(self, points: Sequence[Indices], values: Any) -> None:
        """The last of several writes to an element stays."""

    @abc.abstractmethod
    def _write(self, value: Any) -> None:
        """Assign a compact array of this shape, or a dense one that broadcasts to it."""

    @abc.abstractmethod
    def _map(self, function: Callable[..., Any], operands: Sequence[Any], dtype: DType) -> Any:
        """A function of one element of each operand. Those that are no arrays are numbers."""

    @abc.abstractmethod
    def _reduce(self, ufunc: np.ufunc, axes: tuple[int, ...], dtype: DType) -> Any:
        """A dense array without the `axes`."""

    @abc.abstractmethod
    def _rolled(self, shift: int, axis: int) -> Self: ...

    @abc.abstractmethod
    def _nonzero(self) -> Any: ...

    @abc.abstractmethod
    def _filled(self, value: Any, dtype: DType) -> Any:
        """An array like this one that has one value."""

    @abc.abstractmethod
    def copy(self, order: Any = "K") -> Self: ...

    @abc.abstractmethod
    def _lend(self, indices: Any) -> tuple[Any, Any]:
        """A copy of the content, and the record through which a user's kernel reads it and writes it in place."""

    def _running_dense(self, name: str) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def _picks_dense(self, items: Sequence[Any]) -> bool:
        """Whether a key is best applied to the dense array. A lone boolean adds an axis, which only NumPy does."""
        return any(is_mask(x) and not x.ndim for x in items)

    # Attributes and conversions

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        """The size of an element as it is read, not as it is stored."""
        return self.dtype.itemsize

    @property
    def device(self) -> str:
        return self._holder.device

    @property
    def _content(self) -> Any:
        with lock:
            self._holder.lent = None
            return self._holder.content

    def todense(self) -> Any:
        """An ordinary array with the same values. It is pending, so it takes memory only if it is stored."""
        with working_on(self.device):
            return self._values()

    def _dense(self, purpose: str) -> Any:
        with self._running_dense(purpose):
            return self.todense()

    def get(self) -> Any:
        """The values as a dense `numpy.ndarray`."""
        return self.__array__()

    def eval(self) -> Self:
        la.eval(self)
        return self

    def to_device(self, device: str, /) -> Self:
        if check_device(device) == self.device:
            return self
        moved, state = object.__new__(type(self)), self.__getstate__()
        with fixed_to(device):
            moved.__setstate__(state)
        return moved

    def __setstate__(self, state: Any) -> None:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError(f"a {type(self).__name__} has no dense memory to share")
        return np.asarray(la.get(self._dense("asarray")), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __bool__(self) -> bool:
        return bool(self.todense() if self.size == 1 else phantom(self.shape))

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def item(self, *index: Any) -> Any:
        phantom(self.shape).item(*index)
        key = (index[0] if index and isinstance(index[0], tuple) else index) or (0,)
        return self[key if len(key) > 1 else np.unravel_index(key[0] % self.size, self.shape)].item()

    def tolist(self) -> Any:
        return self.get().tolist()

    # Views and indexing

    def _through(self, window: Window) -> Self:
        view = object.__new__(type(self))
        is_whole = window == Window.over(self._content.shape)
        vars(view).update(vars(self), _window=window, _shape=window.shape, _is_whole=is_whole)
        return view

    def transpose(self, *axes: Any) -> Self:
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int | np.integer) else axes or None
        phantom(self.shape).transpose(order)
        own = self._window.axes
        return self._through(self._window._replace(axes=own[::-1] if order is None else tuple(own[k] for k in order)))

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return self.transpose(phantom(tuple(range(self.ndim))).mT.shape)

    def __getitem__(self, key: Any) -> Any:
        items = key_items(key)
        with working_on(self.device):
            if is_basic(items):
                shape = phantom(self.shape)[tuple(items)].shape
                if 0 in shape:
                    return la.empty(shape, self.dtype)
                window = self._window.narrowed(spelled_out(items, self.ndim))
                return self._through(window) if shape else self._at(window.points())[0]
            if self._picks_dense(items):
                return self._dense("getitem")[tuple(items)]
            points = picked(items, self.shape)
            if not points[0].size:
                return la.empty(points[0].shape, self.dtype)
            return self._at(self._window.stored_points([x.ravel() for x in points])).reshape(points[0].shape)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._holder.is_writable:
            raise ValueError("assignment destination is read-only")
        items = key_items(key)
        with working_on(self.device), lock:
            value = self._assignable(value)
            if is_basic(items):
                shape = phantom(self.shape)[tuple(items)].shape
                value = _fitted(value, shape)
                if 0 not in shape:
                    self._through(self._window.narrowed(spelled_out(items, self.ndim)))._assign(value)
            elif len(items) == 1 and is_mask(items[0]) and items[0].shape == self.shape and not value.ndim:
                self._assign(functions.call(np.where, (items[0], value, self), {}))
            elif self._picks_dense(items):
                dense = self._dense("setitem")
                dense[tuple(items)] = value
                self._assign(dense)
            else:
                points = picked(items, self.shape)
                values = _spread(_fitted(value, points[0].shape), points[0].shape)
                if points[0].size:
                    self._put(self._window.stored_points([x.ravel() for x in points]), values.ravel())

    def _assignable(self, value: Any) -> Any:
        if isinstance(value, Compact | Array | np.ndarray):
            value = value if isinstance(value, Compact) or value.ndim else np.asarray(value)
            return value if value.dtype == self.dtype else value.astype(self.dtype)
        converted = np.empty(np.shape(value), self.dtype)
        converted[...] = value
        return converted

    def _assign(self, value: Any) -> None:
        if isinstance(value, Compact) and (type(value) is not type(self) or value.shape != self.shape):
            value = value._dense("setitem")
        elif isinstance(value, CompactArray) and value._holder is self._holder and value._window == self._window:
            return  # as at the end of `x[1:] += y`
        if self._window.axes and not self._writes_points():
            self._write(value)
        else:
            self._put(self._window.points(), self._window.upright(_spread(value, self.shape)).ravel())

    @abc.abstractmethod
    def _writes_points(self) -> bool:
        """Whether this view has so few elements that they are best written one by one."""

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: Any = -1, *args: Any, **options: Any) -> None:
        self[...] = self._call(np.sort, (self, operator.index(axis), *args), options)

    # NumPy's functions

    def _call(self, function: Any, args: Sequence[Any], kwargs: Any) -> Any:
        with working_on(self.device):
            return functions.call(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return self._call(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Sequence[Any], kwargs: Any) -> Any:
        return self._call(function, args, kwargs)

    def __kernel_argument__(self) -> Any:
        if not self._is_whole:
            raise TypeError(f"a kernel takes a whole {type(self).__name__}: pass that, or a copy of this view")
        with working_on(self.device), lock:
            if (holder := self._holder).lent is None:
                holder.content, holder.lent = self._lend(elements.lone if self.ndim == 1 else elements.several)
            return holder.lent

    def __pow__(self, other: Any) -> Any:
        return np.square(self) if type(other) is int and other == 2 else np.power(self, other)

    def astype(
        self, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        dtype = np.empty(0, self.dtype).astype(dtype, order, casting).dtype
        if dtype == self.dtype and not copy:
            return self
        return self._call(functions.Cast(dtype), (self,), {})

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return self._call(np.clip, (self, min, max, out), options)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        return self._call(np.compress, (condition, self, axis, out), {})

    def conjugate(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self._call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def flatten(self, order: Any = "C") -> Any:
        return self._dense("flatten").flatten(order)

    @property
    def real(self) -> Any:
        return np.real(self)

    @property
    def imag(self) -> Any:
        return np.imag(self)


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._call(function, (self, *args), kwargs)


for _name in _METHODS.split():
    setattr(CompactArray, _name, _method(getattr(np, _name)))


def _fitted(value: Any, shape: Shape) -> Any:
    """Without the leading axes of one element that an assignment ignores."""
    given = value.shape
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = value[0]
    if value.ndim > len(shape) or any(n not in (1, m) for n, m in zip(value.shape[::-1], shape[::-1])):
        raise ValueError(f"could not broadcast input array from shape {given} into shape {shape}")
    return value


def _spread(value: Any, shape: Shape) -> Any:
    return np.broadcast_to(value._dense("setitem") if isinstance(value, Compact) else value, shape)
