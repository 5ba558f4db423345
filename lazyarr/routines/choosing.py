"""Choosing among values: `where`, `clip`, `copyto`, `nonzero`, `take` and `put_along_axis`."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lazyarr.core.calls import Growth
from lazyarr.core.context import lock
from lazyarr.core.modest import Flat, Modest, Take
from lazyarr.core.ufuncs import Elementwise
from lazyarr.core.writing import assign
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import EAGER, FUNCTIONS, routine
from lazyarr.frontend.api.indexing import picks_of
from lazyarr.frontend.api.ufuncs import call
from lazyarr.frontend.array import Array, is_selection, ndarray
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.recording import gathering, selection
from lazyarr.frontend.recording.elementwise import call_with
from lazyarr.frontend.recording.operands import BOOL, WEAK, as_array, elementwise, operand, scalar_if_0d
from lazyarr.frontend.recording.reducing import axes_of
from lazyarr.frontend.recording.writing import assign_where, unchecked
from lazyarr.graph.layout import common_shape
from lazyarr.host import grouping
from lazyarr.ops.elements import COMPUTED
from lazyarr.routines.conventions import NO_VALUE, delivered, only

_CLIP = np._core.umath.clip  # type: ignore[attr-defined, unused-ignore]


def _is_small(operands: list[Any]) -> bool:
    """Also true if the shapes do not broadcast, which NumPy is to report."""
    arrays = [x for x in operands if type(x) not in WEAK]
    shape = common_shape([x.shape for x in arrays])
    if shape is None or 0 in shape or not arrays:
        return True
    return policy.runs_now(math.prod(shape), arrays)


def _promoted(operands: list[Any]) -> Any:
    return np.result_type(*(x if type(x) in WEAK else x.dtype for x in operands))


@routine(np.where, grows=Growth.BY_BROADCAST, shortcut=Elementwise(np.where, 3), selects=True, computes=False)
def where(condition: Any, /, *choices: Any) -> Any:
    if len(choices) != 2:
        return EAGER if choices or not isinstance(condition, Array) else condition.nonzero()
    operands = [condition, *choices]
    selected = any(is_selection(x) for x in operands)
    if selected and (done := selection.map_selected(where, operands, {}, can_fail=False)) is not NotImplemented:
        return done
    operands = [as_array(condition), *map(operand, choices)]
    if _is_small(operands):
        return EAGER
    if (dtype := _promoted(operands[1:])) not in COMPUTED or operands[0].dtype.kind not in "biufc":
        return NotImplemented
    # Unlike a ufunc, it wraps a Python integer that is out of range.
    operands[1:] = [as_array(np.where(True, x, np.zeros((), dtype))) if type(x) is int else x for x in operands[1:]]
    return elementwise("where", dtype, operands, [BOOL, dtype, dtype])


@routine(np.clip, grows=Growth.BY_BROADCAST, shortcut=Elementwise(_CLIP, 3))
def clip(
    a: Any,
    a_min: Any = NO_VALUE,
    a_max: Any = NO_VALUE,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    if (a_min is NO_VALUE) != (a_max is NO_VALUE) or (a_min is not NO_VALUE and not (min is max is None)):
        return NotImplemented
    array = as_array(a)
    low, high = (min, max) if a_min is NO_VALUE else (a_min, a_max)
    if array.dtype.kind in "iu":  # A Python integer beyond the dtype's range is no bound.
        low = None if type(low) is int and low <= np.iinfo(array.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(array.dtype).max else high
    operands = [array, *(operand(x) for x in (low, high) if x is not None)]
    if _is_small(operands):
        return EAGER
    if len(operands) < 3:
        ufunc = np.positive if len(operands) == 1 else np.minimum if low is None else np.maximum
        return call(ufunc, operands) if out is None else call_with(ufunc, operands, out=(only(out),))
    if (dtype := _promoted(operands)) not in COMPUTED:
        return NotImplemented
    clipped = elementwise("clip", dtype, operands, [dtype] * 3)
    return delivered(scalar_if_0d(clipped), out)


@routine(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    source, mask = operand(unchecked(src)), as_array(where)
    if not isinstance(dst, ndarray) or dst.dtype not in COMPUTED or not dst.size:
        return EAGER
    if type(source) in WEAK:
        np.copyto(value := np.empty((), dst.dtype), source, casting)
        source = as_array(value)
    if not np.can_cast(source.dtype, dst.dtype, casting) or source.dtype not in COMPUTED:
        return EAGER
    if where is not True:
        if common_shape([mask.shape, source.shape, dst.shape]) != dst.shape:
            return EAGER
        return assign_where(as_array(dst), source, mask)
    return assign(as_array(dst), source)


@routine(np.nonzero, computes=False, shortcut=Flat())
def nonzero(a: Any) -> Any:
    array = as_array(a)
    return tuple(gathering.nonzero(array.astype(BOOL, copy=False))) if array.ndim else EAGER


@routine(np.argwhere, computes=False, shortcut=Flat())
def argwhere(a: Any) -> Any:
    array = as_array(a)
    return FUNCTIONS[np.stack](nonzero(array)).T if array.ndim else EAGER


@routine(np.flatnonzero, computes=False, shortcut=Modest())
def flatnonzero(a: Any) -> Any:
    return as_array(a).ravel().nonzero()[0]


@routine(np.take, computes=False, shortcut=Take())
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    array, index = as_array(a), as_array(indices)
    if not (array.size and index.size and array.ndim and index.ndim) or mode not in ("raise", "wrap", "clip"):
        return EAGER
    if index.dtype.kind not in "iu" or array.dtype not in COMPUTED:
        return NotImplemented
    array, (axis,) = (array.ravel(), (0,)) if axis is None else (array, axes_of(operator.index(axis), array.ndim))
    if mode != "raise":
        index, extent = index.astype(np.int64), array.shape[axis]
        index = index % extent if mode == "wrap" else index.clip(0, extent - 1)
    picks = picks_of(array, [*[slice(None)] * axis, index])
    if not picks or picks.is_small():
        return EAGER
    return delivered(picks.gather(list(range(len(picks.shape)))), out)


def _lanes(array: Array, index: Array, axis: Any) -> int | None:
    """The axis, if the index has the array's extents along all others."""
    if axis is None or not array.ndim or index.ndim != array.ndim or index.dtype.kind not in "iu":
        return None
    (axis,) = axes_of(operator.index(axis), array.ndim)
    fits = all(n == m for k, (n, m) in enumerate(zip(array.shape, index.shape)) if k != axis)
    return axis if fits and array.size and index.size else None


