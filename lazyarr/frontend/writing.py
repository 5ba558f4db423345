"""Assignment to all of an array or a view."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from lazyarr.engine.evaluation import lock
from lazyarr.engine.settings import current
from lazyarr.frontend import hosting, passing
from lazyarr.frontend.array import (
    Array,
    Scalar,
    direct,
    is_borrowed,
    is_open_row,
    is_pending,
    is_row,
    layout_of,
    located,
    ndarray,
    through,
    walk_over,
)
from lazyarr.frontend.cells import Cell, Pinned, close
from lazyarr.frontend.delivery import compute_into
from lazyarr.frontend.order import memory_order
from lazyarr.frontend.pending import note
from lazyarr.frontend.placement import placed
from lazyarr.frontend.recording import cast, common_shape, detached, has_kernels
from lazyarr.graph.layout import Layout, Shape
from lazyarr.graph.node import Node, update
from lazyarr.ops.elements import DType


def phantom(shape: Shape, dtype: DType = np.dtype(np.bool_)) -> Any:  # noqa: B008
    """A NumPy array that takes no memory, on which NumPy raises its own errors about shapes, axes and indices."""
    return np.ndarray(shape, dtype, bytearray(dtype.itemsize or 1), 0, (0,) * len(shape))


def writes_at_once(target: Array) -> bool:
    """Whether writes to it cannot be recorded."""
    return target._host is not None or type(target._cell.home()) is Pinned or _overlaps_itself(layout_of(target))


@functools.lru_cache(1024)
def _overlaps_itself(layout: Layout) -> bool:
    reach = 0
    for stride, n in sorted((abs(stride), n) for n, stride in zip(layout.shape, layout.strides) if n > 1):
        if stride <= reach:
            return True
        reach += stride * (n - 1)
    return False


def check_writeable(target: Array) -> None:
    if not (target._cell.writeable if target._host is None else target._host.flags.writeable):
        raise ValueError("assignment destination is read-only")


def assignable(value: Any, dtype: DType) -> Array:
    """`value` as an array with kernels, converted as assignment converts it."""
    # NumPy refuses a scalar that an integer cannot hold.
    may_not_fit = isinstance(value, Scalar) and dtype.kind in "iu" and not np.can_cast(value.dtype, dtype)
    if isinstance(value, Array) and has_kernels(value.dtype) and not may_not_fit:
        if value.dtype.kind == "c" and dtype.kind not in "cb":
            np.empty(0, value.dtype).astype(dtype)  # for NumPy's warning
        return detached(value)
    if isinstance(value, np.ndarray) and value.dtype == dtype:
        return direct(np.asarray(value))
    if np.ndim(value) == 0:
        cell = np.empty((), dtype)
        cell[()] = hosting.read(value) if isinstance(value, Array) else value
        return direct(cell)
    return direct(np.asarray(value, dtype))


def fitted(value: Array, shape: Shape) -> tuple[Node, Layout]:
    """Where the value for each element of `shape` is."""
    node, layout = located(value)
    return node, _fitted(layout, shape)


def _fitted(layout: Layout, shape: Shape) -> Layout:
    """Assignment drops leading axes of one element."""
    own, strides, offset = layout
    extra = max(len(own) - len(shape), 0)
    if any(n != 1 for n in own[:extra]) or common_shape([own[extra:], shape]) != shape:
        shapes = [str(x).replace(" ", "") for x in (own, shape)]
        raise ValueError(f"could not broadcast input array from shape {shapes[0]} into shape {shapes[1]}")
    return Layout(own[extra:], strides[extra:], offset).broadcast_to(shape)


def _is_plain_write(target: Array, value: Array) -> bool:
    """The usual case, of a pending value for much of a lazy array, which needs no more thought."""
    if not (target._host is value._host is None and type(target._cell) is type(value._cell) is Cell):
        return False
    cell, node = target._cell, value._cell.node
    size = math.prod(target._shape)
    if value._cell is cell or node.buffer is not None or node.dtype != cell.node.dtype or size < current().eager_size:
        return False
    if is_row(size, cell.node.size) or (target._layout and _overlaps_itself(target._layout)):
        return False
    cell.streak = 0
    return True


@placed
def assign(target: Array, value: Any, spent: bool = False) -> None:
    """`target[...] = value`. Nobody will use a `spent` value again."""
    if type(value) is type(target) is ndarray and _is_plain_write(target, value):
        record_assignment(target, value)
        return
    check_writeable(target)
    lazy_value = isinstance(value, Array) and value._host is None
    if lazy_value and target._host is None and value._cell is target._cell and layout_of(value) == layout_of(target):
        return  # The second half of `a[i] += b`.
    size = target.size
    small = size < current().eager_size or is_open_row(target)
    if not (small or (lazy_value and is_pending(value))):
        small = passing.drifts(target.shape) or passing.follows_row(target.shape)
    if not small:
        close(target)
    if writes_at_once(target):
        _assign_now(target, value, spent)
        return
    if small:
        involved = [target, value] if lazy_value else [target]
        streak = hosting.small_streak(involved, target)
        if target._host is not None or (not streak and hosting.owns_storage(target)):
            _assign_now(target, value)
            return
    elif not is_row(size, (home := target._cell.home()).node.size):
        home.streak = 0
    record_assignment(target, assignable(value, target.dtype))


def _assign_now(target: Array, value: Any, spent: bool = False) -> None:
    if isinstance(value, Array):
        borrowed = is_borrowed(target) or (target._host is None and type(target._cell) is Pinned)
        if borrowed and compute_into(hosting.read(target), value, spent):
            return
        shared = value._host is None and target._host is None and value._cell.home() is target._cell.home()
        # A view of the target's own memory would make that look shared, and have it copied whole.
        value = hosting.read(value).copy() if shared else hosting.read(value)
    hosting.writable([target])[0][...] = value


def record_assignment(target: Array, value: Array) -> None:
    close(target)
    cell, (node, source) = target._cell, located(value)
    region, walk = _in_memory_order(layout_of(target), source, node.size)
    new = cast(through(node, walk), target.dtype)
    with lock:  # Threads may fill different parts of one array.
        cell.node = update(cell.node, region, new)
    note(cell)


@functools.lru_cache(1024)
def _in_memory_order(region: Layout, source: Layout, size: int) -> tuple[Layout, Layout | None]:
    """The region with positive, falling strides, and the matching walk over a node of `size` values."""
    backward = [axis for axis, stride in enumerate(region.strides) if stride < 0]
    order = memory_order(region.shape, region.strides)
    walk = walk_over(size, _fitted(source, region.shape).flipped(backward), region.shape, order)
    return region.flipped(backward).transposed([axis for axis in order if region.shape[axis] != 1]), walk
