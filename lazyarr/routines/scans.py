"""Running sums and products."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyarr.frontend.api.dispatch import EAGER, FUNCTIONS, routine
from lazyarr.frontend.array import Array
from lazyarr.frontend.recording.operands import as_array
from lazyarr.frontend.recording.reducing import axes_of, reduced_dtype, scan
from lazyarr.ops.elements import COMPUTED
from lazyarr.routines.conventions import delivered


def accumulate_by(ufunc: np.ufunc, array: Array, axis: Any, dtype: Any, out: Any) -> Any:
    if not array.ndim or not array.size or axis is None or isinstance(axis, tuple):
        return EAGER
    kind = reduced_dtype(ufunc, array.dtype, None if dtype is None else np.dtype(dtype))
    if kind not in COMPUTED:
        return NotImplemented
    return delivered(scan(ufunc.__name__, array, axes_of(axis, array.ndim)[0], kind), out)


def _running(ufunc: np.ufunc, short_name: Any, standard_name: Any) -> None:
    @routine(short_name)
    def flattening(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        array, axis = (as_array(a).ravel(), 0) if axis is None else (as_array(a), axis)
        return accumulate_by(ufunc, array, axis, dtype, out)

    @routine(standard_name)
    def standard(
        x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
    ) -> Any:
        array = as_array(x)
        axis = 0 if axis is None and array.ndim == 1 else axis
        running = accumulate_by(ufunc, array, axis, dtype, None)
        if not isinstance(running, Array):
            return running
        if include_initial:  # Without its last element, this is the exclusive scan.
            first = list(running.shape)
            first[axis] = 1
            running = FUNCTIONS[np.concatenate](
                [FUNCTIONS[np.full](first, ufunc.identity, running.dtype), running], axis
            )
        return delivered(running, out)


_running(np.add, np.cumsum, np.cumulative_sum)
_running(np.multiply, np.cumprod, np.cumulative_prod)
