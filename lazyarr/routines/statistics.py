"""Reductions that are written over the basic ones: sums that skip NaN, `average`, `ptp` and norms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from lazyarr.core.modest import Modest
from lazyarr.frontend.api.dispatch import EAGER, FUNCTIONS, routine
from lazyarr.frontend.api.ufuncs import call
from lazyarr.frontend.array import Array
from lazyarr.frontend.recording.operands import BOOL, FLOAT64, apply, as_array, mapped, require, scalar_if_0d
from lazyarr.frontend.recording.reducing import axes_of
from lazyarr.graph.node import Node, constant
from lazyarr.routines.choosing import where as choose
from lazyarr.routines.conventions import delivered


def _nan_as(original: Any, plain: Any, neutral: int, reduces: bool) -> None:
    @routine(original, reduces=reduces)
    def function(a: Any, *args: Any, **options: Any) -> Any:
        array = as_array(a)
        numbers = choose(array == array, array, neutral) if array.dtype.kind in "fc" else array
        return FUNCTIONS[plain](numbers, *args, **options)


def _known(array: Array, dtype: Any, out: Any, where: Any) -> Any:
    """The mask of a statistic that skips NaN. None if it has no kernel."""
    if array.dtype.kind not in "fc":
        return where
    if not array.size or any(x is not None and np.result_type(x).kind not in "fc" for x in (dtype, out)):
        return None
    return array == array if where is True else (array == array) & as_array(where)


@routine(np.nanmean, reduces=True)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    mask = _known(as_array(a), dtype, out, where)
    return NotImplemented if mask is None else as_array(a).mean(axis, dtype, out, keepdims, where=mask)


def _nan_spread(original: Any, plain: Any) -> None:
    @routine(original, reduces=True)
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
    ) -> Any:
        array = as_array(a)
        if (mask := _known(array, dtype, out, where)) is None:
            return NotImplemented
        value = FUNCTIONS[plain](array, axis, dtype, None, ddof, keepdims, where=mask)
        if ddof > 0 and array.dtype.kind in "fc":
            value = scalar_if_0d(choose(mask.sum(axis, keepdims=keepdims) > ddof, value, math.nan))
        return delivered(as_array(value), out)


_nan_as(np.nansum, np.sum, 0, reduces=True)
_nan_as(np.nanprod, np.prod, 1, reduces=True)
_nan_as(np.nancumsum, np.cumsum, 0, reduces=False)
_nan_as(np.nancumprod, np.cumprod, 1, reduces=False)
_nan_spread(np.nanvar, np.var)
_nan_spread(np.nanstd, np.std)


@routine(np.ptp, reduces=True, selects=True)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    array = as_array(a)
    extremes = array.max(axis, keepdims=keepdims), array.min(axis, keepdims=keepdims)
    difference = call(np.subtract, extremes)
    return difference if out is None else delivered(as_array(difference), out)


def _nonzero_weight(total: Node) -> Node:
    usable = apply("not_equal", BOOL, total, constant(0, total.dtype))
    return require(usable, total, ZeroDivisionError, "Weights sum to zero, can't be normalized")


@routine(np.average, reduces=True)
def average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    array = as_array(a)
    if not array.size or not array.ndim:
        return EAGER
    axes = None if axis is None else normalize_axis_tuple(axis, array.ndim, "axis")
    if weights is None:
        mean = array.mean(axes, keepdims=keepdims)
        total = as_array(mean.dtype.type(array.size / mean.size))
    else:
        weights = as_array(weights)
        if weights.shape != array.shape:
            if axes is None or weights.shape != tuple(array.shape[k] for k in axes):
                return EAGER
            shape = [n if k in axes else 1 for k, n in enumerate(array.shape)]
            weights = weights.transpose(np.argsort(axes)).reshape(shape)
        dtype = np.result_type(array.dtype, weights.dtype, FLOAT64 if array.dtype.kind in "biu" else BOOL)
        if dtype.kind != "f" or dtype.itemsize < 4:
            return NotImplemented
        total = mapped(_nonzero_weight, [as_array(weights.sum(axes, dtype, keepdims=keepdims))], [dtype])
        mean = (array.astype(dtype) * weights).sum(axes, keepdims=keepdims) / total
    if not returned:
        return mean
    return mean, scalar_if_0d(total if total.shape == mean.shape != () else FUNCTIONS[np.full](mean.shape, total))


def _vector_norm(array: Array, power: Any, axis: Any, keepdims: Any) -> Any:
    if power is None or power == 2:
        squares = array * array if array.dtype.kind == "f" else array.real * array.real + array.imag * array.imag
        return call(np.sqrt, (squares.sum(axis, keepdims=keepdims),))
    sizes = abs(array)
    if power in (math.inf, -math.inf):
        return (sizes.max if power > 0 else sizes.min)(axis, keepdims=keepdims)
    if power in (0, 1):
        return (sizes if power else (array != 0).astype(sizes.dtype)).sum(axis, keepdims=keepdims)
    return (sizes**power).sum(axis, keepdims=keepdims) ** np.reciprocal(power, dtype=sizes.dtype)


def _inexact(x: Any) -> Array:
    array = as_array(x)
    return array if array.dtype.kind in "fc" else array.astype(FLOAT64)


@routine(np.linalg.norm, reduces=True, shortcut=Modest(most=1))
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array = _inexact(x)
    if not array.size or not array.ndim:
        return EAGER
    axes = axes_of(axis, array.ndim)
    vector = len(axes) == 1 and type(ord) in (int, float)
    if vector or (ord is None and (axis is None or len(axes) in (1, 2))) or (len(axes) == 2 and ord in ("fro", "f")):
        return _vector_norm(array, ord if vector else None, axes, keepdims)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        return NotImplemented
    sums = abs(array).sum(axes[0 if abs(ord) == 1 else 1], keepdims=True)
    return (sums.max if ord > 0 else sums.min)(axes, keepdims=keepdims)


@routine(np.linalg.vector_norm, reduces=True)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    array = _inexact(x)
    if not array.size or not array.ndim or type(ord) not in (int, float):
        return EAGER
    return _vector_norm(array, ord, axis, keepdims)
