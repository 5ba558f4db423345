"""Records elementwise operations: operands, casts, broadcasting and the order of the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar  # type: ignore[import-not-found, attr-defined, unused-ignore]

from lazyarr.engine.profiling import user_line
from lazyarr.frontend import borrowing
from lazyarr.frontend.array import (
    Array,
    arranged,
    direct,
    is_borrowed,
    known_scalar,
    laid_out,
    layout_of,
    located,
    ndarray,
    result,
)
from lazyarr.frontend.cells import Pinned
from lazyarr.frontend.hosting import read
from lazyarr.frontend.order import common_order, packed
from lazyarr.graph.layout import Layout, Shape
from lazyarr.graph.node import MAP, REQUIRE, Fault, Node, scalar, view
from lazyarr.ops.elements import COMPUTED, DType

# Python's numbers take the dtype of the other operand.
WEAK = frozenset({int, float, complex})
BOOL, INT64, FLOAT64 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.float64)

_COMPLEX, _broadcast = frozenset({complex, np.complex64, np.complex128}), np.broadcast
_MAX_SCALARS = 4096
_scalars: dict[tuple[Any, ...], Node] = {}
_quiet_state: object = None


def errors_raise() -> bool:
    """Whether `errstate` wants more than a warning, which only NumPy can give. `geterr` alone takes 1.5 us."""
    global _quiet_state
    state = _extobj_contextvar.get()
    if state is _quiet_state:
        return False
    if {"ignore", "warn"}.issuperset(np.geterr().values()):
        _quiet_state = state
        return False
    return True


def constant(number: Any, dtype: DType) -> Node:
    """Equal numbers give the same node, so that equal expressions are found."""
    key = (number if number and type(number) not in _COMPLEX else repr(number), type(number), dtype)
    node = _scalars.get(key)
    if node is None:
        if len(_scalars) > _MAX_SCALARS:
            _scalars.clear()
        node = _scalars[key] = scalar(np.array(number, dtype))
    return node


def operand(value: Any) -> Any:
    """An `Array`, or a Python number as it is. NumPy's data is not copied yet."""
    return value if type(value) in WEAK else as_array(value)


def as_array(value: Any) -> Array:
    """To be read before the caller returns, as it may share memory with `value`."""
    if isinstance(value, Array):
        return value
    # A file that cannot be written needs no snapshot, and may be too large for one.
    return direct(np.asarray(value), value if type(value) is np.memmap and not value.flags.writeable else None)


def has_kernels(dtype: DType) -> bool:
    return dtype in COMPUTED or (not dtype.isnative and dtype.newbyteorder() in COMPUTED)


def common_shape(shapes: Sequence[Shape]) -> Shape | None:
    """None if they do not broadcast."""
    common: Shape = ()
    for shape in shapes:
        if shape and shape != common:
            if not common:
                common = shape
                continue
            long, short = (shape, common) if len(shape) > len(common) else (common, shape)
            pairs = list(zip(long, (1,) * (len(long) - len(short)) + short))
            if any(a != b and a != 1 and b != 1 for a, b in pairs):
                return None
            common = tuple([b if a == 1 else a for a, b in pairs])
    return common


def broadcast_size(*values: Any) -> int:
    """That of NumPy's arrays and numbers broadcast together. 0 if they do not fit, which is for NumPy to report."""
    try:
        return _broadcast(*values).size
    except ValueError:
        return 0


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else Node(MAP, "cast", (node,), node.shape, node.size, dtype)


def apply(name: str, dtype: DType, *args: Node) -> Node:
    """A map over nodes that are arranged alike already."""
    like = max(args, key=lambda node: node.size)
    return Node(MAP, name, args, like.shape, like.size, dtype)


def require(condition: Node, value: Node, error: type[Exception], message: str) -> Node:
    """The integer `value`, with an error for the user's present line if it is computed where `condition` fails."""
    node = Node(REQUIRE, None, (condition, value), value.shape, value.size, value.dtype)
    node.fault = Fault(error, message, user_line())
    return node


def align(
    operands: Sequence[Any], dtypes: Sequence[DType], shape: Shape, order: list[int] | None = None
) -> tuple[list[Node], list[int]]:
    """The arguments of a map with a result of `shape`, and the order of its axes."""
    if order is None:
        layouts = [layout_of(x).broadcast_to(shape) for x in operands if type(x) not in WEAK] if len(shape) > 1 else []
        order = common_order(len(shape), layouts)
    nodes = [
        constant(x, dtype) if type(x) in WEAK else cast(arranged(*located(x), shape, order), dtype)
        for x, dtype in zip(operands, dtypes)
    ]
    return nodes, order


def spread(node: Node, shape: Shape) -> Node:
    """`node`, repeated if it is a single value."""
    return node if node.size > 1 else view(node, Layout(shape, (0,) * len(shape)))


def mapped(
    build: Callable[..., Node], operands: Sequence[Any], dtypes: Sequence[DType], order: list[int] | None = None
) -> Array:
    """The array, never a scalar, whose node `build` makes of the broadcast operands."""
    shape = common_shape([x.shape for x in operands if type(x) not in WEAK])
    assert shape is not None
    nodes, order = align(operands, dtypes, shape, order)
    inside = tuple([shape[axis] for axis in order])
    return laid_out(spread(build(*nodes), inside), packed(shape, order))


def elementwise(name: str, dtype: DType, operands: Sequence[Any], dtypes: Sequence[DType]) -> Array:
    return mapped(lambda *nodes: apply(name, dtype, *nodes), operands, dtypes)


def scalar_if_0d(value: Any) -> Any:
    """As a ufunc would return it."""
    if type(value) is not ndarray or value.ndim:
        return value
    if value._host is not None:
        return known_scalar(value._host[()])
    return result(spread(arranged(*located(value), (), []), ()), Layout((), ()))


def detached(array: Array) -> Array:
    """The array, or a snapshot if its memory is shared: a copy must not follow the memory that it was made from."""
    if is_borrowed(array) or (array._host is None and type(array._cell.home()) is Pinned):
        return laid_out(*borrowing.snapshot(read(array)))
    return array


def converted(array: Array, dtype: DType, order: list[int] | None = None) -> Array:
    """A copy, which takes no memory until one of the two is written."""
    return mapped(lambda node: node, [detached(array) if dtype == array.dtype else array], [dtype], order)
