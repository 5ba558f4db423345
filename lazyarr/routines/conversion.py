"""Arrays from other arrays and from Python's data: `array`, its relatives, `copy` and `astype`."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.core.array import hosted, result
from lazyarr.core.calls import Growth
from lazyarr.core.context import limits
from lazyarr.core.recording import located
from lazyarr.core.shortcuts import Conversion
from lazyarr.core.tracing import any_open
from lazyarr.engine.settings import current
from lazyarr.frontend.api.dispatch import EAGER, FUNCTIONS, function_like, routine
from lazyarr.frontend.api.results import arrays_in, moved
from lazyarr.frontend.array import Array, Compact, Host, Lazy, Scalar, is_lazy, is_selection, ndarray, phantom
from lazyarr.frontend.exchange import gpu, memory
from lazyarr.frontend.exchange.borrowing import borrow
from lazyarr.frontend.exchange.fallback import fall_back, is_foreign
from lazyarr.frontend.recording.operands import as_array, converted
from lazyarr.frontend.recording.placement import placed
from lazyarr.frontend.recording.selection import select
from lazyarr.frontend.recording.tracking import is_tracked
from lazyarr.graph.layout import dense
from lazyarr.graph.node import cast, spread
from lazyarr.ops.elements import COMPUTED
from lazyarr.routines.conventions import order_like
from lazyarr.routines.namespace import OBJECTS


@routine(np.copy, computes=False)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    array = as_array(a)
    return converted(array, array.dtype, order_like(array, order)) if array.dtype in COMPUTED else EAGER


@routine(np.ndarray.astype, selects=True)
def _astype(self: Array, dtype: Any, order: Any, casting: Any, subok: bool, copy: bool) -> Any:
    dtype = np.dtype(dtype)
    if dtype not in COMPUTED:
        return NotImplemented
    np.empty(0, self.dtype).astype(dtype, order, casting)  # for NumPy's errors and warnings
    if is_selection(self) and dtype != self.dtype:
        return select(converted(self._deferred[0], dtype), self._deferred[1])
    if isinstance(self, Scalar):
        return result(spread(cast(located(self)[0], dtype), ()), dense(()))
    if not self.size:
        return EAGER
    if not copy and dtype == self.dtype and _has_order(self, order):
        return self
    return converted(self, dtype, order_like(self, order))


@routine(np.astype, grows=Growth.ALWAYS, selects=True)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    return moved(x, current().device).astype(dtype, copy=copy) if isinstance(x, Array) else EAGER


def _has_order(array: Array, order: Any) -> bool:
    return order in (None, "K") or bool(array.flags.forc if order == "A" else array.flags[order])


def _keeps(array: Array, order: Any) -> bool:
    """Whether `asarray` with this order needs no copy. Unlike `astype`, it takes any strides for "A"."""
    letter = str(order).upper()
    return letter in ("A", "K") or (letter in ("C", "F") and _has_order(array, letter))


def _convert(
    source: Any, dtype: Any, order: Any, copy: Any, ndmin: int, numpy_version: Callable[[Any, Any], Any]
) -> Any:
    """`numpy_version(source, copy)` is what NumPy would do."""
    copy = bool(copy) if isinstance(copy, int | np.bool_) else copy
    if isinstance(source, Compact) and copy is not False:
        source = as_array(source)
    if isinstance(source, Lazy) or (type(source) is Host and not copy):
        array = moved(source[...] if isinstance(source, Scalar) else source, current().device)
        dtype = array.dtype if dtype is None else np.dtype(dtype)
        if copy or dtype != array.dtype or (order not in ("K", None) and not _keeps(array, order)):
            if copy is False:
                raise ValueError("Unable to avoid copy while creating an array as requested.")
            array = array.astype(dtype, order or "K")
        return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim else array
    if type(source) in (list, tuple):
        if any_open() and any(map(is_tracked, arrays_in(source))):
            source = [asarray(item) for item in source]
        if copy is not False and (dtype is None or np.dtype(dtype) in COMPUTED) and _is_lazy_stack(source):
            stacked = FUNCTIONS[np.stack](source, dtype=dtype, casting="unsafe")  # Each item is cast by itself.
            return _convert(stacked.copy(), dtype, order, None, ndmin, numpy_version)
        if source and type(source[0]) not in (int, float) and (dtype is None or not np.dtype(dtype).hasobject):
            memory.evaluate_all([x for x in source if isinstance(x, Array)], whole=False)
            source = [memory.read(x) if isinstance(x, Lazy) else x for x in source]
        return memory.take_over(numpy_version(source, copy))
    if gpu.is_on_gpu(source):
        if copy is False:
            raise ValueError("Unable to avoid copy while taking an array from another library's GPU memory.")
        return _convert(gpu.snapshot(source), dtype, order, None, ndmin, numpy_version)
    # The snapshot is the copy, and keeps the order. Only NumPy's own copy turns "A" into C order.
    host = numpy_version(source, copy if copy is False or order == "A" else None)
    if limits.unaware and not copy and isinstance(source, np.ndarray) and (host is source or host.base is source):
        return host
    if is_foreign(host):
        return numpy_version(source, copy)
    if copy is False:
        return borrow(host, host)
    # What a library has just read from a file is nobody else's. Then it has as many references as any new object.
    new = object()
    is_ours = sys.getrefcount(host) == sys.getrefcount(new) and not weakref.getweakrefcount(host)
    if is_ours and type(host) is np.ndarray and host.flags.owndata and host.flags.writeable:
        return memory.take_over(host)
    return memory.copy_in(np.asarray(host))


def _is_lazy_stack(items: Any) -> bool:
    return bool(items) and all(type(x) is ndarray and is_lazy(x) and x.shape == items[0].shape for x in items)


@placed
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Any = None,
    like: Any = None,
    **options: Any,
) -> Any:
    """As `numpy.array`. NumPy's data is copied unless `copy=False`, so a later edit of it changes no pending result."""
    if isinstance(object, Array) and (options or ndmin or type(copy) is str):  # for NumPy's errors
        np.array(phantom((1,) * object.ndim), copy=copy, ndmin=ndmin, **options)
    return _convert(
        object,
        dtype,
        order,
        copy,
        ndmin,
        lambda x, copy: np.array(x, dtype, copy=copy, order=order, subok=subok, ndmin=ndmin, **options),
    )


