"""The keys that the core leaves to Python: masks select, and integer arrays gather and scatter."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lazyarr.core.array import hosted, result
from lazyarr.core.indexing import narrowed
from lazyarr.core.writing import assign
from lazyarr.frontend import policy
from lazyarr.frontend.array import Array, Compact, Lazy, Scalar, is_selection, phantom
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.fallback import fall_back, is_foreign, through_numpy
from lazyarr.frontend.recording import selection
from lazyarr.frontend.recording.gathering import Picks, nonzero
from lazyarr.frontend.recording.operands import BOOL, as_array, has_kernels
from lazyarr.frontend.recording.placement import placed
from lazyarr.frontend.recording.tracking import is_tracked
from lazyarr.frontend.recording.writing import assign_where, assignable, check_writeable, unchecked, writes_at_once
from lazyarr.graph.layout import Layout, common_shape, dense
from lazyarr.ops.elements import COMPUTED

_BASIC = frozenset({int, slice, type(None), type(...)})


def key_items(key: Any) -> list[Any]:
    """The parts of a key: None, Ellipsis, slices, integers and arrays. Anything else is for NumPy to judge."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, np.integer | Scalar) and item.dtype.kind in "iu":
            item = operator.index(item)
        elif isinstance(item, Compact):
            item = as_array(item)
        elif isinstance(item, list | tuple | range | np.ndarray) and not is_foreign(item):
            host = np.asarray(item)
            item = hosted(host.astype(np.intp) if not host.size and not isinstance(item, np.ndarray) else host)
        items.append(item)
    return items


def _is_basic(items: list[Any]) -> bool:
    return _BASIC.issuperset(map(type, items))


def _view(array: Array, items: list[Any]) -> tuple[Array, bool]:
    """For basic items, with whether they name one element."""
    is_element = not isinstance(phantom(array.shape)[tuple(items)], np.ndarray)  # NumPy raises for a bad key.
    return array[(*items, ...) if ... not in items else tuple(items)], is_element


@placed
def _get(array: Array, key: Any) -> Any:
    items = key_items(key)
    if _is_basic(items):
        view, is_element = _view(array, items)
        if is_element and is_tracked(view):
            return result(memory.packed_node(view)[0], dense(()))
        return memory.read(view)[()] if is_element else view
    if array.dtype in COMPUTED and (masked := _under_large_mask(array, items)) is not None:
        return selection.select(masked, items[-1])
    if _is_for_numpy(array, items) and not policy.is_opened(array):
        return through_numpy(operator.getitem, (array, key), {})
    if array.dtype in COMPUTED:
        if picks := picks_of(array, items):
            return picks.gather()
        if picks is not None:  # It picks nothing, for which no file is to be read.
            values = phantom(array.shape, array.dtype) if policy.is_opened(array) else array
            return through_numpy(operator.getitem, (values, key), {})
    return fall_back(operator.getitem, (array, key), {})


def _is_for_numpy(array: Array, items: list[Any]) -> bool:
    indices = [x for x in items if isinstance(x, Array)]
    covered = sum(x.ndim if x.dtype == BOOL else 1 for x in indices) + sum(type(x) is int for x in items)
    picked = math.prod(common_shape([(x.size,) if x.dtype == BOOL else x.shape for x in indices]) or ())
    rest = math.prod(sorted(array.shape)[covered:])
    if array.size == 0 or any(x.size == 0 for x in indices):
        return True
    return policy.picks_now(picked * rest, [array, *indices])


def _is_mask(item: Any) -> bool:
    return isinstance(item, Array) and item.dtype == BOOL and item.ndim > 0


def _under_large_mask(array: Array, items: list[Any]) -> Array | None:
    """If the key is a mask that is to be recorded, after any integers: the part whose leading axes it covers."""
    *before, mask = items
    if not (_is_mask(mask) and all(type(x) is int for x in before) and array.size > 0):
        return None
    if mask.shape != array.shape[len(before) : len(before) + mask.ndim]:
        return None
    part = array[tuple(before)] if before else array
    return None if policy.runs_now(part.size, [part, mask]) else part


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
    key = tuple(slice(None) if isinstance(x, Array) else x for x in spread)
    gap = array.ndim - sum(widths) - 1  # An ellipsis stands for this many more axes than one.
    kept = [place + gap * any(x is ... for x in spread[:place]) for place in places]

    def narrow(layout: Layout) -> tuple[Layout, list[int]]:
        return narrowed(layout, key) or phantom(layout.shape)[key], kept

    return Picks(array, narrow, indices, places[-1] - places[0] < len(places))


@placed
def _set(array: Array, key: Any, value: Any) -> None:
    items = key_items(key)
    if _is_basic(items) and has_kernels(array.dtype):
        view, is_element = _view(array, items)
        if is_element and np.ndim(value):
            phantom((1,), array.dtype)[0] = phantom(value.shape, value.dtype) if isinstance(value, Array) else value
        assign(view, value)
        return
    check_writeable(array)
    if array.dtype not in COMPUTED or is_foreign(value):
        fall_back(operator.setitem, (array, key, value), {})
        return
    if _assign_masked(array, items, value):
        return
    if not (policy.compacts_now() or _is_for_numpy(array, items)):
        # NumPy walks an index in the order of its memory, which decides the last of several writes to an element.
        tables = [x for x in items if isinstance(x, Array) and x.ndim > 1 and x.dtype != BOOL]
        reordered = not (is_tracked(array) or is_tracked(value)) and not all(x.flags.c_contiguous for x in tables)
        picks = None if reordered or _is_fixed(array) else picks_of(array, items)
        if picks is None:
            fall_back(operator.setitem, (array, key, value), {})
            return
        if picks and not picks.is_small():  # A large mask may pick few.
            picks.scatter(assignable(unchecked(value) if picks.picked else value, array.dtype))
            return
    through_numpy(operator.setitem, (array, key, value), {})


def _is_fixed(array: Array) -> bool:
    return isinstance(array, Lazy) and writes_at_once(array)


def _assign_masked(target: Array, items: list[Any], value: Any) -> bool:
    """Record an assignment through a leading mask as a `where`, if the values need no spreading out."""
    if (array := _under_large_mask(target, items)) is None or _is_fixed(array):
        return False
    mask = items[-1]
    if is_selection(value):
        whole = selection.uncompacted([value], mask, 1 + array.ndim - mask.ndim)
        if whole is None or whole[0].shape != array.shape:
            return False
        value = assignable(whole[0], array.dtype)
    else:
        value, rest = assignable(unchecked(value), array.dtype), array.shape[mask.ndim :]
        if common_shape([value.shape, rest]) != rest:
            return False
    assign_where(array, value, mask[(..., *[None] * (array.ndim - mask.ndim))])
    return True
