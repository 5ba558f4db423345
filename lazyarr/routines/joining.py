"""Arrays put together from pieces. Each is a few writes into a blank array, which fuse as index maps."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.core.array import laid_out, view_of
from lazyarr.core.modest import Join
from lazyarr.core.node import blank
from lazyarr.core.recording import layout_of, located, record_assignment
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import EAGER, FUNCTIONS, routine
from lazyarr.frontend.array import Array, is_lazy, phantom
from lazyarr.frontend.recording.operands import as_array, converted, has_kernels
from lazyarr.frontend.recording.reducing import axes_of
from lazyarr.frontend.recording.tracking import is_tracked
from lazyarr.frontend.recording.writing import assignable
from lazyarr.graph.layout import joined_order, packed
from lazyarr.graph.node import spread
from lazyarr.ops.elements import COMPUTED, DType
from lazyarr.routines.conventions import NO_VALUE, delivered, order_like
from lazyarr.routines.creation import filled


def along(axis: int, start: int | None, stop: int | None, step: int | None = None) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop, step))


def _lazy(array: Array) -> Array:
    """So that slices of it share one snapshot."""
    return array if is_lazy(array) else laid_out(*located(array))


def join(pieces: Sequence[Array], axis: int, dtype: DType, order: list[int], copies_rows: bool = False) -> Array:
    """Thin pieces are not copied out of their arrays if those are read whole anyway."""
    shape = list(pieces[0].shape)
    shape[axis] = sum(piece.shape[axis] for piece in pieces)
    whole, start = laid_out(spread(blank(dtype), [shape[a] for a in order]), packed(tuple(shape), order)), 0
    for piece in pieces:
        if piece.size:
            place = whole[along(axis, start, start + piece.shape[axis])]
            record_assignment(place, assignable(piece, dtype), copies_rows)
        start += piece.shape[axis]
    return whole


@routine(np.concatenate, computes=False, shortcut=Join())
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if not isinstance(arrays, list | tuple) or not arrays or not (out is None or dtype is None):
        return EAGER
    pieces = [as_array(x) for x in arrays]
    size = sum(piece.size for piece in pieces)
    if not size or (policy.is_small(size) and not any(map(policy.is_fresh, pieces))):
        return EAGER
    crumbled = policy.joins_now(pieces) and not any(map(is_tracked, pieces))
    if crumbled or any(x.dtype.kind not in "biufc" for x in pieces):
        return NotImplemented
    if axis is None:
        pieces, axis = [piece.reshape(-1) for piece in pieces], 0
    if not pieces[0].ndim or not all(type(x) not in (int, float, complex) for x in arrays):
        return EAGER
    (axis,) = axes_of(operator.index(axis), pieces[0].ndim)
    # NumPy checks the shapes and finds the dtype, on pieces without elements.
    dtype = np.concatenate(
        [phantom(x.shape, x.dtype)[along(axis, 0, 0)[: x.ndim]] for x in pieces], axis, dtype=dtype, casting=casting
    ).dtype
    if dtype not in COMPUTED:
        return NotImplemented
    order = joined_order(pieces[0].ndim, [layout_of(x) for x in pieces])
    return delivered(join(pieces, axis, dtype, order, copies_rows=True), out)


@routine(np.stack, computes=False, shortcut=Join())
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if not isinstance(arrays, list | tuple) or not arrays:
        return EAGER
    pieces = [as_array(x) for x in arrays]
    if any(piece.shape != pieces[0].shape for piece in pieces):
        raise ValueError("all input arrays must have the same shape")
    (axis,) = axes_of(operator.index(axis), pieces[0].ndim + 1)
    return concatenate(
        [piece[(*[slice(None)] * axis, None)] for piece in pieces], axis, out, dtype=dtype, casting=casting
    )


@routine(np.append, computes=False, shortcut=Join())
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([as_array(arr), as_array(values)], axis)


def _stacker(original: Any, keys: Sequence[tuple[Any, ...]], axis: int, *keywords: str) -> None:
    """`keys[n]` gives an array of n axes the ones that it lacks."""

    @routine(original, computes=False, shortcut=Join())
    def function(tup: Any, **options: Any) -> Any:
        if not isinstance(tup, list | tuple) or not tup or options.keys() - set(keywords):
            return EAGER
        pieces = [x[keys[x.ndim]] if x.ndim < len(keys) else x for x in map(as_array, tup)]
        return concatenate(pieces, min(axis, pieces[0].ndim - 1), **options)


_stacker(np.hstack, [(None,)], 1, "dtype", "casting")
_stacker(np.vstack, [(None, None), (None,)], 0, "dtype", "casting")
_stacker(np.column_stack, [(None, None), (..., None)], 1)
_stacker(np.dstack, [(None, None, None), (None, ..., None), (..., None)], 2)


@routine(np.roll, computes=False)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    array = as_array(a)
    if not array.ndim or not array.size or array.dtype not in COMPUTED:
        return EAGER
    if axis is None:
        return roll(array.ravel(), shift, 0).reshape(array.shape)
    pairs = np.broadcast(
        np.asarray(shift), np.lib.array_utils.normalize_axis_tuple(axis, array.ndim, allow_duplicate=True)
    )
    if pairs.ndim > 1:
        return EAGER
    order = order_like(array)
    array = converted(array, array.dtype, order)
    for places, number in pairs:
        if split := -int(places) % array.shape[number]:
            array = join(
                [array[along(number, split, None)], array[along(number, 0, split)]], number, array.dtype, order
            )
    return array


def _border(array: Array, axis: int, width: int, after: bool, mode: str, value: Any) -> Array:
    shape = (*array.shape[:axis], width, *array.shape[axis + 1 :])
    if mode == "constant":
        return filled(shape, value, array.dtype, list(range(array.ndim)))
    inward = array[along(axis, None, None, -1)] if after else array  # from the edge in question
    if mode == "edge":
        edge = inward[along(axis, 0, 1)]
        return view_of(edge, edge._layout.broadcast_to(shape))
    if mode == "wrap":
        return array[along(axis, 0, width) if after else along(axis, -width, None)]  # type: ignore[no-any-return]
    mirrored = inward[along(axis, mode == "reflect", width + (mode == "reflect"))]
    return mirrored if after else mirrored[along(axis, None, None, -1)]  # type: ignore[no-any-return]


@routine(np.pad, computes=False)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    padded, widths = as_array(array), np.asarray(pad_width)
    values = np.asarray(options.pop("constant_values", 0) if mode == "constant" else 0)
    simple = mode in ("constant", "edge", "wrap", "reflect", "symmetric") and not options and padded.dtype in COMPUTED
    if not simple or not padded.ndim or widths.dtype.kind != "i" or (widths < 0).any():
        return NotImplemented
    widths, values = (np.broadcast_to(x, (padded.ndim, 2)) for x in (widths, values))
    if mode not in ("constant", "edge") and (widths.max(axis=1) >= padded.shape).any():
        return NotImplemented
    order = order_like(padded, "A")
    if mode == "constant" and not any(values.strides) and padded.size:
        whole = filled(tuple((widths.sum(axis=1) + padded.shape).tolist()), values[0, 0], padded.dtype, order)
        middle = [slice(before, before + n) for before, n in zip(widths[:, 0].tolist(), padded.shape)]
        record_assignment(whole[tuple(middle)], assignable(padded, padded.dtype))
        return whole
    padded = _lazy(converted(padded, padded.dtype, order))
    for axis, (before, after) in enumerate(widths.tolist()):
        first = [_border(padded, axis, before, False, mode, values[axis, 0])] if before else []
        last = [_border(padded, axis, after, True, mode, values[axis, 1])] if after else []
        padded = join([*first, padded, *last], axis, padded.dtype, order)
    return padded


@routine(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = NO_VALUE, append: Any = NO_VALUE) -> Any:
    array = as_array(a)
    if not array.ndim or n <= 0:
        return EAGER
    (axis,) = axes_of(operator.index(axis), array.ndim)
    edge = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
    if prepend is not NO_VALUE or append is not NO_VALUE:
        given = [as_array(x) for x in (prepend, array, append) if x is not NO_VALUE]
        if not all(has_kernels(x.dtype) for x in given):
            return NotImplemented
        array = concatenate([x if x.ndim else FUNCTIONS[np.broadcast_to](x, edge) for x in given], axis)
    array = _lazy(array) if array.size else array
    for _ in range(n):
        later, earlier = array[along(axis, 1, None)], array[along(axis, None, -1)]
        array = later != earlier if array.dtype.kind == "b" else later - earlier
    return array