@placed
def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None, like: Any = None
) -> Any:
    """As `numpy.asarray`, except that NumPy's data is copied. With `copy=False` its memory is shared instead."""
    if type(a) is np.memmap and copy is None and dtype in (None, a.dtype) and order is None:
        if a.flags.writeable and not limits.unaware:  # Any process may write to it, at any time.
            return hosted(np.asarray(a))
        copy = False
    return _convert(a, dtype, order, copy, 0, lambda x, copy: np.asarray(x, dtype, order, copy=copy))


@placed
def asanyarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None, like: Any = None
) -> Any:
    """As `asarray`, but subclasses of NumPy's array pass through."""
    if isinstance(a, np.ndarray) and is_foreign(a):
        return np.asanyarray(a, dtype, order, copy=copy)
    return asarray(a, dtype, order, device=device, copy=copy)


@placed
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """As `asarray`, in C order and with at least one axis."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


@placed
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """As `asarray`, in Fortran order and with at least one axis."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def asmatrix(data: Any, dtype: Any = None) -> Any:
    """NumPy's matrix, on the memory of `data`."""
    return np.asmatrix(memory.pin(data) if isinstance(data, Array) else data, dtype)


def from_dlpack(x: Any, /, *, device: Any = None, copy: Any = None) -> Any:
    """One of ours needs no capsule, and stays pending."""
    if type(x) is ndarray and device in (None, x.device):
        return x.copy("K") if copy else x[...]
    return fall_back(np.from_dlpack, (x,), {"device": device, "copy": copy})


OBJECTS["from_dlpack"] = function_like(np.from_dlpack, from_dlpack, real_only=True)
for _function in (array, asarray, asanyarray, ascontiguousarray, asfortranarray):
    _original = getattr(np, _function.__name__)
    _order = {"ascontiguousarray": "C", "asfortranarray": "F"}.get(_function.__name__)
    _shortcut = Conversion(keeps=_function is not array, copies=_function is array, order=_order)
    FUNCTIONS[_original] = function_like(_original, _function, shortcut=_shortcut, unwraps=1)
    functools.update_wrapper(FUNCTIONS[_original], _function, ("__doc__",), ())
FUNCTIONS[np.asmatrix], asmatrix.__module__ = asmatrix, "lazyarr"
