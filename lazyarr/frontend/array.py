"""The array types and their state. Operators and methods are added by `operators` and `methods`.

An array is in one of two forms:

- *direct*: `_host` is a NumPy array that it reads and writes at once. Small arrays, dtypes without
  kernels, and borrowed memory are direct.
- *lazy*: `_host` is None, and it is `_layout` over the node in `_cell`. No layout means all of the node, in C order.

A direct array with no `_cell` stays direct. A lazy one is direct for as long as its cell is `Open`.
"""

from __future__ import annotations

import functools
import math
import numbers
from types import GenericAlias
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine.settings import current
from lazyarr.frontend import borrowing
from lazyarr.frontend.cells import Cell, Open
from lazyarr.frontend.pending import note
from lazyarr.graph.layout import Layout, Shape, dense
from lazyarr.graph.node import VIEW, Node, scalar
from lazyarr.ops.elements import DType

new = object.__new__
_dense = functools.lru_cache(256)(dense)

# The populations of a lattice Boltzmann code, up to 27, are not rows: they come again at each step, and fuse.
MIN_ROWS = 32
# On this many times the default `eager_size`, an operation takes NumPy as long as it takes us to plan.
MAX_ROW_RATIO = 32

# Set by the script runner. Its programs do not know that they have lazyarr, so they get no lazy scalars.
unaware = False


class Array:
    """What arrays and lazy scalars have in common."""

    __slots__ = ("__weakref__", "_cell", "_deferred", "_host", "_layout", "_owner", "_shape")

    _host: Any
    _cell: Any
    _layout: Layout | None
    _shape: Shape
    _owner: Any  # The array that this is a view of. If that is no `Array`, the memory is borrowed.
    _deferred: Any  # of a `Selection`

    @property
    def shape(self) -> Shape:
        return self._shape if self._host is None else self._host.shape

    @property
    def dtype(self) -> DType:
        return self._cell.node.dtype if self._host is None else self._host.dtype  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        return len(self._shape) if self._host is None else self._host.ndim

    @property
    def size(self) -> int:
        return math.prod(self._shape) if self._host is None else self._host.size

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Any: ...
        def __bool__(self) -> bool: ...
        def __int__(self) -> int: ...
        def __float__(self) -> float: ...
        def __array__(self) -> NDArray[Any]: ...
        def __neg__(self) -> Any: ...
        def __add__(self, other: Any) -> Any: ...
        def __eq__(self, other: Any) -> Any: ...
        def __ne__(self, other: Any) -> Any: ...

        __pos__ = __abs__ = __invert__ = __neg__
        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __matmul__ = __rmatmul__ = __lshift__ = __rshift__ = __add__
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __lt__ = __le__ = __gt__ = __ge__ = __add__


class NumPySubclass(np.ndarray):  # type: ignore[type-arg, unused-ignore]
    """The base of a user's subclass of `ndarray`, which needs memory and so is NumPy's own kind of array."""

    def view(self, *args: Any, **kwargs: Any) -> Any:
        return super().view(*map(numpy_type, args), **{name: numpy_type(x) for name, x in kwargs.items()})


def numpy_type(kind: Any) -> Any:
    return np.ndarray if kind is ndarray else kind


