"""Crossing between lazyarr's arrays and NumPy's: computing, reading, writing at once, and taking data in."""

from __future__ import annotations

from collections.abc import Sequence
from sys import getrefcount
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine.evaluation import lock
from lazyarr.engine.settings import current
from lazyarr.frontend import array as array_types
from lazyarr.frontend import borrowing
from lazyarr.frontend.array import Array, Scalar, direct, is_borrowed, laid_out, layout_of, lazy, ndarray
from lazyarr.frontend.cells import Cell, Open, Pinned, close
from lazyarr.frontend.order import memory_order, packed
from lazyarr.frontend.pending import compute
from lazyarr.frontend.replay import replay, strided
from lazyarr.frontend.tracking import refuse_export
from lazyarr.graph.layout import Layout
from lazyarr.graph.node import Node, stored, view
from lazyarr.graph.tape import tapes
from lazyarr.ir.kernel import span
from lazyarr.ops.elements import COMPUTED
from lazyarr.runtime.memory import Buffer, adopt, allocate

# A pending array is evaluated once this many small operations in a row have touched it or led to it:
# a few are the edges of a large computation and fuse with it, and more are a loop that NumPy runs faster.
MAX_STREAK = 16
# The same for large rows. A grid's six faces take a few each.
MAX_ROW_STREAK = 32
# Reading a little of a larger array never computes all of it.
MAX_EVALUATED_FOR_PART = 1 << 32
# Up to this many times `eager_size`, NumPy fills an array before we have planned to.
MAX_FILLED_RATIO = 64
# A small operation on an array that is not open takes as long as copying this many elements.
COPIED_PER_OPERATION = 4096

_HOST = np.ndarray
_probe = Cell(stored(allocate(1), (), np.dtype("?")))
_ONLY_CELL = getrefcount(_probe.node)


def _strided(buffer: Any, dtype: np.dtype[Any], layout: Layout) -> NDArray[Any]:
    size = dtype.itemsize
    if type(buffer) is not Buffer and layout.size:  # A GPU sends only the part that is read.
        low, high = span(layout.offset, layout.strides, layout.shape)
        part = buffer.window(low * size, (high + 1) * size)
        return np.ndarray(layout.shape, dtype, part, (layout.offset - low) * size, [s * size for s in layout.strides])
    return strided(buffer.memory, dtype, layout)


def _in_storage(array: Array) -> NDArray[Any]:
    cell: Cell = array._cell
    layout = array._layout
    node = cell.home().node
    if layout is None:
        return cell.narrow(_HOST(array._shape, node.dtype, node.buffer.memory))
    return cell.narrow(_strided(node.buffer, node.dtype, layout))


def packed_node(array: Array) -> tuple[Node, Layout | None]:
    """A node of just the elements of a lazy array, and their layout in it."""
    node, layout = array._cell.node, array._layout
    if layout is None:
        return node, None
    order = memory_order(layout.shape, layout.strides)
    return view(node, layout.transposed(order)), packed(layout.shape, order)


def _wants_all(array: Array) -> bool:
    """Whether to evaluate the whole of a pending array for the sake of this view."""
    node: Node = array._cell.home().node
    if array._layout is None or 2 * array.size >= node.size:
        return True
    return node.seen and node.size * node.dtype.itemsize <= MAX_EVALUATED_FOR_PART


def read(array: Array) -> Any:
    """The elements as a NumPy array or scalar, computed if need be. Not to be written or kept."""
    if array._host is not None:
        return array._host
    if tapes:
        refuse_export([array])
    node = array._cell.home().node
    if node.buffer is None and not (array.size < current().eager_size and replay(array._cell.home())):
        if not _wants_all(array):
            node.seen = True
            part, layout = packed_node(array)
            compute([(part, array._cell.device)])
            return _strided(part.buffer, part.dtype, layout or layout_of(array))
        compute([(node, array._cell.device)])
    if isinstance(array, Scalar):
        array._host = _in_storage(array)[()]
        return array._host
    return _in_storage(array)


