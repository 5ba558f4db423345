"""What each word of `lazyarr.lang` writes into a program. Those that loop are Python, which is translated in place."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from lazyarr.scalar import sampling, tile_products, vectors
from lazyarr.scalar.arrays import ONE, ZERO, Columns, Either, View, allocated, each, leafwise
from lazyarr.scalar.iteration import Space, listed
from lazyarr.scalar.library import as_index, operate, subscript
from lazyarr.scalar.program import LOCAL, SERIAL, SHARED, Barrier, Grid, Known, Unsupported, dtype_of
from lazyarr.scalar.records import Record
from lazyarr.scalar.writing import Writer, is_number, is_sequence

MAX_GROUP_SIZE = 1024
# In bytes, for all arrays of a thread and of a group. GPUs have at least 32 KB for a group, of which we need a little.
MAX_BYTES = {LOCAL: 1 << 16, SHARED: (1 << 15) - (1 << 10) - 256}

_FLOAT64, _NONE = Known(np.float64), Known(None)
_LINEAR, _CLAMP = Known("linear"), Known("clamp")


def _each(value: Any, function: Any) -> Any:
    return tuple(map(function, value)) if is_sequence(value) else function(value)


def parallel(writer: Writer, first: Any, *others: Any) -> Space:
    return Space(_each((first, *others) if others else first, functools.partial(as_index, writer)))


def groups(writer: Writer, count: Any, size: Any) -> Space:
    threads = _each(size, lambda x: Known(writer.constant(x, "the size of a group")))
    extents = [x.value for x in listed(threads)]
    if not (listed(count) and min(extents, default=0) > 0 and math.prod(extents) <= MAX_GROUP_SIZE):
        raise Unsupported(f"a group has the size {tuple(extents)}: give it from 1 to {MAX_GROUP_SIZE} threads")
    return Space(_each(count, functools.partial(as_index, writer)), threads)


def vector(writer: Writer, *elements: Any) -> Any:
    return vectors.made(writer, elements)


matrix = vector


# Memory


def _allocate(writer: Writer, space: str, shape: Any, kind: type) -> View:
    if writer.exact:
        raise Unsupported(f"it has a {space} array")
    extents = [writer.constant(x, f"the shape of a {space} array") for x in listed(shape)]
    if min(extents, default=0) < 0:
        raise Unsupported(f"a {space} array has the shape {tuple(extents)}")
    view = allocated(writer, own := space if writer.grid else SERIAL, extents, kind)
    if sum(x.dtype.itemsize * size for x, size in writer.sizes.items() if x.space == own) > MAX_BYTES[space]:
        raise Unsupported(f"its {space} arrays take more than {MAX_BYTES[space]:,} bytes: pass an array to work in")
    return view


def _flat(view: View) -> View:
    size = math.prod(x.value for x in view.shape if isinstance(x, Known))
    return View(view.memory, view.kind, view.offset, (Known(size),), (ONE,))


def _clear(array: Any, first: int, step: int) -> None:
    for k in range(first, len(array), step):
        array[k] = 0


def local(writer: Writer, shape: Any, dtype: Any = _FLOAT64) -> View:
    view = _allocate(writer, LOCAL, shape, vectors.scalar_type(dtype))
    writer.inline(_clear, _flat(view), Known(0), ONE)
    return view


def _atomic(op: str, writer: Writer, array: Any, index: Any, *operands: Any) -> Any:
    if not isinstance(array, View | Either):
        raise Unsupported("an atomic operation is not given an array: write `lang.atomic_add(array, index, value)`")
    return each(writer, array, lambda x: x.atomic(writer, op, subscript(index), *operands))


def _atomic_word(op: str) -> Any:
    return lambda writer, array, index, value: _atomic(op, writer, array, index, value)


atomic_add, atomic_min, atomic_max, atomic_exchange = map(_atomic_word, ("add", "least", "greatest", "exchange"))


def atomic_compare_exchange(writer: Writer, array: Any, index: Any, expected: Any, value: Any) -> Any:
    return _atomic("compare_exchange", writer, array, index, expected, value)


def sample(writer: Writer, array: Any, *coordinates: Any, filter: Any = _LINEAR, mode: Any = _CLAMP) -> Any:
    filter, mode = (x.value if isinstance(x, Known) else None for x in (filter, mode))
    rank = len(array.shape) if isinstance(array, View | Either) else 0
    if complaint := sampling.complaint(rank, len(coordinates), filter, mode):
        raise Unsupported(complaint)
    axes = [(Known(axis), x) for axis, x in enumerate(coordinates)]
    return sampling.sampled(writer.inline, array, axes, filter == "linear", Known(mode == "wrap"))


# Groups


def _grid(writer: Writer, what: str) -> Grid:
    if writer.grid is None or not writer.grid.threads:
        raise Unsupported(f"it uses {what} outside a group: put it under `for group, thread in lang.groups(n, size)`")
    return writer.grid


def _thread(writer: Writer, what: str) -> tuple[Any, int]:
    """The number of this thread, and their count."""
    grid = _grid(writer, what)
    thread, *others = grid.indices[len(grid.extents) :]
    for index, extent in zip(others, grid.threads[1:]):
        thread = operate(writer, "+", operate(writer, "*", thread, Known(extent)), index)
    writer.limits[thread] = Known(math.prod(grid.threads))
    return thread, math.prod(grid.threads)


def barrier(writer: Writer) -> Known:
    _grid(writer, "a barrier")
    writer.body.append(Barrier(writer.site("a barrier")))
    return _NONE


def shared(writer: Writer, shape: Any, dtype: Any = _FLOAT64) -> View:
    thread, size = _thread(writer, "a shared array")
    view = _allocate(writer, SHARED, shape, vectors.scalar_type(dtype))
    barrier(writer)  # In a loop, other threads may still be reading the last one.
    writer.inline(_clear, _flat(view), thread, Known(size))
    barrier(writer)
    return view


def mma(writer: Writer, a: Any, b: Any, c: Any) -> Known:
    thread, size = _thread(writer, "a product of tiles")
    barrier(writer)
    tile_products.multiply_add(writer, a, b, c, thread, size)
    return barrier(writer)


def _scanned(writer: Writer, value: Any, combine: Any, scope: Any) -> tuple[Any, Columns, Any, Any, int]:
    """The inclusive scan, also in shared memory, the thread, its place in its scope, and the size of that."""
    thread, size = _thread(writer, "a reduction or a scan")
    team = size if scope == _NONE else writer.constant(scope, "a scope")
    if team < 1 or size % team:
        raise Unsupported(f"a scope of {team} threads does not divide the group of {size}")
    if isinstance(value, View | Either):
        value = vectors.loaded(writer, value)
    if isinstance(value, Record) and len(value.values) > 1:
        raise Unsupported("it reduces or scans a variant: use one class of records")
    value = leafwise(value, functools.partial(_summable, writer, combine), is_number)

    def column(x: Any) -> View:
        return _allocate(writer, SHARED, Known(size), dtype_of(x).type)._replace(kind=Known(x.kinds[0]))

    columns, member = Columns(_columns(value, column), (Known(size),)), operate(writer, "%", thread, Known(team))
    barrier(writer)
    for bit in range((team - 1).bit_length()):
        columns.set_item(writer, thread, value)
        barrier(writer)
        value = writer.inline(_joined, columns, thread, member, Known(1 << bit), value, combine)
        barrier(writer)
    columns.set_item(writer, thread, value)
    barrier(writer)
    return value, columns, thread, member, team


def _summable(writer: Writer, combine: Any, value: Any) -> Any:
    """A sum of truth values counts them."""
    return writer.convert(value, (int,)) if combine == Known(operator.add) and dtype_of(value).kind == "b" else value


def _columns(value: Any, column: Any) -> Any:
    """The tag of a record is no column."""
    if isinstance(value, Record):
        return value._replace(values=_columns(value.values, column))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_columns(x, column) for x in value])
    if not is_number(value):
        raise Unsupported("it reduces or scans something that is not made of numbers")
    return column(value)


def _joined(columns: Any, thread: int, member: int, distance: int, value: Any, combine: Any) -> Any:
    return combine(columns[thread - distance], value) if member >= distance else value


def _before(columns: Any, thread: int, member: int, initial: Any, combine: Any) -> Any:
    return combine(initial, columns[thread - 1]) if member else initial


def _or_sum(combine: Any) -> Any:
    return Known(operator.add) if combine == _NONE else combine


def inclusive_scan(writer: Writer, value: Any, combine: Any = _NONE, *, scope: Any = _NONE) -> Any:
    return _scanned(writer, value, _or_sum(combine), scope)[0]


def exclusive_scan(
    writer: Writer,
    value: Any,
    combine: Any = _NONE,
    initial: Any = ZERO,
    *,
    scope: Any = _NONE,
) -> Any:
    _, columns, thread, member, _ = _scanned(writer, value, _or_sum(combine), scope)
    return writer.inline(_before, columns, thread, member, initial, _or_sum(combine))


def reduce(writer: Writer, value: Any, combine: Any = _NONE, *, scope: Any = _NONE) -> Any:
    _, columns, thread, member, team = _scanned(writer, value, _or_sum(combine), scope)
    first = Known(0) if Known(team) == columns.shape[0] else operate(writer, "-", thread, member)
    return columns.item(writer, operate(writer, "+", first, Known(team - 1)))