@routine(np.take_along_axis, computes=False, shortcut=Modest(), unlimited=1)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    array, index = as_array(arr), as_array(indices)
    if not isinstance(indices, np.ndarray | ndarray) or (axis := _lanes(array, index, axis)) is None:
        return NotImplemented
    others = [
        FUNCTIONS[np.arange](n).reshape(-1, *[1] * (array.ndim - 1 - k)) for k, n in enumerate(array.shape) if k != axis
    ]
    return array[(*others[:axis], index, *others[axis:])]


@routine(np.put_along_axis, computes=False, shortcut=Modest(), unlimited=1)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> Any:
    """No two lanes meet, so threads can share them."""
    if not (isinstance(arr, ndarray) and isinstance(indices, np.ndarray | ndarray) and arr.flags.writeable):
        return NotImplemented
    array, index = as_array(arr), as_array(indices)
    source = as_array(np.array(values, array.dtype) if type(values) in WEAK else values)
    if (axis := _lanes(array, index, axis)) is None or not policy.works_on_host([array, index, source]):
        return NotImplemented
    if not array.flags.forc or source.dtype != array.dtype or common_shape([source.shape, index.shape]) != index.shape:
        return NotImplemented
    memory.evaluate_all([array, index, source])
    with lock:
        target, places, new = memory.writable(array), memory.read(index), memory.read(source)
        if np.may_share_memory(target, places) or np.may_share_memory(target, new):
            return NotImplemented
        new = np.broadcast_to(new, places.shape)
        return None if grouping.put(*(x.swapaxes(axis, -1) for x in (target, places, new))) else EAGER