def for_user(value: Any) -> Any:
    """The result of a function as its caller gets it."""
    return read(value) if array_types.unaware and isinstance(value, Scalar) and not tapes else value


def evaluate_all(arrays: Sequence[Array], whole: bool = True) -> None:
    """Compute together the arrays, or unless `whole` those of them that `read` would compute whole."""
    cells = [x._cell.home() for x in arrays if x._host is None and (whole or _wants_all(x))]
    for cell in cells:
        if cell.node.buffer is None and cell.node.size < MAX_FILLED_RATIO * current().eager_size:
            replay(cell)
    if pending := [(cell.node, cell.device) for cell in cells if cell.node.buffer is None]:
        compute(pending)


def export(arrays: Sequence[Array]) -> list[Any]:
    """Compute the arrays together, as NumPy values that the caller owns."""
    if tapes:
        refuse_export(arrays)
    parts, placed = [], []
    for array in arrays:
        part = None
        if array._host is None and (cell := array._cell).home().node.buffer is None:
            part = packed_node(array) if array._layout else (cell.node, None)
            placed.append((part[0], cell.device))
        parts.append(part)
    handed = compute(placed, True) if placed else {}
    taken: set[Buffer] = set()
    values = []
    for array, part in zip(arrays, parts):
        if part is None:
            values.append(_owned_copy(read(array)))
            continue
        node, layout = part
        buffer = handed.get(node) or node.buffer
        value = _strided(buffer, node.dtype, layout) if layout else _HOST(array._shape, node.dtype, buffer.memory)
        if type(array) is not ndarray:
            value = array._host = value[()]
        elif node.buffer is not None or buffer in taken:
            value = _owned_copy(value)
        else:
            taken.add(buffer)
        values.append(value)
    return values


def _owned_copy(host: Any) -> Any:
    if type(host) is not _HOST:
        return host
    if host.nbytes < 1 << 20 or host.dtype not in COMPUTED or 0 in host.strides:
        return host.copy("K")
    node, layout = borrowing.snapshot(host)  # into recycled pages
    return _strided(node.buffer, node.dtype, layout)


def frozen(array: Array) -> NDArray[Any]:
    """A read-only snapshot, which copies only a direct array of our own."""
    if array.size >= current().eager_size:
        close(array)
    host = read(array)
    if type(host) is not np.ndarray:
        host = np.array(host)
    elif array._host is not None:
        host = host.view() if is_borrowed(array) else host.copy("K")
    host.flags.writeable = False
    return host  # type: ignore[no-any-return]


def owns_storage(array: Array) -> bool:
    """Whether a lazy array is evaluated on the host, and a write to its memory would be seen by its views alone."""
    cell = array._cell.home()
    return (
        type(cell.node.buffer) is Buffer and getrefcount(cell.node) <= _ONLY_CELL and not cell.node.buffer.is_shared()
    )


def copy_storage(cell: Cell) -> None:
    old = cell.node
    copy, _ = borrowing.snapshot(old.buffer.array((old.size,), old.dtype))
    cell.node = stored(copy.buffer, old.shape, old.dtype)


def try_open(array: Array) -> bool:
    """Call for a small operation on a lazy array. Returns whether that has become direct.

    If others share its storage, it gets a copy once the small operations on it have cost as much as that.
    """
    cell = array._cell
    if type(cell) is not Open:
        if type(cell) is not Cell or cell.node.buffer is None or cell.device != "cpu" or tapes:
            return False
        cell.streak += 1
    if type(array) is not ndarray or not current().eager_size:
        return False
    with lock:
        if type(cell) is Cell and cell.node.buffer is not None:
            if not owns_storage(array):
                if cell.node.buffer.borrowed or cell.streak < MAX_STREAK + cell.node.size // COPIED_PER_OPERATION:
                    return False
                copy_storage(cell)
            Open.take(cell)
        if type(cell) is Open and array._host is None:
            array._host = _strided(cell.link.buffer, cell.link.dtype, layout_of(array))
            cell.guests.append(ref(array))
    return array._host is not None


