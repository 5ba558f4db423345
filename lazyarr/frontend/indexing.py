"""`a[key]` and `a[key] = value`: basic keys give views, masks select, and integer arrays gather and scatter."""

from __future__ import annotations

import functools
import math
import operator
import sys
from types import FrameType
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend import hosting, passing, selection
from lazyarr.frontend.array import (
    MIN_ROWS,
    NUMBERS,
    Array,
    Scalar,
    direct,
    direct_view,
    is_pending,
    is_row,
    layout_of,
    ndarray,
    result,
    view_of,
)
from lazyarr.frontend.borrowing import readers
from lazyarr.frontend.cells import close
from lazyarr.frontend.fallback import SLOW, at_once, fall_back, is_foreign, through_numpy, unwrapped
from lazyarr.frontend.gathering import Picks, nonzero
from lazyarr.frontend.placement import placed
from lazyarr.frontend.recording import BOOL, as_array, common_shape, elementwise, has_kernels
from lazyarr.frontend.replay import strided
from lazyarr.frontend.selection import Selection
from lazyarr.frontend.tracking import is_tracked
from lazyarr.frontend.writing import assign, assignable, check_writeable, phantom, writes_at_once
from lazyarr.graph.layout import Layout, dense
from lazyarr.graph.tape import tapes
from lazyarr.ops.elements import COMPUTED

# NumPy copies whole rows, as of a mini-batch, up to this many times `eager_size` before we have recorded their gather.
COPIED_ROWS_RATIO = 16

_SLICE = frozenset({slice})
_BASIC = frozenset({int, slice, type(None), type(...)})
_OBJECT, _FLOAT = np.dtype(object), np.float64
_HOST = np.ndarray  # Looking it up in a module that has a `__getattr__` takes a third as long as reading an element.