class _ArrayType(type):
    """To `isinstance` and to a class statement, `ndarray` stands for NumPy's type as well."""

    def __new__(mcs, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
        if members.get("__module__", "").partition(".")[0] == "lazyarr":
            return super().__new__(mcs, name, bases, members)
        return type(name, tuple(NumPySubclass if base is ndarray else base for base in bases), members, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return issubclass(type(value), cls)

    def __subclasscheck__(cls, other: type) -> bool:
        return type.__subclasscheck__(cls, other) or (cls is ndarray and issubclass(other, np.ndarray))


class ndarray(Array, metaclass=_ArrayType):
    """NumPy's array, computed when it is needed. `get` returns it as a real `numpy.ndarray`."""

    __slots__ = ()
    __module__ = "lazyarr"
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated, arg-type, unused-ignore]


class Scalar(Array):
    """A lazy, immutable NumPy scalar, such as the result of a full reduction. `_host` is set once it is known."""

    __slots__ = ()
    # Between NumPy's arrays and its scalars, so that the latter leave their operators to ours.
    __array_priority__ = -1.0


class Recorded:
    """Marks the scalars that began as nodes. NumPy hands its ufuncs on them to us, which takes it a microsecond."""

    __slots__ = ()


class IntegerScalar(Scalar):
    __slots__ = ()


class RealScalar(Scalar):
    __slots__ = ()


class ComplexScalar(Scalar):
    __slots__ = ()


numbers.Integral.register(IntegerScalar)
numbers.Real.register(RealScalar)
numbers.Complex.register(ComplexScalar)
_BY_KIND = {"b": Scalar, "i": IntegerScalar, "u": IntegerScalar, "f": RealScalar, "c": ComplexScalar}
SCALAR_TYPES = {kind: type(base.__name__, (Recorded, base), {"__slots__": ()}) for kind, base in _BY_KIND.items()}
LAZY_TYPES = frozenset({ndarray, *SCALAR_TYPES.values()})  # what may have a cell, and is no `Selection`
# The usual numbers. A test of the type spares them the general path, which takes the others.
NUMBERS = frozenset({int, float, complex, bool, np.float64, np.float32, np.int64, np.complex128, np.bool_})
KNOWN_TYPES = {np.dtype(code).type: _BY_KIND[np.dtype(code).kind] for code in "?bhilqpBHILQPefdgFDG"}


def direct(host: NDArray[Any], owner: Any = None) -> ndarray:
    array = new(ndarray)
    array._host = host
    array._owner = owner
    array._cell = None
    return array


def known_scalar(value: Any) -> Any:
    """A NumPy scalar as a `Scalar`, so that the type of a result does not depend on the size of its input."""
    kind = KNOWN_TYPES.get(type(value))
    if kind is None or unaware:
        return value
    result = new(kind)
    result._host = value
    result._owner = result._cell = None
    return result


def lazy(node: Node, shape: Shape, layout: Layout | None = None, kind: type[Array] = ndarray) -> Any:
    """A new array on a cell of its own."""
    array = new(kind)
    array._host = array._owner = None
    array._cell = cell = new(Cell)  # as its `__init__` does, a call sooner
    cell.node, cell.device, cell.streak = node, current().device, 0
    array._layout = layout
    array._shape = shape
    if node.args:
        note(cell, True)
    return array


def laid_out(node: Node, layout: Layout) -> ndarray:
    return lazy(node, layout.shape, None if layout.covers(node.size) else layout)  # type: ignore[no-any-return]


def result(node: Node, layout: Layout) -> Any:
    """The result of a ufunc or a reduction, which is a scalar if it has no axes."""
    return laid_out(node, layout) if layout.shape else lazy(node, (), None, SCALAR_TYPES[node.dtype.kind])


def view_of(array: Array, layout: Layout, cell: Cell | None = None) -> ndarray:
    """A view of a lazy array. A view of a scalar is an array of its own, as in NumPy."""
    cell = cell or array._cell
    if type(array) is not ndarray and isinstance(array, Scalar):
        return laid_out(cell.node, layout)
    other = new(ndarray)
    other._host = None
    other._cell = cell
    other._layout = layout
    other._shape = layout.shape
    other._owner = array if array._owner is None else array._owner
    return other


def direct_view(array: Array, host: NDArray[Any]) -> ndarray:
    """A view of a direct array. If that is open, it must have the same dtype."""
    other = new(ndarray)
    other._host = host
    other._owner = array if array._owner is None else array._owner
    other._cell = cell = array._cell
    if cell is not None:
        cell.guests.append(ref(other))
        if len(cell.guests) > cell.streak:
            cell.sweep()
    return other


def is_borrowed(array: Array) -> bool:
    return array._owner is not None and not isinstance(array._owner, Array)


def is_pending(array: Array) -> bool:
    return array._host is None and array._cell.home().node.buffer is None


def is_row(size: int, whole: int) -> bool:
    """Whether a view is so thin a part of its array that a loop is probably walking over such parts."""
    return size * MIN_ROWS <= whole and size < MAX_ROW_RATIO * current().eager_size


def is_open_row(array: Array) -> bool:
    """Such a view stays direct in a large operation, which reads a snapshot and so has one plan for all rows."""
    cell = array._cell
    return type(cell) is Open and array._host is not None and is_row(array._host.size, cell.link.size)


def layout_of(array: Array) -> Layout:
    """That of an array that has never been lazy tells only its order. Another thread may open one at any time."""
    host = array._host
    if host is None or (array._cell is not None and hasattr(array, "_shape")):
        return array._layout or _dense(array._shape)
    return Layout(host.shape, host.strides)


def located(array: Array) -> tuple[Node, Layout]:
    """The node that has the elements of an array as they are now, and where it has them."""
    host = array._host
    if host is None:
        return array._cell.node, array._layout or _dense(array._shape)
    if host.dtype.hasobject:  # Its pointers must never be copied as bytes.
        raise TypeError("an array of objects has no kernels")
    if is_borrowed(array):
        return borrowing.borrow(host)
    if type(array._cell) is Open and host.size >= max(current().eager_size, 1) and not is_open_row(array):
        return array._cell.node, layout_of(array)
    if host.size == 1 and host.dtype.isnative:
        return scalar(host), Layout(host.shape, (0,) * host.ndim)
    node = borrowing.recent_snapshot(host)
    return (node, _dense(host.shape)) if node else borrowing.snapshot(host)


def arranged(node: Node, layout: Layout, shape: Shape, order: list[int]) -> Node:
    """An argument for a node of `shape` that has its axes in `order`."""
    return through(node, walk_over(node.size, layout, shape, order))


def walk_over(size: int, layout: Layout, shape: Shape, order: list[int]) -> Layout | None:
    """How such an argument visits a node of `size` values. None if it is the node itself."""
    walk = Layout((), (), layout.offset) if layout.size == 1 else layout.broadcast_to(shape).transposed(order)
    return None if size == 1 or walk.covers(size) else walk


def through(node: Node, walk: Layout | None) -> Node:
    return node if walk is None else Node(VIEW, walk, (node,), walk.shape, math.prod(walk.shape), node.dtype)