def open_for_rows(array: Array) -> bool:
    """Call for a large row of a lazy array. Returns whether the array has become direct."""
    cell = array._cell
    if type(cell) is Cell and cell.node.buffer is None and not tapes:
        cell.streak += 1
        affordable = cell.node.size * cell.node.dtype.itemsize <= MAX_EVALUATED_FOR_PART
        if cell.streak > MAX_ROW_STREAK and affordable and cell.device == "cpu" and not replay(cell):
            evaluate_all([array])
    return try_open(array)


def writable(arrays: Sequence[Array]) -> list[NDArray[Any]]:
    """The memory of each array, to be written at once and not kept. Nothing that is pending sees the writes."""
    if tapes:
        refuse_export(arrays)
    with lock:
        evaluate_all(arrays)
        for array in arrays:
            if array._host is None and type(cell := array._cell.home()) is not Pinned and not owns_storage(array):
                copy_storage(cell)
        hosts = [_in_storage(x) if x._host is None else x._host for x in arrays]
    for array, host in zip(arrays, hosts):
        borrowing.protect(host)
        if array._host is None and not array._cell.writeable:
            host.flags.writeable = False
    return hosts


def pin(array: Array) -> NDArray[Any]:
    """The memory of an array, for good: from now on its writes run at once."""
    close(array)
    (host,) = writable([array])
    if array._host is None and type(cell := array._cell.home()) is not Pinned:
        node = cell.node
        cell.link = node.buffer.array((node.size,), node.dtype)
        del cell.node
        cell.__class__ = Pinned
    return host


def small_streak(arrays: Sequence[Array], written: Array | None = None) -> int:
    """For an operation with a small result: 0 if NumPy should run it now, or else the streak of its result."""
    streak = 0
    for array in arrays:
        if array._host is None and not try_open(array) and (cell := array._cell.home()).node.buffer is None:
            cell.streak += 1
            # A few writes to a blank array are the borders of a large result, and fuse with it.
            if (array is not written or cell.streak > MAX_STREAK) and replay(cell):
                try_open(array)
            else:
                streak = max(streak, cell.streak)
    if streak <= MAX_STREAK:
        return streak
    for array in arrays:
        if array._host is None:
            array._cell.home().node.seen = True
    evaluate_all(arrays, whole=False)
    return 0


def is_kernel_sized(size: int, dtype: np.dtype[Any]) -> bool:
    return size > 0 and size >= current().eager_size and dtype in COMPUTED


def copy_in(host: NDArray[Any]) -> ndarray:
    """An array with the values that `host` has now."""
    if not is_kernel_sized(host.size, host.dtype):
        return direct(host.copy("K"))
    if 0 in host.strides:
        return take_over(host.copy("K"))
    return laid_out(*borrowing.snapshot(host))


def take_over(host: NDArray[Any]) -> ndarray:
    """An array on memory that nobody else will use."""
    if host.size < current().eager_size or not is_kernel_sized(host.size, host.dtype):
        return direct(host)
    if host.flags.carray:
        return lazy(stored(adopt(host.reshape(-1)), host.shape, host.dtype), host.shape)  # type: ignore[no-any-return]
    order = memory_order(host.shape, host.strides)
    inside = host.transpose(order)
    if not (inside.flags.c_contiguous and host.flags.writeable):
        return direct(host, host) if not host.flags.writeable else laid_out(*borrowing.snapshot(host))
    return laid_out(stored(adopt(inside.reshape(-1)), inside.shape, host.dtype), packed(host.shape, order))


def take_over_open(host: NDArray[Any]) -> ndarray:
    array = take_over(host)
    if array._host is None:
        cell = array._cell
        Open.take(cell)
        array._host = _strided(cell.link.buffer, host.dtype, layout_of(array)) if array._layout else host
        cell.guests.append(ref(array))
    return array