def key_items(key: Any) -> list[Any]:
    """The parts of a key: None, Ellipsis, slices, integers and arrays. Anything else is for NumPy to judge."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if type(item) in (slice, int):
            pass
        elif isinstance(item, np.integer) or (isinstance(item, Scalar) and item.dtype.kind in "iu"):
            item = operator.index(item)
        elif isinstance(item, list | tuple | range | np.ndarray) and not is_foreign(item):
            host = np.asarray(item)
            item = direct(host.astype(np.intp) if not host.size and not isinstance(item, np.ndarray) else host)
        items.append(item)
    return items


def _is_basic(items: list[Any]) -> bool:
    return _BASIC.issuperset(map(type, items))


def basic_view(layout: Layout, items: list[Any]) -> tuple[Layout, list[int]]:
    """Apply the basic items. An array item keeps its axis, and where those are in the result is returned too."""
    shape: list[int] = []
    strides: list[int] = []
    offset, axis, kept = layout.offset, 0, []
    missing = len(layout.shape) - sum(x is not None and x is not ... for x in items)
    ellipses = sum(x is ... for x in items)
    if missing < 0 or ellipses > 1:
        phantom(layout.shape)[tuple(0 if isinstance(x, Array) else x for x in items)]
    for item in items if ellipses else [*items, ...]:
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        if type(item) is int:
            extent = layout.shape[axis]
            if not -extent <= item < extent:
                raise IndexError(f"index {item} is out of bounds for axis {axis} with size {extent}")
            offset += item % extent * layout.strides[axis]
        elif type(item) is slice:
            steps = range(*item.indices(layout.shape[axis]))
            shape.append(len(steps))
            strides.append(layout.strides[axis] * (steps.step if len(steps) > 1 else 1))
            offset += steps.start * layout.strides[axis]
        else:
            width = missing if item is ... else 1
            kept += [len(shape)] * (item is not ...)
            shape += layout.shape[axis : axis + width]
            strides += layout.strides[axis : axis + width]
            axis += width - 1
        axis += 1
    return Layout(tuple(shape), tuple(strides), offset), kept


def _view(array: Array, items: list[Any]) -> ndarray:
    if array._host is not None:
        return direct_view(array, array._host[(*items, ...) if ... not in items else tuple(items)])
    layout, _ = basic_view(layout_of(array), items)
    if 0 in layout.shape:  # Its strides still have a say in the order of a concatenation.
        empty = strided(bytearray(), array.dtype, layout._replace(offset=0))
        empty.flags.writeable = array._cell.writeable
        return direct(empty, array)
    return view_of(array, layout)


def _is_element(array: Array, items: list[Any]) -> bool:
    return len(items) == array.ndim and {int}.issuperset(map(type, items))


class _ArrayInKey(Exception):
    pass


def refuse_as_key(caller: FrameType | None) -> None:
    """Call when NumPy asks for the values of one of our arrays.

    To look through a key takes as long as to read an element. So `get_item` and `set_item` give it to NumPy unseen,
    and this calls them back if it turns out to hold an array, which may be better left pending.
    """
    if caller and (caller.f_code is get_item.__code__ or caller.f_code is set_item.__code__):
        raise _ArrayInKey


def get_item(array: Array, key: Any) -> Any:
    host = array._host
    if host is None:
        return _sliced(array, key)
    if type(key) is ndarray:
        return _get_directly(array, key)
    try:
        value = host[key]
    except _ArrayInKey:
        value = SLOW
    else:
        if type(value) is not _HOST:
            return value
        if (base := value.base) is not None and (base is host or base is host.base) and array._host is host:
            return direct_view(array, value)
    if value is SLOW or array._host is not host:
        return _get_directly(array, key) if array._host is host else _get(array, key)
    # An element of an object array may be an array.
    return value if host.dtype is _OBJECT and _is_element(array, key_items(key)) else hosting.take_over(value)


def _limit_for(array: Array, key: Any) -> int:
    """For `at_once`: it is the key that must be small."""
    limit = current().eager_size
    return limit if not limit or array._host.size < limit or unwrapped([key], limit) is None else sys.maxsize


def _get_directly(array: Array, key: Any) -> Any:
    value = at_once(operator.getitem, (array, key), {}, _limit_for(array, key))
    return _get(array, key) if value is SLOW else value


def _sliced(array: Array, key: Any) -> Any:
    """Index a lazy array. A stencil takes the same few views, again and again."""
    layout, size = _narrowed(array, key)
    if layout is None:
        return _get(array, key)
    if size < current().eager_size:
        if hosting.try_open(array):
            return get_item(array, key)
    elif size * MIN_ROWS <= (whole := array._cell.node.size) and is_row(size, whole) and hosting.open_for_rows(array):
        return get_item(array, key)
    return view_of(array, layout) if size and layout.shape else _get(array, key)


def _narrowed(array: Array, key: Any) -> tuple[Layout | None, int]:
    """The layout and size of the view of a lazy array, if the key is basic."""
    parts: list[Any] = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            parts += slice, item.start, item.stop, item.step
        elif type(item) in _BASIC:
            parts.append(item)
        elif type(item) is np.int64:
            parts.append(int(item))
        else:
            return None, 0
    try:
        return _narrowed_by(array._layout or array._shape, *parts)
    except TypeError:
        return None, 0


@functools.lru_cache(1024, typed=True)
def _narrowed_by(whole: Any, *parts: Any) -> tuple[Layout, int]:
    """Slices come taken apart, since they cannot be hashed before Python 3.12."""
    if not all(x is slice or type(x) in _BASIC or isinstance(x, np.integer) for x in parts):
        raise TypeError  # A bound may be an array, or change.
    rest = iter(parts)
    items = [slice(next(rest), next(rest), next(rest)) if x is slice else x for x in rest]
    narrowed, _ = basic_view(whole if type(whole) is Layout else dense(whole), items)
    return narrowed, narrowed.size


@placed
def _get(array: Array, key: Any) -> Any:
    items = key_items(key)
    if _is_basic(items):
        view = _view(array, items)
        if tapes and _is_element(array, items) and is_tracked(view):
            return result(hosting.packed_node(view)[0], Layout((), ()))
        return hosting.read(view)[()] if _is_element(array, items) else view
    if _is_small(array, items):
        return through_numpy(operator.getitem, (array, key), {})
    if has_kernels(array.dtype) and array.dtype.isnative:
        if _is_leading_mask(array, items):
            return selection.select(array, items[0])
        if picks := picks_of(array, items):
            return picks.gather()
        if picks is not None:
            return through_numpy(operator.getitem, (array, key), {})
    return fall_back(operator.getitem, (array, key), {})


def _is_small(array: Array, items: list[Any]) -> bool:
    """Whether NumPy should do it now: nothing is pending and few are picked, or how many keeps changing."""
    indices = [x for x in items if isinstance(x, Array)]
    covered = sum(x.ndim if x.dtype == BOOL else 1 for x in indices) + sum(type(x) is int for x in items)
    picked = math.prod(common_shape([(x.size,) if x.dtype == BOOL else x.shape for x in indices]) or ())
    rest = math.prod(sorted(array.shape)[covered:])
    if array.size == 0 or any(x.size == 0 for x in indices):
        return True
    limit = current().eager_size
    if picked * rest < limit:
        return not hosting.small_streak([array, *indices])
    if picked < limit and picked * rest < COPIED_ROWS_RATIO * limit and not any(map(is_pending, (array, *indices))):
        return True
    return passing.drifts((picked, *array.shape[covered:]))


def _is_mask(item: Any) -> bool:
    return isinstance(item, Array) and item.dtype == BOOL and item.ndim > 0


def _is_leading_mask(array: Array, items: list[Any]) -> bool:
    return len(items) == 1 and _is_mask(items[0]) and items[0].shape == array.shape[: items[0].ndim]


def picks_of(array: Array, items: list[Any]) -> Picks | None:
    """None if the key has no kernel, or is wrong in a way that NumPy should report."""
    if not all(_is_basic([x]) or _is_mask(x) or (isinstance(x, Array) and x.dtype.kind in "iu") for x in items):
        return None
    widths = [x.ndim if _is_mask(x) else int(x is not None and x is not ...) for x in items]
    if sum(widths) > array.ndim or sum(x is ... for x in items) > 1:
        return None
    spread: list[Any] = []
    indices, axis = [], 0
    for item, width in zip(items, widths):
        if _is_mask(item) and item.shape != array.shape[axis : axis + width]:
            return None
        if isinstance(item, Array) or type(item) is int:
            # Beside an array an integer is an array too, which decides where the picked axes go.
            own = nonzero(as_array(item)) if _is_mask(item) else [as_array(item)]
            indices += [(axis + k, index) for k, index in enumerate(own)]
            spread += own
        else:
            spread.append(item)
        axis += array.ndim - sum(widths) if item is ... else width
    shape = common_shape([index.shape for _, index in indices])
    if shape is None or any(index.dtype.kind not in "iu" for _, index in indices):
        return None
    places = [number for number, item in enumerate(spread) if isinstance(item, Array)]
    return Picks(array, lambda layout: basic_view(layout, spread), indices, places[-1] - places[0] < len(places))


def set_item(array: Array, key: Any, value: Any) -> None:
    host = array._host
    if host is None or readers:
        return _set_lazily(array, key, value)
    if type(key) is not ndarray:
        try:
            if type(value) is _FLOAT or type(value) in NUMBERS or not isinstance(value, Array):
                host[key] = value
                return None
            if (source := value._host) is not None and host.dtype is not _OBJECT:
                host[key] = source
                return None
        except _ArrayInKey:
            pass
    return _set_directly(array, key, value)


def _set_lazily(array: Array, key: Any, value: Any) -> None:
    is_view = type(value) is ndarray and value._host is None and array._host is None and value._cell is array._cell
    # The second half of `a[key] += b` has nothing left to do.
    if not (is_view and value._layout and value._layout == _narrowed(array, key)[0] and value._cell.writeable):
        _set(array, key, value)


def _set_directly(array: Array, key: Any, value: Any) -> None:
    limit = 0 if array._host is None or array.dtype is _OBJECT else _limit_for(array, key)
    if at_once(operator.setitem, (array, key, value), {}, limit) is SLOW:
        _set(array, key, value)


@placed
def _set(array: Array, key: Any, value: Any) -> None:
    if type(key) is slice or (type(key) is tuple and key and _SLICE.issuperset(map(type, key))):
        return assign(get_item(array, key), value)
    items = key_items(key)
    if _is_basic(items) and has_kernels(array.dtype):
        if not _is_element(array, items):
            assign(get_item(array, tuple(items)), value)
            return
        if type(value) not in NUMBERS and np.ndim(value):
            phantom((1,), array.dtype)[0] = phantom(value.shape, value.dtype) if isinstance(value, Array) else value
        assign(_view(array, items), value)
        return
    check_writeable(array)
    if array.dtype is _OBJECT and type(value) is ndarray and _is_element(array, items):
        array._host[key] = value  # the array itself, not its values
        return
    if array.dtype in COMPUTED and not is_foreign(value):
        if not _is_small(array, items):
            close(array)
            if _assign_masked(array, items, value):
                return
            # NumPy walks an index in the order of its memory, which decides the last of several writes to an element.
            tables = [x for x in items if isinstance(x, Array) and x.ndim > 1 and x.dtype != BOOL]
            reordered = not tapes and not all(x.flags.c_contiguous for x in tables)
            picks = None if reordered or (writes_at_once(array) and array._host is None) else picks_of(array, items)
            if picks and not picks.is_small():  # A large mask may pick few.
                picks.scatter(assignable(value, array.dtype))
                return
            if picks is None:
                fall_back(np.ndarray.__setitem__, (array, key, value), {})
                return
        through_numpy(np.ndarray.__setitem__, (array, key, value), {})
        return
    fall_back(np.ndarray.__setitem__, (array, key, value), {})


def _assign_masked(array: Array, items: list[Any], value: Any) -> bool:
    """Record an assignment through a leading mask as a `where`, if the values need no spreading out."""
    if not _is_leading_mask(array, items) or (array._host is None and writes_at_once(array)):
        return False
    mask = items[0]
    if type(value) is Selection:
        whole = selection.uncompacted([value], mask, 1 + array.ndim - mask.ndim)
        if whole is None or whole[0].shape != array.shape:
            return False
        value = assignable(whole[0], array.dtype)
    else:
        value, rest = assignable(value, array.dtype), array.shape[mask.ndim :]
        if common_shape([value.shape, rest]) != rest:
            return False
    condition = mask[(..., *[None] * (array.ndim - mask.ndim))]
    assign(array, elementwise("where", array.dtype, [condition, value, array], [BOOL, array.dtype, array.dtype]))
    return True
