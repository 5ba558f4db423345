"""`ufunc.reduceat`. Along a row it fuses with what makes the values. Otherwise NumPy takes it in parts."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from lazyarr.core.array import lazy
from lazyarr.core.modest import Modest
from lazyarr.core.node import blank
from lazyarr.core.segments import REDUCERS, TYPES
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import EAGER, routine
from lazyarr.frontend.api.ufuncs import METHODS
from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.recording.operands import INT64, align, as_array, converted, is_pinned
from lazyarr.frontend.recording.reducing import axes_of, reduced_dtype
from lazyarr.graph.layout import Layout
from lazyarr.graph.node import SCATTER, Node, Scatter, spread
from lazyarr.host import parts
from lazyarr.host.parts import Values
from lazyarr.ops.elements import DType
from lazyarr.routines.conventions import is_monoid


def _ascend_within(starts: Values, length: int) -> bool:
    falls = parts.in_parts(lambda span: (starts[1:][span] < starts[span]).any(), parts.spans(len(starts) - 1, 1 << 19))
    return bool(starts[0] >= 0 and starts[-1] < length and not any(falls))


def _recorded(reducer: str, array: Array, starts: Array, dtype: DType) -> Array:
    (values,), _ = align([array], [dtype], array.shape)
    (places,), _ = align([starts], [INT64], starts.shape)
    attr, shape = Scatter(Layout(array.shape, (0,)), reducer, False, by_segments=True), starts.shape
    args = spread(blank(dtype), shape), spread(places, shape), spread(values, array.shape)
    return lazy(Node(SCATTER, attr, args, shape, starts.size, dtype), shape)


def _in_parts(ufunc: np.ufunc, values: Values, starts: Values, axis: int, dtype: DType) -> Values:
    """Each part has about as many values as the others, in whole segments."""
    shape = (*values.shape[:axis], len(starts), *values.shape[axis + 1 :])
    out = parts.new(shape, dtype)
    source, target = np.moveaxis(values, axis, 0), np.moveaxis(out, axis, 0)
    cuts = starts.searchsorted([span.start // (values.size // len(source)) for span in parts.spans(values.size)])

    def reduce(ends: tuple[int, int]) -> None:
        own, stop = starts[ends[0] : ends[1]], starts[ends[1]] if ends[1] < len(starts) else None
        ufunc.reduceat(source[own[0] : stop], own - own[0], 0, dtype, target[ends[0] : ends[1]])

    parts.in_parts(reduce, itertools.pairwise(sorted({0, *cuts.tolist(), len(starts)})))
    return out


def _reduceat(ufunc: np.ufunc) -> Any:
    def reduceat(a: Any, /, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
        array, index = as_array(a), as_array(indices)
        if not (array.ndim and index.ndim == 1 and index.dtype.kind == "i" and policy.works_on_host([array, index])):
            return NotImplemented
        if not isinstance(axis, int | np.integer):
            return EAGER
        (axis,) = axes_of(int(axis), array.ndim)
        dtype = reduced_dtype(ufunc, array.dtype, None if dtype is None else np.dtype(dtype))
        # What has been checked must not change.
        index = as_array(memory.read(index).copy()) if is_pinned(index) else index
        starts = memory.read(converted(index, INT64) if index.dtype != INT64 else index)
        if not _ascend_within(starts, array.shape[axis]) or (array.ndim > 2 and not array.flags.c_contiguous):
            return EAGER
        if array.ndim == 1 and min(array.size, index.size) > 1 and ufunc.__name__ in REDUCERS and dtype in TYPES:
            return _recorded(ufunc.__name__, array, index, dtype) if np.can_cast(array.dtype, dtype) else NotImplemented
        return memory.take_over(_in_parts(ufunc, memory.read(array), starts, axis, dtype))

    return routine(ufunc.reduceat, shortcut=Modest())(reduceat) if is_monoid(ufunc) else None


METHODS.update(reduceat=_reduceat)
