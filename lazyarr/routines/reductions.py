"""Reductions over any axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.core.shortcuts import Position, Reduction
from lazyarr.engine.settings import widest_float
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import EAGER, routine
from lazyarr.frontend.array import Array, Scalar, is_selection
from lazyarr.frontend.recording.operands import BOOL, FLOAT64, INT64, apply, as_array
from lazyarr.frontend.recording.reducing import Nest, axes_of, nest_of, reduced_dtype
from lazyarr.frontend.recording.writing import assignable
from lazyarr.graph.layout import common_shape
from lazyarr.graph.node import Node, cast, constant
from lazyarr.ops.elements import COMPUTED, DType
from lazyarr.routines.conventions import NO_VALUE, delivered

_WITHOUT_IDENTITY = ("minimum", "maximum", "fmin", "fmax")
_COUNTS_IN_PYTHON = isinstance(np.count_nonzero(0), int)  # before NumPy 2.3

Build = Callable[[Nest, Node, Node | None], Node]


def _reduction(a: Any, axis: Any, out: Any, keepdims: Any, where: Any, dtype: DType, build: Build) -> Any:
    """`build(nest, values, mask)` makes the result from the values as `dtype`."""
    array, mask = as_array(a), None if where is True else as_array(where)
    if is_selection(array) and mask is None and not keepdims:
        axes = axes_of(axis, array.ndim)
        if policy.picks_rows(*array._deferred):
            array = array._deferred[0][array._deferred[1].nonzero()]
        elif 0 in axes:
            array, chosen = array._deferred
            mask = chosen[(..., *[None] * (array.ndim - chosen.ndim))]
            axis = (*range(chosen.ndim), *(k + chosen.ndim - 1 for k in axes if k))
    if not array.ndim or not array.size:
        return EAGER
    if dtype not in COMPUTED or (mask is not None and common_shape([mask.shape, array.shape]) != array.shape):
        return NotImplemented
    nest = nest_of(array, axes_of(axis, array.ndim), bool(keepdims))
    values, *masks = nest.nodes([array] if mask is None else [array, mask], [dtype, BOOL])
    return delivered(nest.result(build(nest, values, masks[0] if masks else None)), out)


def reduce_by(ufunc: np.ufunc, a: Any, axis: Any, dtype: Any, out: Any, keepdims: Any, initial: Any, where: Any) -> Any:
    name, kind = ufunc.__name__, reduced_dtype(ufunc, as_array(a).dtype, None if dtype is None else np.dtype(dtype))
    needs_element = name in _WITHOUT_IDENTITY and initial is NO_VALUE
    if initial is None or (initial is not NO_VALUE and np.ndim(initial)) or (needs_element and where is not True):
        return NotImplemented
    if initial is not NO_VALUE and ufunc is np.multiply and kind.kind in "fc":
        return NotImplemented  # As the last factor instead of the first, it would move where the product overflows.
    # Where a product overflows, and which complex NaN wins, depend on the order, and NumPy's is that of the compacted.
    ordered = kind.kind in "fc" if ufunc is np.multiply else kind.kind == "c" and ufunc is not np.add
    if ordered and is_selection(a) and not a._deferred[0].flags.c_contiguous:
        a = a[...]

    def build(nest: Nest, values: Node, mask: Node | None) -> Node:
        node = nest.combine(name, values, mask)
        if initial is not NO_VALUE:
            start = assignable(initial, kind)
            return apply(name, kind, *nest_of(start, (), False).nodes([start], [kind]), node)
        if needs_element and mask is not None:
            return nest.unless_empty(node, mask, f"zero-size array to reduction operation {name} which has no identity")
        return node

    return _reduction(a, axis, out, keepdims, where, kind, build)


def _arithmetic(original: Any, ufunc: np.ufunc) -> None:
    @routine(original, reduces=True, selects=True, shortcut=Reduction(ufunc, "lLfdFD"))
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = NO_VALUE,
        where: Any = True,
    ) -> Any:
        return reduce_by(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extreme(original: Any, ufunc: np.ufunc) -> None:
    quick = None if ufunc in (np.fmin, np.fmax) else Reduction(ufunc, "?bhilBHILfd")  # Those may have to warn.

    @routine(original, reduces=True, selects=True, computes=False, shortcut=quick)
    def function(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = NO_VALUE, where: Any = True
    ) -> Any:
        return reduce_by(ufunc, a, axis, None, out, keepdims, initial, where)


def _logical(original: Any, ufunc: np.ufunc) -> None:
    @routine(original, reduces=True, selects=True, computes=False, shortcut=Reduction(ufunc, "?"))
    def function(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
        return reduce_by(ufunc, a, axis, None, out, keepdims, NO_VALUE, where)


def _position(original: Any, reducer: str, worst: float | None = None) -> None:
    """With `worst`, that number stands for each NaN, and there must be another element."""

    @routine(original, reduces=True, computes=False, shortcut=None if worst else Position(reducer == "argmax"))
    def function(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        array = as_array(a)
        if array.dtype.kind == "c" or isinstance(axis, tuple):
            return NotImplemented
        if not array.ndim or not array.size:
            return EAGER
        # The first of equal values wins, so reduced axes are walked in C order. The result has that order too.
        nest = nest_of(array, axes_of(axis, array.ndim), bool(keepdims), list(range(array.ndim)))
        (values,) = nest.nodes([array], [dtype := array.dtype.newbyteorder("=")])
        if worst is None or dtype.kind != "f":
            return delivered(nest.result(nest.reduce(reducer, values, nest.position())), out)
        known = apply("equal", BOOL, values, values)
        found = nest.reduce(reducer, apply("where", dtype, known, values, constant(worst, dtype)), nest.position())
        return delivered(nest.result(nest.unless_empty(found, known, "All-NaN slice encountered")), out)


_arithmetic(np.sum, np.add)
_arithmetic(np.prod, np.multiply)
for _original, _ufunc in ((np.min, np.minimum), (np.amin, np.minimum), (np.max, np.maximum), (np.amax, np.maximum)):
    _extreme(_original, _ufunc)
_extreme(np.nanmin, np.fmin)
_extreme(np.nanmax, np.fmax)
_logical(np.any, np.logical_or)
_logical(np.all, np.logical_and)
_position(np.argmin, "argmin")
_position(np.argmax, "argmax")
_position(np.nanargmin, "argmin", np.inf)
_position(np.nanargmax, "argmax", -np.inf)


def _statistic_dtype(array: Array, dtype: Any) -> DType:
    if dtype is not None:
        return np.dtype(dtype)  # type: ignore[no-any-return]
    return FLOAT64 if array.dtype.kind in "biu" else array.dtype.newbyteorder("=")


@routine(np.mean, reduces=True, selects=True, shortcut=Reduction(np.add, "d", mean=True))
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    kind = _statistic_dtype(as_array(a), dtype)
    if kind.kind not in "fc":
        return NotImplemented

    def build(nest: Nest, values: Node, mask: Node | None) -> Node:
        total = nest.combine("add", cast(values, np.promote_types(kind, np.float32)), mask)
        wide = np.promote_types(kind, widest_float())
        return cast(apply("divide", wide, cast(total, wide), cast(nest.counted(mask), wide)), kind)

    return _reduction(a, axis, out, keepdims, where, kind, build)


def _spread(original: Any, root: bool) -> None:
    @routine(original, reduces=True, selects=True)
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
        correction: Any = NO_VALUE,
    ) -> Any:
        source, kind = as_array(a).dtype, _statistic_dtype(as_array(a), dtype)
        lost = ddof if correction is NO_VALUE else correction
        unusual = (ddof != 0 and correction is not NO_VALUE) or not isinstance(lost, int | float | np.number)
        if unusual or kind.kind not in "fc" or (dtype is not None and "c" in (source.kind, kind.kind)):
            return NotImplemented
        wide = np.promote_types(kind, widest_float())
        real = np.finfo(wide).dtype

        def build(nest: Nest, values: Node, mask: Node | None) -> Node:
            parts = [apply(x, real, values) for x in ("real", "imag")] if kind.kind == "c" else [values]
            sums = [
                nest.reduce("deviation", x) if mask is None else nest.reduce("masked_deviation", x, mask) for x in parts
            ]
            total = sums[0] if len(sums) == 1 else apply("add", real, *sums)
            free = apply("subtract", real, cast(nest.counted(mask), real), constant(lost, real))
            variance = apply("divide", real, total, apply("maximum", real, free, constant(0, real)))
            variance = cast(variance, kind.type(0).real.dtype)
            return apply("sqrt", variance.dtype, variance) if root else variance

        return _reduction(a, axis, out, keepdims, where, wide, build)


_spread(np.var, root=False)
_spread(np.std, root=True)


@routine(np.trace, reduces=True)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Any:
    return as_array(a).diagonal(offset, axis1, axis2).sum(-1, dtype, out)


@routine(np.count_nonzero, reduces=True, selects=True, computes=False)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if axis is not None and as_array(a).dtype.kind in "iufc":
        a = as_array(a).astype(BOOL)  # As in NumPy, where the order of this copy decides that of the counts.
    count = _reduction(
        a, axis, None, keepdims, True, BOOL, lambda nest, x, mask: nest.combine("add", cast(x, INT64), mask)
    )
    return int(count) if _COUNTS_IN_PYTHON and axis is None and isinstance(count, Scalar) else count
